"""From the blocks of a BIF file to tabular CPDs."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from symmotbf.algebra.variables import Discrete, unknown_name
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.io.bif_syntax import Entry, ProbabilityBlock, VariableBlock, parse, split_labels
from symmotbf.io.guards import MAX_NUMBERS, located
from symmotbf.model.conditionals import TabularCPD
from symmotbf.model.validation import described


def read_bif(text: str) -> list[TabularCPD]:
    """The CPDs of a BIF file, in the order in which it declares their variables."""
    blocks = parse(text)
    variables: dict[str, Discrete] = {}
    lines: dict[str, int] = {}
    for block in blocks:
        if isinstance(block, VariableBlock):
            with located(f"line {block.line}"):
                variable = _variable(block)
                if variable.name in variables:
                    raise SymMoTBFError(f"the variable {variable.name!r} is declared twice")
            variables[variable.name], lines[variable.name] = variable, block.line
    cpds: dict[str, TabularCPD] = {}
    room = MAX_NUMBERS
    for block in blocks:
        if isinstance(block, ProbabilityBlock):
            with located(f"line {block.line}"):
                child, *parents = family = _family(block, variables)
                if child.name in cpds:
                    raise SymMoTBFError(f"{child.name!r} has a second probability block")
                if (room := room - math.prod(len(v.states) for v in family)) < 0:
                    raise TooLargeError(f"the tables pass the limit of {MAX_NUMBERS:,} entries")
            table = _table(block, child, parents)
            with located(f"line {block.line}"):
                cpds[child.name] = TabularCPD(child, table, parents)
    for name, line in lines.items():
        if name not in cpds:
            raise SymMoTBFError(f"line {line}: {name!r} has no probability block")
    return [cpds[name] for name in variables]


def _variable(block: VariableBlock) -> Discrete:
    names, states = split_labels(block.name, 1), split_labels(block.states, block.size)
    if len(names) != 1:
        raise SymMoTBFError(f"a variable has one name, not {names}")
    if len(states) != block.size:
        raise SymMoTBFError(f"{names[0]!r} declares {block.size} states and lists {len(states)}")
    return Discrete(names[0], tuple(states))


def _family(block: ProbabilityBlock, variables: dict[str, Discrete]) -> list[Discrete]:
    """The child, then the parents. Older files put no bar between them."""
    text = f"{block.child},{block.parents}" if block.parents else block.child
    names = split_labels(text)
    if not all(name in variables for name in names):
        names = split_labels(text, text.count(",") + 1)
    if not names or (block.parents and split_labels(block.child, 1) != names[:1]):
        raise SymMoTBFError(f"a probability block is for one variable, not {block.child!r}")
    for name in names:
        if name not in variables:
            raise unknown_name(name, variables)
    return [variables[name] for name in names]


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
    return _normalized(rows, lines, child).reshape(*shape, width)


def _place(entry: Entry, parents: Sequence[Discrete]) -> int:
    states = split_labels(entry.states, len(parents))
    if len(states) != len(parents):
        raise SymMoTBFError(f"a row needs a state for each of {[p.name for p in parents]}")
    place = 0
    for parent, state in zip(parents, states, strict=True):
        place = place * len(parent.states) + parent.code(state)
    return place


def _numbers(entry: Entry, count: int) -> list[float]:
    words = entry.numbers.replace(",", " ").split()
    if len(words) != count:
        raise SymMoTBFError(f"expected {count} probabilities, but found {len(words)}")
    try:
        return list(map(float, words))
    except ValueError as error:
        raise SymMoTBFError(f"a probability is not a number ({error})") from None


def _normalized(rows: np.ndarray, lines: np.ndarray, child: Discrete) -> np.ndarray:
    """The rows, with what rounding can explain divided out of their totals."""
    if (outside := (rows < 0) | (rows > 1.001)).any():
        line = lines[outside.any(axis=1).argmax()]
        raise SymMoTBFError(f"line {line}: {rows[outside][0]:g} is not a probability")
    totals = rows.sum(axis=1)
    gaps = np.abs(totals - 1)
    if gaps.max() > 1e-3:
        allowed = np.full(len(rows), 1e-3)
        for digits in (3, 2):
            is_rounded = (rows.round(digits) == rows).all(axis=1)
            allowed[is_rounded] = np.clip(0.499 * rows.shape[1] / 10**digits, 1e-3, 0.025)
        if (wrong := gaps > allowed).any():
            place = wrong.argmax()
            raise SymMoTBFError(
                f"line {lines[place]}: probabilities of {child.name!r} "
                f"sum to {totals[place]:.6g}, not 1"
            )
    return rows / np.where(gaps > 1e-13, totals, 1)[:, None]
