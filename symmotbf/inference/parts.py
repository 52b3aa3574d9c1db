"""Which unobserved variables of a frame's rows must be worked on together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.variables import Name
from symmotbf.model.frames import GAP
from symmotbf.model.model import Model

Masks: TypeAlias = Mapping[Name, np.ndarray]  # for each variable that has gaps, the rows of them

_MAX_PADDED_ENTRIES = 1 << 20


class Part(NamedTuple):
    """Hidden variables that CPDs connect, those CPDs, and the rows in which they form a part."""

    hidden: frozenset[Name]
    names: tuple[Name, ...]
    rows: np.ndarray


def family(model: Model, name: Name) -> tuple[Name, ...]:
    return (*model.parents[name], name)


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
    table = np.array([masks[name] for name in sometimes]).T
    packed = np.ascontiguousarray(np.packbits(table, axis=1))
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
        for component in components(model, sorted(near, key=positions.__getitem__), hidden, kept):
            found[component].append(own)
    return [Part(hidden, cpds, np.concatenate(own)) for (hidden, cpds), own in found.items()]


def components(
    model: Model, names: list[Name], hidden: frozenset[Name], kept: Collection[Name]
) -> list[tuple[frozenset[Name], tuple[Name, ...]]]:
    """The connected sets of hidden variables that matter, each with its CPDs.

    `names` are the CPDs that have a hidden variable, parents first.
    """
    needed: set[Name] = set()
    leader: dict[Name, Name] = {}
    touching = []

    def root(variable: Name) -> Name:
        while (above := leader.setdefault(variable, variable)) != variable:
            leader[variable] = leader[above]
            variable = above
        return variable

    for name in reversed(names):
        if name in needed or name in kept or name not in hidden:
            first, *others = inside = [v for v in family(model, name) if v in hidden]
            needed.update(inside)
            touching.append((name, first))
            for other in others:
                leader[root(other)] = root(first)
    groups: dict[Name, list[Name]] = defaultdict(list)
    for name, first in reversed(touching):
        groups[root(first)].append(name)
    return [(hidden.intersection(cpds), tuple(cpds)) for cpds in groups.values()]


def reached(model: Model, names: Iterable[Name], masks: Masks, seeds: Masks) -> Masks:
    """In each row, the gaps that are connected to a seed through other gaps."""

    def bits(mask: np.ndarray) -> int:
        return int.from_bytes(np.packbits(mask).tobytes())

    neighbours: dict[Name, dict[Name, None]] = {name: {} for name in masks}
    for name in names:
        members = dict.fromkeys(v for v in family(model, name) if v in masks)
        for member in members:
            neighbours[member] |= members
    gaps = {name: bits(mask) for name, mask in masks.items()}
    found = {name: bits(mask) for name, mask in seeds.items()}
    pending = dict.fromkeys(found)
    while pending:
        source, _ = pending.popitem()
        for other in neighbours[source]:
            if more := found[source] & gaps[other] & ~found.get(other, 0):
                found[other], pending[other] = found.get(other, 0) | more, None

    def mask(name: Name) -> np.ndarray:
        size = len(masks[name])
        packed = np.frombuffer(found[name].to_bytes((size + 7) // 8), np.uint8)
        return np.unpackbits(packed, count=size).view(bool)

    return {name: mask(name) for name in masks if found.get(name)}


def doubtful(model: Model, names: Sequence[Name], columns: Columns, masks: Masks) -> Masks:
    """The gaps around which a row might be impossible.

    Gaps are filled greedily, and where that meets no zero the row is proved possible.
    """
    doubts: dict[Name, np.ndarray] = {}
    tables: dict[Name, np.ndarray] = {}
    for name in names:
        if not model[name].is_positive and not masks.keys().isdisjoint(family(model, name)):
            if (table := _padded(model[name])) is not None:
                tables[name] = table
            else:
                doubts |= {v: masks[v] for v in family(model, name) if v in masks}
    filled = {v: columns[v] for name in tables for v in family(model, name) if v in columns}
    for name in [name for name in names if name in masks]:
        around = [cpd for cpd in (name, *model.children[name]) if cpd in tables]
        rows, scores = np.flatnonzero(masks[name]), 1.0
        for cpd in around:
            others = (
                filled[v][rows] if v in filled else GAP for v in family(model, cpd) if v != name
            )
            scores = scores * np.moveaxis(tables[cpd], family(model, cpd).index(name), -1)[*others]
        if around:
            filled[name] = filled.get(name, np.full(len(masks[name]), GAP)).copy()
            filled[name][rows] = np.argmax(np.asarray(scores)[..., :GAP], axis=-1)
    for name, table in tables.items():
        failed = table[tuple(filled[v] for v in family(model, name))] == 0
        for v in family(model, name) if failed.any() else ():
            if v in masks:
                doubts[v] = doubts.get(v, False) | (failed & masks[v])
    return doubts


def _padded(cpd: object) -> np.ndarray | None:
    """A table with one more entry along each axis, for a gap: the mean of the others."""
    form = getattr(cpd, "form", None)
    if form is None or form.bases:
        return None
    if np.prod(np.add(form.coefficients.shape, 1.0)) > _MAX_PADDED_ENTRIES:
        return None
    table = form.as_float().coefficients
    for axis in range(table.ndim):
        table = np.concatenate([table, table.mean(axis=axis, keepdims=True)], axis)
    return table
