"""Pieces as a SymPy expression, as text and as LaTeX."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy.printing.str import StrPrinter

from symmotbf.algebra import numbers
from symmotbf.algebra.expression import to_piecewise as to_piecewise
from symmotbf.algebra.latex import cases, latex_name, latex_text, notebook_formula
from symmotbf.algebra.pieces import Piece, Span, written_number
from symmotbf.algebra.variables import Discrete, Variable

_DISPLAYED_PIECES = 16  # The rest are only counted.
# Lengths of formulas, in characters, past which the layout changes to stay readable.
_WIDEST_ALIGNED_FORMULA = 100
_LONGEST_PLAIN_FORMULA = 100
_CLEAR_GAIN = 0.9  # shorter ones get a letter if it cuts their length to this share
# Conditions are lined up unless that takes more spaces than both of these.
_FREE_PADDING, _PADDING_SHARE = 60, 0.15


@dataclass(frozen=True)
class Notation:
    """How to write formulas and boxes. In each template, `@` stands for what goes in."""

    name: Callable[[Variable], str]
    state: Callable[[Any], str]
    symbolic: Callable[[sympy.Expr, Sequence[Variable]], str]
    times: str
    bracket: str
    power: str
    exponential: str
    power_of_ten: str
    at_most: str
    at_least: str
    among: str
    conjunction: str
    fraction: str
    aside: str

    def formula(
        self, expr: sympy.Expr, variables: Sequence[Variable], short: Mapping | None = None
    ) -> str:
        """A formula; in a float one, each key of `short` is written as its value."""
        names = {variable.symbol: self.name(variable) for variable in variables}
        if expr.has(sympy.Float) and expr.free_symbols <= names.keys():
            return self._as_built(expr, {**names, **(short or {})})
        return self.symbolic(expr, variables)

    def _as_built(self, expr: Any, names: dict[sympy.Symbol, str]) -> str:
        """A float formula just as it stands: SymPy's printers would evaluate parts of it."""
        if expr.is_number:
            digits, _, exponent = _digits(expr).partition("e")
            return digits + (self.power_of_ten.replace("@", str(int(exponent))) if exponent else "")
        if expr in names:
            return names[expr]
        if expr.is_Add:
            first, *others = (self._as_built(term, names) for term in expr.args)
            return first + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in others)
        if type(expr) is sympy.exp:
            return self.exponential.replace("@", self._as_built(expr.exp, names))
        if expr.is_Pow:
            base = self._as_built(expr.base, names)
            base = base if expr.base in names else self.bracket.replace("@", base)
            return base + self.power.replace("@", str(expr.exp))
        if expr.args[-1].is_Pow and expr.args[-1].exp == -1:
            before, between, after = self.fraction.split("@")
            top, bottom = (self._as_built(e, names) for e in (expr.args[0], expr.args[-1].base))
            return before + top + between + bottom + after
        written = ((factor, self._as_built(factor, names)) for factor in expr.args)
        first, *others = (
            self.bracket.replace("@", w) if f.is_Add and f not in names else w for f, w in written
        )
        lead = {"1": "", "-1": "-"}.get(first, first + self.times)
        return lead + self.times.join(others)

    def box(self, variables: Sequence[Variable], box: tuple) -> str:
        parts = [self._extent(*pair) for pair in zip(variables, box, strict=False)]
        parts += [self._span(self.name(x), span, variables) for x, span in box[len(variables) :]]
        return self.conjunction.join(filter(None, parts))

    def _extent(self, variable: Variable, extent: Any) -> str:
        name = self.name(variable)
        if not isinstance(variable, Discrete):
            return self._span(name, extent)
        states = [self.state(variable.states[code]) for code in extent]
        if len(states) == 1:
            return f"{name} = {states[0]}"
        is_all = len(states) == len(variable.states)
        return "" if is_all else name + self.among.replace("@", ", ".join(states))

    def _span(self, name: str, span: Span, others: Sequence[Variable] = ()) -> str:
        low, high = (self.formula(written_number(cut), others) for cut in span[:2])
        if span.low == span.high:
            return f"{name} = {low}"
        below = "" if span.high == math.inf else f" {self.at_most if span.has_high else '<'} {high}"
        if span.low == -math.inf:
            return name + below if below else ""
        if not below:
            return f"{name} {self.at_least if span.has_low else '>'} {low}"
        return f"{low} {self.at_most if span.has_low else '<'} {name}{below}"

    def rows(self, pieces: Sequence[Piece], variables: Sequence[Variable]) -> list[tuple[str, str]]:
        """Each piece's formula and condition, which is empty if it always holds.

        Where formulas are long, a letter stands for the last variable's offset in its piece.
        """
        rows = [(self.formula(f, variables), self.box(variables, box)) for box, f in pieces]
        taken = set(map(self.name, variables))
        letter = next((letter for letter in "uvwz" if letter not in taken), None)
        if not (rows and letter and variables):
            return rows or [("0", "")]
        lettered, last = list(rows), variables[-1]
        for index, (piece, (_, condition)) in enumerate(zip(pieces, rows, strict=True)):
            if offsets := _offsets(piece, last):
                meaning = self._as_built(offsets[0], {last.symbol: self.name(last)})
                short = self.formula(piece.formula, variables, dict.fromkeys(offsets, letter))
                row = short, f"{condition}{self.aside}{letter} = {meaning}"
                lettered[index] = min(rows[index], row, key=_length)
        is_long = any(len(formula) > _LONGEST_PLAIN_FORMULA for formula, _ in rows)
        is_shorter = sum(map(_length, lettered)) < _CLEAR_GAIN * sum(map(_length, rows))
        return lettered if is_long or is_shorter else rows


