"""Plain pieces of LaTeX: users' text, which must stay text; cases; and notebook displays."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

_LATEX_SYMBOLS = {
    **{character: character for character in "<>|"},
    "\\": r"\backslash",
    "~": r"\sim",
    "^": r"\wedge",
    '"': r'\texttt{"}',
    "−": "-",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∞": r"\infty",
    **{chr(0x2080 + digit): f"{{}}_{digit}" for digit in range(10)},
    **{
        letter: "\\" + case(unicodedata.name(letter).split()[-1]).replace("amda", "ambda")
        for letters, case in (("αβγδεζηθικλμνξπρστυφχψω", str.lower), ("ΓΔΘΛΞΠΣΦΨΩ", str.title))
        for letter in letters
    },
}
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | dict.fromkeys("\t\n\r", " ")
    | {character: "}{" + symbol + r"}\text{" for character, symbol in _LATEX_SYMBOLS.items()}
)
# What pdflatex cannot set without further packages.
_UNSET = re.compile("[^ -~\xa0-žȘ-ț–—‘’“”•…‰€™→]|[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]")


def latex_text(text: object) -> str:
    """Users' text as it must be written inside a formula to stay text.

    A character that pdflatex has no glyph for is written as its code point.
    """
    escaped = unicodedata.normalize("NFC", str(text)).translate(_LATEX_ESCAPES)
    escaped = _UNSET.sub(lambda found: rf"}}\texttt{{[U+{ord(found[0]):04X}]}}\text{{", escaped)
    escaped = re.sub(r"(?<=-)(?=-)|(?<=[!?`])(?=`)|(?<=')(?=')", r"}\\text{", escaped)  # ligatures
    return rf"\text{{{escaped}}}".replace(r"\text{}", "")


def cases(lines: Iterable[str]) -> str:
    """A `cases` environment with these rows."""
    body = " \\\\\n".join(lines)
    return f"\\begin{{cases}}\n{body}\n\\end{{cases}}"


def notebook_formula(latex: str) -> str:
    """What `_repr_latex_` returns. A browser has the glyphs, so characters replace code points."""
    shown = re.sub(r"\\texttt\{\[U\+(\w+)\]\}", lambda u: rf"\text{{{chr(int(u[1], 16))}}}", latex)
    return rf"$\displaystyle {shown}$"
