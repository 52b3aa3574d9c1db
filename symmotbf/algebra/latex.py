"""Plain pieces of LaTeX: users' text, which must stay text; names; cases; and notebook displays."""

from __future__ import annotations

import functools
import inspect
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from symmotbf.errors import SymMoTBFError

# By name, the letters that LaTeX has with no package.
_GREEK = {
    case(unicodedata.name(letter).split()[-1]).replace("amda", "ambda"): letter
    for letters, case in (("αβγδεζηθικλμνξπρστυφχψω", str.lower), ("ΓΔΘΛΞΠΣΦΨΩ", str.title))
    for letter in letters
}
_VARIANTS = ("varepsilon", "vartheta", "varpi", "varrho", "varsigma", "varphi")
_LETTERS = {name: "\\" + name for name in (*_GREEK, *_VARIANTS)} | {"lamda": r"\lambda"}
# The user's symbols, for the length of one call of `latex`, which reaches many writers of names.
_SYMBOLS: ContextVar[Mapping[str, str]] = ContextVar("symbols")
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
    **{letter: _LETTERS[name] for name, letter in _GREEK.items()},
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


def latex_name(name: object) -> str:
    """A variable or parameter: the user's symbol for it, a letter with any subscript, or text."""
    text = str(name)
    if own := _own_symbol(text, _SYMBOLS.get({})):
        return own
    if text.lstrip("-").replace(".", "", 1).isdigit():  # it would read as a number
        return latex_text(f"[{text}]")
    parts = re.fullmatch(r"([a-zA-Z]+)(?:_?([0-9]+)|_([a-zA-Z0-9]+))?", text)
    stem, number, word = parts.groups() if parts else ("", None, None)
    # A Latin letter before a word, as in n_children, is an abbreviation and not a symbol.
    if stem not in _LETTERS and (len(stem) != 1 or word):
        return latex_text(text)
    subscript = number or (word and (word if len(word) == 1 else latex_text(word)))
    return _LETTERS.get(stem, stem) + (f"_{{{subscript}}}" if subscript else "")


def _own_symbol(name: str, symbols: Mapping[str, str]) -> str:
    """The user's symbol for a name, if any. A component has its vector's, with a subscript."""
    component = re.fullmatch(r"(.*)\[([0-9]+)\]", name)
    if name not in symbols and component and component[1] in symbols:
        return f"{{{symbols[component[1]]}}}_{{{component[2]}}}"
    return symbols.get(name, "")


def _checked_symbols(symbols: Any) -> dict[str, str]:
    """By name, and each as one factor."""
    is_map = isinstance(symbols, Mapping)
    if not (is_map and all(isinstance(own, str) and own.strip() for own in symbols.values())):
        raise SymMoTBFError(f"symbols must map names to LaTeX text, not {symbols!r}")
    return {str(getattr(key, "name", key)): _as_factor(own) for key, own in symbols.items()}


def _as_factor(own: str) -> str:
    """In brackets if it has an operator outside its own; in braces if it has a superscript."""
    bare, count = own, 1
    while count:
        bare, count = re.subn(r"[{(\[][^{}()\[\]]*[})\]]|[_^][-+*]", "", bare)
    if re.search(r"[-+*/]|\\(cdot|times|pm|frac)(?![a-zA-Z])", bare):
        return f"({own})"
    return f"{{{own}}}" if "^" in own else own


def takes_symbols(latex: Callable[..., str]) -> Callable[..., str]:
    """Give a `latex` method the keyword `symbols`, which every `latex_name` within it obeys."""

    @functools.wraps(latex)
    def with_symbols(*arguments: Any, symbols: Any = None, **options: Any) -> str:
        token = _SYMBOLS.set(_SYMBOLS.get({}) if symbols is None else _checked_symbols(symbols))
        try:
            return latex(*arguments, **options)
        finally:
            _SYMBOLS.reset(token)

    own = inspect.signature(latex).parameters
    if "symbols" in own:
        return latex
    keyword = inspect.Parameter("symbols", inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = sorted([*own.values(), keyword], key=lambda parameter: parameter.kind)
    vars(with_symbols)["__signature__"] = inspect.Signature(parameters)
    return with_symbols


def respelt(latex: str, symbols: Any) -> str:
    """A formula that is already written, with the user's symbols in the place of its names."""
    symbols, places = _checked_symbols(symbols), set(re.findall(r"\[[0-9]+\]", latex))
    components = [name + place for name in symbols for place in places]
    new = {latex_name(name): _own_symbol(name, symbols) for name in (*components, *symbols)}
    names = (re.escape(old) + "(?!_)" + "(?![a-zA-Z])" * old[-1:].isalpha() for old in new)
    others = r"\\(?:text\w*|begin|end|mathcal)\{(?:\\.|[^{}])*\}|\\[a-zA-Z]+|_\{\w*\}"
    return re.sub("|".join([*names, others]), lambda found: new.get(found[0], found[0]), latex)


def cases(lines: Iterable[str]) -> str:
    """A `cases` environment with these rows."""
    body = " \\\\\n".join(lines)
    return f"\\begin{{cases}}\n{body}\n\\end{{cases}}"


def notebook_formula(latex: str) -> str:
    """What `_repr_latex_` returns. A browser has the glyphs, so characters replace code points."""
    shown = re.sub(r"\\texttt\{\[U\+(\w+)\]\}", lambda u: rf"\text{{{chr(int(u[1], 16))}}}", latex)
    return rf"$\displaystyle {shown}$"
