"""Reading text by rules. A rule is one regular expression, so a whole statement costs one match.

Rules repeat only possessively, which keeps the time linear in the text's length.
"""

from __future__ import annotations

import re
from functools import cached_property
from typing import TypeAlias

from symmotbf.errors import SymMoTBFError

Part: TypeAlias = str | tuple[str, str]  # a keyword or mark; or a pattern, and what to call it


class Rule:
    """Parts in a row, each of which may be followed by a `gap` of spaces and comments."""

    def __init__(self, gap: str, *parts: Part) -> None:
        named = [(f"(?i:{re.escape(p)})", repr(p)) if isinstance(p, str) else p for p in parts]
        self._steps = [(pattern + gap, meaning) for pattern, meaning in named]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("".join(pattern for pattern, _ in self._steps))

    def failure(self, text: str, position: int) -> tuple[int, str]:
        """How far the rule gets in a text that it does not match, and what it wants there."""
        for pattern, meaning in self._steps:
            if not (match := re.compile(pattern).match(text, position)):
                return position, meaning
            position = match.end()
        raise AssertionError("the rule matches")


class Scanner:
    """A position in a text, and its line."""

    def __init__(self, text: str, gap: str) -> None:
        self._text, self._counted, self._line = text, 0, 1
        self._position = next(re.finditer(gap, text)).end()  # a gap may be empty

    @property
    def is_done(self) -> bool:
        return self._position == len(self._text)

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._position)
        self._counted = self._position
        return self._line

    def take(self, rule: Rule) -> re.Match[str] | None:
        """Pass over the rule, if it comes next."""
        if match := rule.pattern.match(self._text, self._position):
            self._position = match.end()
        return match

    def take_all(self, rule: Rule, end: Rule) -> list[re.Match[str]]:
        """Pass over any number of one rule, and then another."""
        found, text, position, match_at = [], self._text, self._position, rule.pattern.match
        while match := match_at(text, position):
            found.append(match)
            position = match.end()
        self._position = position
        if not self.take(end):
            raise self.expected(rule, end)
        return found

    def expected(self, *rules: Rule) -> SymMoTBFError:
        """The error where none of the rules comes next, told by those that get furthest."""
        failures = [rule.failure(self._text, self._position) for rule in rules]
        furthest = max(position for position, _ in failures)
        wanted = " or ".join(meaning for position, meaning in failures if position == furthest)
        if rest := self._text[furthest : furthest + 30].partition("\n")[0]:
            found = f"found {rest!r}"
        else:
            furthest, found = len(self._text.rstrip()), "the file ends"
        return SymMoTBFError(
            f"line {line_at(self._text, furthest)}: expected {wanted}, but {found}"
        )


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
