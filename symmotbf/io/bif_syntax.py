"""The grammar of the Bayesian Interchange Format (BIF), and the blocks that a file is made of."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from symmotbf.algebra.states import read_interval
from symmotbf.errors import SymMoTBFError

QUOTED = r'"[^"\n]*"'
WORD = r'(?:[^\s,;(){}\[\]|"\/]|\/(?![\/*]))++'

# States are text in BIF. We note their types in a property, which other programs pass over.
TYPES_PROPERTY = "symmotbf_types"
STATE_TYPES: dict[type, Callable[[str], Any]] = {
    str: str,
    bool: {"True": True, "False": False}.__getitem__,
    int: int,
    float: float,
    pd.Interval: read_interval,
}

# A token costs far more than a character, so a token is a whole list, or a run of plain rows.
# A comment only splits it into several tokens.
_GRAMMAR = rf"""
start: (network | variable | probability)*
network: "network"i _TITLE* "{{" properties "}}"

variable: "variable"i labels "{{" properties _type properties "}}"
_type: "type"i "discrete"i "[" COUNT "]" "{{" labels "}}" ";"

probability: "probability"i "(" labels ["|" labels] ")" "{{" (PROPERTY | entry)* "}}"
entry: ROWS -> rows
     | "(" labels ")" numbers ";"
     | (TABLE | DEFAULT) numbers ";"

properties: PROPERTY*
labels: LABELS+
numbers: NUMBERS+

TABLE: "table"i
DEFAULT: "default"i
COUNT: /[0-9]{{1,9}}/
ROWS.2: /(?:\((?:[^(){{}};"\/]++|\/(?![\/*]))++\)[-+0-9.eE, \t\n]++;[ \t\n]*+)++/
LABELS: /(?:{QUOTED}|{WORD}|,)(?:{QUOTED}|{WORD}|[, \t])*+/
NUMBERS: /[-+0-9.,][-+0-9.eE, \t\n]*+/
_TITLE: /{QUOTED}|{WORD}/
PROPERTY: /property\b(?:{QUOTED}|[^;])*+;/i

%ignore /\s+/
%ignore /\/\/[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""

_MEANINGS = {
    "COUNT": "the number of states",
    "LABELS": "a name",
    "NUMBERS": "a number",
    "ROWS": "'('",
    "PROPERTY": "'property'",
    "_TITLE": "a name",
    "$END": "the end of the file",
}


class Entry(NamedTuple):
    """Probabilities as typed, and what they are for: "table", "default" or a "row" of states."""

    line: int
    kind: str
    states: str
    numbers: str


class VariableBlock(NamedTuple):
    line: int
    name: str
    size: int
    states: str
    properties: list[str]


class ProbabilityBlock(NamedTuple):
    line: int
    child: str
    parents: str
    entries: list[Entry]


class _Blocks:
    """What the parser makes of each rule, as it goes."""

    def start(self, blocks: list[Any]) -> list[Any]:
        return [block for block in blocks if block]

    def network(self, parts: list[Any]) -> None:
        return None

    def properties(self, tokens: list[Any]) -> list[str]:
        return [token[len("property") : -1] for token in tokens]

    def labels(self, tokens: list[Any]) -> Any:
        return tokens[0].update(value=" ".join(tokens))

    numbers = labels

    def variable(self, parts: list[Any]) -> VariableBlock:
        name, before, size, states, after = parts
        return VariableBlock(name.line, str(name), int(size), str(states), before + after)

    def probability(self, parts: list[Any]) -> ProbabilityBlock:
        child, parents, *rest = parts
        entries = [entry for part in rest if isinstance(part, list) for entry in part]
        return ProbabilityBlock(child.line, str(child), str(parents or ""), entries)

    def rows(self, parts: list[Any]) -> list[Entry]:
        line, entries = parts[0].line, []
        for row in parts[0].split("(")[1:]:
            states, _, rest = row.partition(")")
            entries.append(Entry(line, "row", states, rest.partition(";")[0]))
            line += row.count("\n")
        return entries

    def entry(self, parts: list[Any]) -> list[Entry]:
        head, numbers = parts
        if head.type == "LABELS":
            return [Entry(head.line, "row", str(head), str(numbers))]
        return [Entry(head.line, head.lower(), "", str(numbers))]


@functools.cache
def _parser() -> Any:
    import lark

    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Blocks())


def parse(text: str) -> list[VariableBlock | ProbabilityBlock]:
    """The blocks of a file, in order."""
    import lark

    try:
        return _parser().parse(text)
    except lark.UnexpectedInput as error:
        raise SymMoTBFError(_explained(error, text)) from None


def _explained(error: Any, text: str) -> str:
    terminals = {terminal.name: repr(terminal.pattern.value) for terminal in _parser().terminals}
    expected = {(terminals | _MEANINGS)[name] for name in error.interactive_parser.accepts()}
    if getattr(getattr(error, "token", None), "type", None) == "$END":
        line, found = text.rstrip().count("\n") + 1, "the file ends"
    else:
        line, found = error.line, f"found {text[error.pos_in_stream :][:30].splitlines()[0]!r}"
    return f"line {line}: expected {' or '.join(sorted(expected))}, but {found}"


_LABEL = re.compile(rf'{QUOTED}|[^\s,"]+')
_PHRASE = re.compile(rf'{QUOTED}|[^\s,"]+(?:\s+[^\s,"]+)*')


def split_labels(text: str, count: int | None = None) -> list[str]:
    """The names in a list, parted by commas or spaces; by commas alone, if that gives `count`."""
    labels = text.replace(",", " ").split()
    if len(labels) == count and '"' not in text:  # nearly every row, kept quick
        return labels
    labels = _LABEL.findall(text)
    if len(labels) != count and len(phrases := _PHRASE.findall(text)) == count:
        labels = phrases
    return [label.strip('"') for label in labels]
