"""LaTeX formulas fitted to a page, which TeX does not do for displayed mathematics.

A formula's width is estimated from its tokens, and lines are filled greedily, each ending at its
least disruptive break.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symmotbf.algebra.latex import cases as as_cases

# In points. The standard classes give 345, and widths here are only estimated.
LINE_WIDTH = 325
INDENT = 20
_MAX_UNBROKEN_ROWS = 12  # a brace cannot break across pages
_LINES_IN_A_DISPLAY = 200  # amsmath holds a whole display in memory

_TOKEN = re.compile(r"\\(?:left|right)(?![a-zA-Z])\\?.|\\[a-zA-Z]+|\\.|.", re.DOTALL)
_FRACTION = r"\frac"
_NO_WIDTH = {"{", "}", "^", "_", " ", r"\text", r"\mathcal", r"\operatorname", r"\texttt"}
# In points, at a size of 10. Any other token counts as a small or a capital letter.
_WIDTHS = (
    dict.fromkeys(("+", "-", r"\times"), 12.3)
    | dict.fromkeys(("=", "<", ">", r"\leq", r"\geq", r"\in"), 13.4)
    | dict.fromkeys((r"\,", r"\;", ".", "i", "l", "j"), 2.8)
    | dict.fromkeys("(),[]frst", 4.0)
    | dict.fromkeys("mw", 8.3)
    | dict.fromkeys("MW@", 10.3)
    | {r"\_": 5.0, r"\quad": 10.0, r"\qquad": 20.0}
)


def _depths(latex: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each token, and the number of braces that are open after it."""
    depth = 0
    for token in _TOKEN.finditer(latex):
        depth += (token[0] == "{") - (token[0] == "}")
        yield token, depth


def _group_end(latex: str, start: int) -> int:
    return start + next(token.end() for token, depth in _depths(latex[start:]) if not depth)


def _fraction(latex: str) -> tuple[str, str, str, str] | None:
    """What comes before the first fraction, its two parts, and what comes after."""
    start = next((t.start() for t in _TOKEN.finditer(latex) if t[0] == _FRACTION), None)
    if start is None:
        return None
    top = start + len(_FRACTION)
    bottom = _group_end(latex, top)
    end = _group_end(latex, bottom)
    return latex[:start], latex[top + 1 : bottom - 1], latex[bottom + 1 : end - 1], latex[end:]


def width(latex: str) -> float:
    """About how many points wide a formula is set, erring on the wide side."""
    total = 0.0
    while parts := _fraction(latex):
        before, top, bottom, latex = parts
        total += width(before) + max(width(top), width(bottom)) + 2.4
    script = 0  # the depth of the superscript or subscript that is open, if one is
    for token, depth in _depths(latex):
        is_opening = latex[token.start() - 1 : token.end()] in ("^{", "_{")
        script = 0 if depth < script else script or depth * is_opening
        if token[0] not in _NO_WIDTH or (token[0] == " " and depth):
            size = _WIDTHS.get(token[0], 5.2 if token[0].lower() == token[0][-1] else 8.0)
            total += 0.8 * min(size, 8.0) if script else size
    return total


def _opened(latex: str, room: float) -> str:
    """The formula without what would keep a line from breaking: wide fractions, sized brackets."""
    done = ""
    while parts := _fraction(latex):
        before, top, bottom, latex = parts
        is_wide = max(width(top), width(bottom)) > 0.7 * room
        slashed = f"({_opened(top, room)}) \\, / \\, ({_opened(bottom, room)})"
        done += before + (slashed if is_wide else rf"\frac{{{top}}}{{{bottom}}}")
    return _TOKEN.sub(lambda t: re.sub(r"^\\(left|right)(?![a-zA-Z])", "", t[0]), done + latex)


def _breaks(latex: str) -> Iterator[tuple[int, int]]:
    """Where a line may end, and how bad that is: best between terms, and outside brackets."""
    brackets = 0
    for token, depth in _depths(latex):
        if depth:
            continue
        brackets += (token[0] in ("(", "[", r"\{")) - (token[0] in (")", "]", r"\}"))
        if token[0] in "+-" and latex[token.end() : token.end() + 1] == " ":
            yield token.start(), 2 * brackets
        elif token[0] == ",":
            yield token.end(), 2 * brackets
        elif token[0] in (r"\,", r"\mid", r"\leq", "<", "=", r"\in"):
            yield token.start(), 2 * brackets + (1 if token[0] == r"\," else 3)
        elif token[0] == " " and latex[token.start() - 1] in "})":
            yield token.start(), 2 * brackets + 4


