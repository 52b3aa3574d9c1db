"""From the blocks of a BIF file to variables and tables."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symmotbf.algebra.variables import Discrete, State
from symmotbf.errors import SymMoTBFError
from symmotbf.io.bif_syntax import (
    STATE_TYPES,
    TYPES_PROPERTY,
    ProbabilityBlock,
    parse,
    split_labels,
    state_types,
)
from symmotbf.io.draft import Draft, floats
from symmotbf.io.scanning import line_at
from symmotbf.model.validation import described


def read_bif(text: str, draft: Draft) -> None:
    variables, probabilities = parse(text)
    as_text: dict[str, Discrete] = {}  # with the states as the text that rows call them by
    for draft.line, name, size, listed, properties in variables:
        names, states = split_labels(name, 1), split_labels(listed, size)
        if len(names) != 1:
            raise SymMoTBFError(f"a variable has one name, not {names}")
        if len(states) != size:
            raise SymMoTBFError(f"{names[0]!r} declares {size} states and lists {len(states)}")
        if properties and (types := state_types(properties)) is not None:
            draft.declare(names[0], _typed(states, types))
            as_text[names[0]] = Discrete(names[0], tuple(states))
        else:
            as_text[names[0]] = draft.declare(names[0], states)
    for block in probabilities:
        draft.line = block.line
        child, *parents = _names(block, as_text)
        draft.connect(child, parents)
        _read_table(block, as_text[child], [as_text[name] for name in parents], draft)
    draft.require_definitions("probability block")


def _typed(states: list[str], types: list[str]) -> list[State]:
    readers = {kind.__name__: read for kind, read in STATE_TYPES.items()}
    try:
        return [readers[kind](state) for kind, state in zip(types, states, strict=True)]
    except (KeyError, ValueError):
        raise SymMoTBFError(f"the property {TYPES_PROPERTY} does not fit {states}") from None


def _names(block: ProbabilityBlock, declared: Mapping[str, Discrete]) -> list[str]:
    """The child, then the parents. Older files put no bar between them."""
    text = f"{block.child},{block.parents}" if block.parents else block.child
    names = split_labels(text)
    if not all(map(declared.__contains__, names)):
        names = split_labels(text, text.count(",") + 1)
    if not names or (block.parents and split_labels(block.child, 1) != names[:1]):
        raise SymMoTBFError(f"a probability block is for one variable, not {block.child!r}")
    return names


def _read_table(
    block: ProbabilityBlock, child: Discrete, parents: Sequence[Discrete], draft: Draft
) -> None:
    shape, width = [len(parent.states) for parent in parents], len(child.states)
    size = math.prod(shape)
    rows: list[Any] = [None] * size
    sources: list[Any] = [None] * size  # the entry that gave each row
    default = None
    usual = _usual_rows(parents) if size <= len(block.entries) else {}
    try:
        for entry in block.entries:
            states, keyword, numbers = entry.groups()
            if states:
                if (place := usual.get(states.strip())) is None:
                    place = _place(states, parents)
                if sources[place]:
                    raise SymMoTBFError(f"this row is also given on line {_line(sources[place])}")
                rows[place], sources[place] = _numbers(numbers, width), entry
            elif keyword and keyword.lower() == "table":
                if earlier := next(filter(None, sources), None):
                    raise SymMoTBFError(f"a table repeats the rows of line {_line(earlier)}")
                # A table lists the child's states slowest, and the last parent's fastest.
                table = _numbers(numbers, size * width)
                rows, sources = [table[row::size] for row in range(size)], [entry] * size
            elif keyword:
                if default:
                    raise SymMoTBFError(f"a default is also given on line {_line(default[1])}")
                default = _numbers(numbers, width), entry
    except SymMoTBFError:
        draft.line = _line(entry)
        raise
    if default:
        rows, sources = [row or default[0] for row in rows], [s or default[1] for s in sources]
    elif not all(sources):
        codes = np.unravel_index(sources.index(None), shape)
        missing = f"row for {described(parents, codes)}" if parents else "table"
        raise SymMoTBFError(f"{child.name!r} has no {missing}")
    entries = list(itertools.chain.from_iterable(rows))
    draft.add_table(child.name, entries, lambda row: f"line {_line(sources[row])}")


def _line(entry: re.Match[str]) -> int:
    return line_at(entry.string, entry.start())


def _usual_rows(parents: Sequence[Discrete]) -> dict[str, int]:
    """The place of each row by its text as programs write it, which spares taking that apart."""
    rows = itertools.product(*[parent.states for parent in parents])
    return dict(zip(map(", ".join, rows), itertools.count()))


def _place(text: str, parents: Sequence[Discrete]) -> int:
    states = split_labels(text, len(parents))
    if len(states) != len(parents):
        raise SymMoTBFError(f"a row needs a state for each of {[p.name for p in parents]}")
    place = 0
    for parent, state in zip(parents, states, strict=True):
        place = place * len(parent.states) + parent.code(state)
    return place


def _numbers(text: str, count: int) -> list[float]:
    words = split_labels(text) if "/" in text else text.replace(",", " ").split()
    return floats(words, count, "probabilities")