def _length(row: tuple[str, str]) -> int:
    return len(row[0]) + len(row[1])


def _offsets(piece: Piece, variable: Variable) -> list[sympy.Expr]:
    """A variable less the lower end of its float piece, as a power has it and as an exponent."""
    span = piece.box[-1]
    if not isinstance(span, Span) or span.low == -math.inf or not piece.formula.has(sympy.Float):
        return []
    x, lows = variable.symbol, map(written_number, (span.low, numbers.convert(span.low, True)))
    return [sympy.Add(x, -low, evaluate=False) if low else x for low in lows]


def _digits(number: sympy.Expr) -> str:
    """A float in full. A rate, which is held as a rational, loses only its rounding noise."""
    value = float(number)
    if number.is_Float and value and not value % 1e6:  # a run of zeros is hard to count
        return np.format_float_scientific(value, trim="-")
    return repr(value if number.is_Float else float(f"{value:.15g}")).removesuffix(".0")


def _as_name(text: str) -> str:
    """A name in backquotes, if in a formula it would read as a number or as several things."""
    return text if text.isidentifier() else f"`{text}`"


class _NamingPrinter(StrPrinter):
    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return _as_name(symbol.name)


def _symbolic_text(formula: sympy.Expr, variables: Sequence[Variable]) -> str:
    return _NamingPrinter({"full_prec": False}).doprint(formula)


def _symbolic_latex(formula: sympy.Expr, variables: Sequence[Variable]) -> str:
    """SymPy's own spelling of names needs amssymb for some, and reads "probabs" as |prob|."""
    names = {symbol: latex_name(symbol.name) for symbol in formula.free_symbols}
    has_words = any(
        name.startswith(r"\text") for name in names.values()
    )  # which would run together
    return sympy.latex(formula, symbol_names=names, mul_symbol=r"\," if has_words else None)


TEXT = Notation(
    name=lambda variable: _as_name(str(variable.name)),
    state=repr,
    symbolic=_symbolic_text,
    times="*",
    bracket="(@)",
    power="**@",
    exponential="exp(@)",
    power_of_ten="e@",
    at_most="<=",
    at_least=">=",
    among=" in {@}",
    conjunction=" and ",
    fraction="(@)/(@)",
    aside=", with ",
)
LATEX = Notation(
    name=lambda variable: variable.latex(),
    state=latex_text,
    symbolic=_symbolic_latex,
    times=r"\,",
    bracket="(@)",
    power="^{@}",
    exponential="e^{@}",
    power_of_ten=r" \cdot 10^{@}",
    at_most=r"\leq",
    at_least=r"\geq",
    among=r" \in \{@\}",
    conjunction=r",\; ",
    fraction=r"\frac{@}{@}",
    aside=r",\; ",
)


def to_text(pieces: Sequence[Piece], variables: Sequence[Variable], more: str = "") -> str:
    """A line for each piece, and one that says what `more` there is."""
    rows = TEXT.rows(pieces, variables)
    if not rows[0][1]:
        return rows[0][0]
    width = max((len(f) for f, _ in rows if len(f) <= _WIDEST_ALIGNED_FORMULA), default=0)
    padding = sum(max(width - len(formula), 0) for formula, _ in [*rows, ("0", "")])
    if padding > max(_FREE_PADDING, _PADDING_SHARE * sum(map(_length, rows))):
        width = 0
    lines = [f"{formula:<{width}}  if {box}" for formula, box in rows]
    lines += [more and f"... and {more}", f"{'0':<{width}}  otherwise"]
    return "\n".join(filter(None, lines))


def to_latex(pieces: Sequence[Piece], variables: Sequence[Variable], more: str = "") -> str:
    """A `cases` environment with a row for each piece, and one that says what `more` there is."""
    note = [rf"\vdots & \text{{{more}}}"] if more else []
    return cases_as_latex(LATEX.rows(pieces, variables), *note, r"0 & \text{otherwise}")


def cases_as_latex(rows: Sequence[tuple[str, str]], *others: str) -> str:
    """Formulas with their conditions, and then any other rows; a lone formula may have none."""
    if not rows[0][1]:
        return rows[0][0]
    lines = [rf"{formula} & \text{{if }} {box}" for formula, box in rows]
    return cases([*lines, *others])


def short_text(pieces: Sequence[Piece], variables: Sequence[Variable]) -> str:
    """The first few pieces, for a `repr`."""
    return to_text(pieces[:_DISPLAYED_PIECES], variables, _remainder(pieces))


def notebook_latex(pieces: Sequence[Piece], variables: Sequence[Variable]) -> str:
    """The first few pieces, for `_repr_latex_`."""
    latex = to_latex(pieces[:_DISPLAYED_PIECES], variables, _remainder(pieces))
    return notebook_formula(latex)


def _remainder(pieces: Sequence[Piece]) -> str:
    more = len(pieces) - _DISPLAYED_PIECES
    return f"{more} more pieces" if more > 0 else ""
