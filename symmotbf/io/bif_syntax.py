"""The grammar of the Bayesian Interchange Format (BIF), and the blocks that a file is made of."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

from symmotbf.errors import SymMoTBFError

QUOTED = r'"[^"\n]*"'
WORD = r'(?:[^\s,;(){}\[\]|"\/]|\/(?![\/*]))++'

# A token costs far more than a character, so a token is a whole list, or a whole row. A comment
# only splits a list into several tokens.
_GRAMMAR = rf"""
start: (_network | variable | probability)*
_network: "network"i _TITLE* "{{" _PROPERTY* "}}"

variable: "variable"i labels "{{" _PROPERTY* _type _PROPERTY* "}}"
_type: "type"i "discrete"i "[" COUNT "]" "{{" labels "}}" ";"

probability: "probability"i "(" labels ["|" labels] ")" "{{" (_PROPERTY | entry)* "}}"
entry: ROW -> whole_row
     | "(" labels ")" numbers ";"
     | (TABLE | DEFAULT) numbers ";"

labels: LABELS+
numbers: NUMBERS+

TABLE: "table"i
DEFAULT: "default"i
COUNT: /[0-9]{{1,9}}/
ROW.2: /\([^(){{}};"\/]++\)[-+0-9.eE, \t\n]++;/
LABELS: /(?:{QUOTED}|{WORD}|,)(?:{QUOTED}|{WORD}|[, \t])*+/
NUMBERS: /[-+0-9.,][-+0-9.eE, \t\n]*+/
_TITLE: /{QUOTED}|{WORD}/
_PROPERTY: /property\b(?:{QUOTED}|[^;])*+;/i

%ignore /\s+/
%ignore /\/\/[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""

_MEANINGS = {
    "COUNT": "the number of states",
    "LABELS": "a name",
    "NUMBERS": "a number",
    "ROW": "'('",
    "_PROPERTY": "'property'",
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


class ProbabilityBlock(NamedTuple):
    line: int
    child: str
    parents: str
    entries: list[Entry]


class _Blocks:
    """What the parser makes of each rule, as it goes."""

    def start(self, blocks: list[Any]) -> list[Any]:
        return blocks

    def labels(self, tokens: list[Any]) -> Any:
        return tokens[0].update(value=" ".join(tokens))

    numbers = labels

    def variable(self, parts: list[Any]) -> VariableBlock:
        name, size, states = parts
        return VariableBlock(name.line, str(name), int(size), str(states))

    def probability(self, parts: list[Any]) -> ProbabilityBlock:
        child, parents, *entries = parts
        return ProbabilityBlock(child.line, str(child), str(parents or ""), entries)

    def whole_row(self, parts: list[Any]) -> Entry:
        states, numbers = parts[0][1:-1].split(")")
        return Entry(parts[0].line, "row", states, numbers)

    def entry(self, parts: list[Any]) -> Entry:
        head, numbers = parts
        if head.type == "LABELS":
            return Entry(head.line, "row", str(head), str(numbers))
        return Entry(head.line, head.lower(), "", str(numbers))


@functools.cache
def _parser() -> Any:
    import lark

    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Blocks())  # type: ignore[arg-type]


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
    labels = _LABEL.findall(text)
    if len(labels) != count and len(phrases := _PHRASE.findall(text)) == count:
        labels = phrases
    return [label.strip('"') for label in labels]
