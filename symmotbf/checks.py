"""Users' options, checked: counts, amounts, choices, seeds, graphs and optional packages."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import networkx as nx
import numpy as np

from symmotbf.errors import SymMoTBFError, abridged


def check_count(name: str, value: Any, least: int, optional: bool = False) -> None:
    """Refuse anything but a whole number of at least `least`, or None if it is optional."""
    if value is None and optional:
        return
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SymMoTBFError(f"{name} must be a whole number of at least {least}, not {value!r}")


def checked_size(size: Any, least: int = 0) -> int:
    """A number of draws, which may be written as a float such as 1e6."""
    size = int(size) if isinstance(size, float) and size.is_integer() else size
    check_count("size", size, least)
    return int(size)


def check_amount(name: str, value: Any) -> None:
    """Refuse anything but a finite number that is not negative."""
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise SymMoTBFError(f"{name} must be a number of at least 0, not {value!r}")


def chosen(choices: Mapping[str, Any], name: Any, what: str) -> Any:
    """The choice with this name, or an error that lists them."""
    if not isinstance(name, str) or name not in choices:
        raise SymMoTBFError(f"{what} must be one of {list(choices)}, not {name!r}")
    return choices[name]


def require_numbers(symbols: Iterable[Any], what: str) -> None:
    """Refuse symbolic parameters where only numbers will do."""
    if names := sorted(map(str, symbols)):
        raise SymMoTBFError(
            f"{what} needs numbers: use subs() to fill in {abridged(names, shown=str)}"
        )


def generator(rng: Any) -> np.random.Generator:
    """The generator that a user's `rng` stands for."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise SymMoTBFError(
            f"rng must be a seed from 0 or a NumPy Generator, not {rng!r}"
        ) from None


def check_acyclic(graph: nx.DiGraph, what: str) -> None:
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [repr(parent) for parent, _ in nx.find_cycle(graph)]
        raise SymMoTBFError(f"there is a cycle in {what}: {' -> '.join([*cycle, cycle[0]])}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an ImportError that says how to install it.

    Parameters
    ----------
    module, extra
        The module's name, and the extra of symmotbf that provides it.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, which comes with symmotbf's {extra!r} extra; "
            f'in a clone of symmotbf, run: pip install ".[{extra}]"',
            name=module,
        ) from error
