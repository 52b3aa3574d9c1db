"""Which unobserved variables of a frame's rows must be worked on together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from symmotbf.algebra.variables import Name
from symmotbf.inference.planning.components import hidden_components
from symmotbf.model.model import Model

Masks: TypeAlias = Mapping[Name, np.ndarray]  # for each variable that has gaps, the rows of them


class Part(NamedTuple):
    """Hidden variables that CPDs connect, those CPDs, and the rows in which they form a part."""

    hidden: frozenset[Name]
    names: tuple[Name, ...]
    rows: np.ndarray


def without_gaps(variables: Iterable[Name], rows: np.ndarray, masks: Masks) -> np.ndarray:
    """Those of the rows in which all the variables are observed."""
    lacks = [masks[variable] for variable in variables if variable in masks]
    return rows[~np.any(lacks, axis=0)] if lacks else rows


def patterns(masks: Masks, size: int) -> tuple[Iterable[frozenset[Name]], np.ndarray]:
    """The distinct sets of variables that rows lack, and which one each row has."""
    always = frozenset(name for name, mask in masks.items() if mask.all())
    sometimes = [name for name in masks if name not in always]
    if not sometimes:
        return [always], np.zeros(size, np.intp)
    table = np.array([masks[name] for name in sometimes]).T.copy()
    packed = np.packbits(table, axis=1)
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}"), True, True)
    return (always.union(compress(sometimes, table[row].tolist())) for row in first), which.ravel()


def parts(
    model: Model, names: Sequence[Name], masks: Masks, rows: np.ndarray, kept: Collection[Name]
) -> list[Part]:
    """The parts of the rows, among the CPDs of `names`.

    A hidden variable matters if it is `kept`, or is an ancestor of what is observed or kept.
    """
    distinct, which = patterns(masks, len(rows))
    members = np.split(rows[np.argsort(which, kind="stable")], np.cumsum(np.bincount(which))[:-1])
    positions = {name: position for position, name in enumerate(names)}
    found: dict[tuple, list] = defaultdict(list)
    for hidden, own in zip(distinct, members, strict=True):
        near = {name for v in hidden for name in (v, *model.children[v]) if name in positions}
        ordered = sorted(near, key=positions.__getitem__)
        for component in hidden_components(model.parents, ordered, hidden, kept):
            found[component].append(own)
    return [Part(hidden, cpds, np.concatenate(own)) for (hidden, cpds), own in found.items()]
