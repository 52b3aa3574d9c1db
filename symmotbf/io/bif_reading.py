"""From the blocks of a BIF file to tabular CPDs."""

from __future__ import annotations

import graphlib
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from symmotbf.algebra.form import MAX_AXES
from symmotbf.algebra.variables import Discrete, State, unknown_name
from symmotbf.errors import SymMoTBFError
from symmotbf.io.bif_syntax import (
    STATE_TYPES,
    TYPES_PROPERTY,
    Entry,
    ProbabilityBlock,
    VariableBlock,
    parse,
    split_labels,
)
from symmotbf.io.guards import MAX_ENTRIES, check_limit, located
from symmotbf.io.tables import table_size, without_rounding
from symmotbf.model.cpds.written import TabularCPD
from symmotbf.model.validation import described


def read_bif(text: str) -> list[TabularCPD]:
    """The CPDs of a BIF file, in the order in which it declares their variables."""
    blocks = parse(text)
    declared: dict[str, _Declared] = {}
    for block in blocks:
        if isinstance(block, VariableBlock):
            with located(f"line {block.line}"):
                entry = _declared(block)
                if declared.setdefault(entry.variable.name, entry) is not entry:
                    raise SymMoTBFError(f"the variable {entry.variable.name!r} is declared twice")
    families = _families([b for b in blocks if isinstance(b, ProbabilityBlock)], declared)
    if not declared:
        raise SymMoTBFError("line 1: the file declares no variable")
    for name, entry in declared.items():
        if name not in families:
            raise SymMoTBFError(f"line {entry.line}: {name!r} has no probability block")
    _refuse_cycles(families)
    return [_cpd(entry.variable, *families[name]) for name, entry in declared.items()]


class _Declared(NamedTuple):
    """A variable, and the same with its states as the text that rows call them by."""

    line: int
    variable: Discrete
    as_text: Discrete


_Families: TypeAlias = dict[str, tuple[ProbabilityBlock, list[_Declared]]]  # with the parents


def _declared(block: VariableBlock) -> _Declared:
    names, states = split_labels(block.name, 1), split_labels(block.states, block.size)
    if len(names) != 1:
        raise SymMoTBFError(f"a variable has one name, not {names}")
    if len(states) != block.size:
        raise SymMoTBFError(f"{names[0]!r} declares {block.size} states and lists {len(states)}")
    variable = as_text = Discrete(names[0], tuple(states))
    for words in (re.findall(r"\w+", text) for text in block.properties):
        if words[:1] == [TYPES_PROPERTY]:
            variable = Discrete(names[0], _typed(states, words[1:]))
    return _Declared(block.line, variable, as_text)


def _typed(states: list[str], types: list[str]) -> tuple[State, ...]:
    readers = {kind.__name__: read for kind, read in STATE_TYPES.items()}
    try:
        return tuple(readers[kind](state) for kind, state in zip(types, states, strict=True))
    except (KeyError, ValueError):
        raise SymMoTBFError(f"the property {TYPES_PROPERTY} does not fit {states}") from None


def _families(blocks: list[ProbabilityBlock], declared: dict[str, _Declared]) -> _Families:
    families: _Families = {}
    entries = 0
    for block in blocks:
        with located(f"line {block.line}"):
            child, *parents = names = _names(block, declared)
            if child in families:
                raise SymMoTBFError(f"{child!r} has a second probability block")
            check_limit(len(names), MAX_AXES, "variables in a table")
            entries += table_size(declared[name].variable for name in names)
            check_limit(entries, MAX_ENTRIES, "table entries")
        families[child] = block, [declared[name] for name in parents]
    return families


def _names(block: ProbabilityBlock, declared: dict[str, _Declared]) -> list[str]:
    """The child, then the parents. Older files put no bar between them."""
    text = f"{block.child},{block.parents}" if block.parents else block.child
    names = split_labels(text)
    if not all(name in declared for name in names):
        names = split_labels(text, text.count(",") + 1)
    if not names or (block.parents and split_labels(block.child, 1) != names[:1]):
        raise SymMoTBFError(f"a probability block is for one variable, not {block.child!r}")
    for name in names:
        if name not in declared:
            raise unknown_name(name, declared)
    return names


def _refuse_cycles(families: _Families) -> None:
    """A network would refuse a cycle too, but could not give its line."""
    arcs = {name: [p.variable.name for p in parents] for name, (_, parents) in families.items()}
    try:
        graphlib.TopologicalSorter(arcs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        line = max(families[name][0].line for name in cycle)
        raise SymMoTBFError(f"line {line}: this closes a cycle: {' -> '.join(cycle)}") from None


def _cpd(child: Discrete, block: ProbabilityBlock, parents: list[_Declared]) -> TabularCPD:
    table = _table(block, child, [parent.as_text for parent in parents])
    with located(f"line {block.line}"):
        return TabularCPD(child, table, [parent.variable for parent in parents])


def _table(block: ProbabilityBlock, child: Discrete, parents: Sequence[Discrete]) -> np.ndarray:
    """The probabilities, with an axis for each parent and then the child's."""
    shape, width = [len(parent.states) for parent in parents], len(child.states)
    size = math.prod(shape)
    rows, lines = np.zeros((size, width)), np.zeros(size, int)
    default = None
    for entry in block.entries:
        try:
            if entry.kind == "row":
                place = _place(entry, parents)
                if lines[place]:
                    raise SymMoTBFError(f"this row is also given on line {lines[place]}")
                rows[place], lines[place] = _numbers(entry, width), entry.line
            elif entry.kind == "table":
                if lines.any():
                    raise SymMoTBFError(f"a table repeats the rows of line {lines.max()}")
                # A table lists the child's states slowest, and the last parent's fastest.
                rows[:] = np.reshape(_numbers(entry, size * width), (width, size)).T
                lines[:] = entry.line
            elif default is None:
                default = _numbers(entry, width), entry.line
            else:
                raise SymMoTBFError(f"a default is also given on line {default[1]}")
        except SymMoTBFError as error:
            raise SymMoTBFError(f"line {entry.line}: {error}") from None
    if not lines.all():
        if default is None:
            states = described(parents, np.unravel_index(lines.argmin(), shape)) if parents else ""
            missing = f"row for {states}" if parents else "table"
            raise SymMoTBFError(f"line {block.line}: {child.name!r} has no {missing}")
        rows[lines == 0], lines[lines == 0] = default
    return without_rounding(rows, lambda row: f"line {lines[row]}").reshape(*shape, width)


def _place(entry: Entry, parents: Sequence[Discrete]) -> int:
    states = split_labels(entry.states, len(parents))
    if len(states) != len(parents):
        raise SymMoTBFError(f"a row needs a state for each of {[p.name for p in parents]}")
    place = 0
    for parent, state in zip(parents, states, strict=True):
        codes = parent.codes  # `code` is slower, and is called only for its error
        place = place * len(codes) + (codes[state] if state in codes else parent.code(state))
    return place


def _numbers(entry: Entry, count: int) -> list[float]:
    words = entry.numbers.replace(",", " ").split()
    if len(words) != count:
        raise SymMoTBFError(f"expected {count} probabilities, but found {len(words)}")
    try:
        return list(map(float, words))
    except ValueError as error:
        raise SymMoTBFError(f"a probability is not a number ({error})") from None