def broken(latex: str, room: float) -> list[str]:
    """A formula as lines of at most `room` points, save for a part that cannot be broken."""
    if width(latex) <= room:
        return [latex]
    latex = _opened(latex, room)
    lines, start, last, used = [], 0, 0, 0.0
    options: list[tuple[int, int, float]] = []  # each break on this line, with the width before it
    for place, badness in [*_breaks(latex), (len(latex), 0)]:
        used, last = used + width(latex[last:place]), place
        while used > room and options:
            cut, _, before = min(options, key=lambda o: (o[2] < room / 3, o[1], -o[0]))
            lines.append(latex[start:cut])
            options = [(p, b, w - before) for p, b, w in options if p > cut]
            start, used = cut, used - before
        options.append((place, badness, used))
    return [line.strip() for line in [*lines, latex[start:]] if line.strip()]


def hanging(latex: str, indents: int = 0) -> list[str]:
    """The lines of a formula, those after the first indented further."""
    lines = broken(latex, LINE_WIDTH - INDENT * (indents / 2 + 1)) if latex else []
    margin = r"\quad " * indents
    return [margin + r"\qquad {}" * bool(number) + line for number, line in enumerate(lines)]


class FormulaCase(NamedTuple):
    formula: str
    condition: str


def cases_of(latex: str) -> list[FormulaCase]:
    """The rows of a `cases` environment as the library writes one; else the one formula."""
    body = re.fullmatch(r"\\begin\{cases\}\n(.*)\n\\end\{cases\}", latex, re.DOTALL)
    if not body:
        return [FormulaCase(latex, "")]
    return [FormulaCase(*row.split(" & ", 1)) for row in body[1].split(" \\\\\n")]


def braced(cases: Sequence[FormulaCase]) -> str:
    """The inverse of `cases_of`."""
    if not cases[0].condition:
        return cases[0].formula
    return as_cases(map(" & ".join, cases))


def definition(left: str, cases: Sequence[FormulaCase]) -> list[str]:
    """The lines of an equation: with a brace where that fits, and else as a list that can break."""
    right = sum(max(map(width, column)) for column in zip(*cases, strict=True))
    if len(cases) <= _MAX_UNBROKEN_ROWS:
        if width(left) + right + INDENT <= LINE_WIDTH:
            return [left + braced(cases)]
        if right + 1.5 * INDENT <= LINE_WIDTH:
            return [*hanging(left), r"\quad " + braced(cases)]
    return hanging(left) + listed(cases, 1)


def listed(cases: Sequence[FormulaCase], indents: int) -> list[str]:
    """Each formula, with its condition beside it or below it."""
    lines = []
    for formula, condition in cases:
        if width(formula + condition) + (indents / 2 + 2) * INDENT <= LINE_WIDTH:
            lines += hanging(rf"{formula} \qquad {condition}", indents)
        else:
            lines += hanging(formula, indents) + hanging(condition, indents + 3)
    return lines


def table(rows: Sequence[Sequence[str]], n_keys: int) -> list[str] | None:
    """Arrays that fit on a page, each repeating the header and keys; None if those are too wide."""
    widths = [max(map(width, column)) + 10 for column in zip(*rows, strict=True)]
    keys, room = list(range(n_keys)), LINE_WIDTH - INDENT / 2 - sum(widths[:n_keys])
    if (step := int(room // max(widths[n_keys:]))) < 1:
        return None
    arrays, length = [], 2 * _MAX_UNBROKEN_ROWS
    for first in range(n_keys, len(widths), step):
        columns = range(first, min(first + step, len(widths)))
        header, *body = (" & ".join(row[c] for c in (*keys, *columns)) for row in rows)
        layout = "l" * n_keys + "|" * bool(n_keys) + "c" * len(columns)
        opening = f"\\quad \\begin{{array}}{{{layout}}}\n{header} \\\\ \\hline\n"
        between = " \\\\[3pt]\n" if any(_FRACTION in row for row in body) else " \\\\\n"
        chunks = (body[start : start + length] for start in range(0, len(body), length))
        arrays += [opening + between.join(chunk) + "\n\\end{array}" for chunk in chunks]
    return arrays


def displayed(blocks: Sequence[Sequence[str]]) -> str:
    """Blocks of lines, flush left, which may break across pages but not after their first line."""
    displays = []
    for lines in blocks:
        for start in range(0, len(lines), _LINES_IN_A_DISPLAY):
            body = " & \\\\\n".join(f"& {line}" for line in lines[start:][:_LINES_IN_A_DISPLAY])
            body = body.replace(" & \\\\\n", " & \\\\*\n", 1)
            displays.append(f"\\begin{{flalign*}}\n{body} &\n\\end{{flalign*}}")
    return "\n".join([r"\begingroup\allowdisplaybreaks", *displays, r"\endgroup"])
