"""The grammar of the Bayesian Interchange Format (BIF), and the blocks that a file is made of."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from symmotbf.algebra.states import read_interval
from symmotbf.io.scanning import Rule, Scanner

WORD = r'(?:[^\s,;(){}\[\]|"/]|/(?![/*]))++'  # a name that any program reads without quotes

# States are text in BIF. We note their types in a property, which other programs pass over.
TYPES_PROPERTY = "symmotbf_types"
STATE_TYPES: dict[type, Callable[[str], Any]] = {
    str: str,
    bool: {"True": True, "False": False}.__getitem__,
    int: int,
    float: float,
    pd.Interval: read_interval,
}

_QUOTED = r'"[^"\n]*+"'
# As in `(0, 2.5]`, which pgmpy leaves unquoted.
_BRACKETED = r'[(\[](?:[^(){}\[\];"/\n]++|/(?![/*]))*+[)\]]'
_COMMENT = r"/(?:/[^\n]*+|\*(?s:.*?)\*/)"
_GAP = rf"\s*+(?:{_COMMENT}\s*+)*+"
_LABELS = rf'((?:[^(){{}}\[\];|"/]++|{_QUOTED}|{_BRACKETED}|{_COMMENT}|/(?!\*))++)'
_NUMBERS = rf"((?:[-+0-9.eE,\s]++|{_COMMENT})*+)"
_PROPERTY = rf'(?i:property)\b(?:[^;"]++|{_QUOTED}|")*+'

_NAMES, _PROPERTIES = (_LABELS, "a name"), (rf"((?:{_PROPERTY};{_GAP})*+)", "")
_NETWORK = Rule(_GAP, "network", (f"{_LABELS}?+", ""), "{", _PROPERTIES, "}")
_TYPE = "type", "discrete", "[", ("([0-9]{1,9}+)", "the number of states"), "]"
_VARIABLE = Rule(
    _GAP, "variable", _NAMES, "{", _PROPERTIES, *_TYPE, "{", _NAMES, "}", ";", _PROPERTIES, "}"
)
_PROBABILITY = Rule(_GAP, "probability", "(", _NAMES, (rf"(?:\|{_LABELS})?+", ""), ")", "{")
_ENTRY = Rule(
    _GAP,
    (
        rf"(?>(?:\({_LABELS}\)|(?i:(table|default))){_NUMBERS}|{_PROPERTY})",
        "a row in '(' and ')', 'table', 'default', 'property'",
    ),
    (";", "';' or a number"),
)
_END = Rule(_GAP, "}")


class VariableBlock(NamedTuple):
    line: int
    name: str
    size: int
    states: str
    properties: str


class ProbabilityBlock(NamedTuple):
    """An entry's groups are a row's states, else "table" or "default", and then its numbers."""

    line: int
    child: str
    parents: str | None
    entries: list[re.Match[str]]


def parse(text: str) -> tuple[list[VariableBlock], list[ProbabilityBlock]]:
    """The blocks of a file, with their lists as typed."""
    scanner, variables, probabilities = Scanner(text, _GAP), [], []
    while not scanner.is_done:
        line = scanner.line
        if match := scanner.take(_PROBABILITY):
            entries = scanner.take_all(_ENTRY, _END)
            probabilities.append(ProbabilityBlock(line, match[1], match[2], entries))
        elif match := scanner.take(_VARIABLE):
            name, before, size, states, after = match.groups()
            variables.append(VariableBlock(line, name, int(size), states, before + after))
        elif not scanner.take(_NETWORK):
            raise scanner.expected(_NETWORK, _PROBABILITY, _VARIABLE)
    return variables, probabilities


_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|{_COMMENT}")
_BARE = rf'(?:{_BRACKETED}|[^\s,"])++'
_LABEL = re.compile(rf"{_QUOTED}|{_BARE}")
_PHRASE = re.compile(rf"{_QUOTED}|{_BARE}(?:\s++{_BARE})*+")
_NOT_PLAIN = re.compile(r'["/(\[]')
_PROPERTY_OR_COMMENT = re.compile(rf"({_PROPERTY});|{_COMMENT}")


def split_labels(text: str, count: int | None = None) -> list[str]:
    """The items in a list, parted by commas or spaces; by commas alone, if that gives `count`."""
    labels = text.replace(",", " ").split()
    if count in (len(labels), None) and not _NOT_PLAIN.search(text):  # nearly all, kept quick
        return labels
    text = _QUOTED_OR_COMMENT.sub(r"\1\n", text)
    labels = _LABEL.findall(text)
    if len(labels) != count and len(phrases := _PHRASE.findall(text)) == count:
        labels = phrases
    return [" ".join(label.split()) if "\n" in label else label.strip('"') for label in labels]


def state_types(properties: str) -> list[str] | None:
    """The names of the types that a variable's properties give its states, if they do."""
    for text in _PROPERTY_OR_COMMENT.findall(properties):
        if (words := re.findall(r"\w+", text))[1:2] == [TYPES_PROPERTY]:
            return words[2:]
    return None
