"""From a discrete network to the text of a BIF file."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np

from symmotbf.algebra.variables import Discrete, Name, State
from symmotbf.errors import SymMoTBFError
from symmotbf.io.bif_syntax import STATE_TYPES, TYPES_PROPERTY, WORD
from symmotbf.io.tables import tables_of
from symmotbf.model.model import Model


def write_bif(model: Model) -> str:
    """The network with every CPD as a table, each probability to the last digit of its float."""
    tables = tables_of(model, "BIF")
    lines = ["network unknown {", "}"]
    for family, _ in tables:
        lines += _variable_block(family[-1])
    for family, table in tables:
        lines += _probability_block(family[-1], family[:-1], table)
    return "\n".join([*lines, ""])


def _variable_block(variable: Discrete) -> Iterator[str]:
    states = _states(variable)
    yield f"variable {_name(variable.name)} {{"
    yield f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};"
    types = [_type_of(state) for state in variable.states]
    if set(types) != {"str"}:
        yield f'  property {TYPES_PROPERTY} = "{" ".join(types)}";'
    yield "}"


def _probability_block(
    child: Discrete, parents: list[Discrete], table: np.ndarray
) -> Iterator[str]:
    given = " | " + ", ".join(_name(parent.name) for parent in parents) if parents else ""
    yield f"probability ( {_name(child.name)}{given} ) {{"
    rows = (table.reshape(-1, len(child.states)) + 0.0).tolist()  # adding zero clears a -0.0
    for states, row in zip(itertools.product(*map(_states, parents)), rows, strict=True):
        head = f"({', '.join(states)})" if parents else "table"
        yield f"  {head} {', '.join(map(repr, row))};"
    yield "}"


def _type_of(state: State) -> str:
    return next(kind.__name__ for kind in STATE_TYPES if isinstance(state, kind))


def _name(name: Name) -> str:
    if not isinstance(name, str):
        raise _unwritable(f"the name {name!r}, which is not text")
    return _label(name)


def _states(variable: Discrete) -> list[str]:
    labels = [_label(str(state)) for state in variable.states]
    if len(set(labels)) < len(labels):
        raise _unwritable(f"the states of {variable}, two of which are written alike")
    return labels


def _label(text: str) -> str:
    if '"' in text or not text.isprintable():
        raise _unwritable(f"{text!r}, which has a double quote or a character that does not print")
    return text if re.fullmatch(WORD, text) else f'"{text}"'


def _unwritable(what: str) -> SymMoTBFError:
    return SymMoTBFError(f"BIF cannot hold {what}; save the network as .json")
