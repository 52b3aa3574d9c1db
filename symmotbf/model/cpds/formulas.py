"""Linear functions and normal densities of floats, as text or as LaTeX."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from symmotbf.algebra import numbers
from symmotbf.algebra.printing import LATEX, Notation


def written(value: float, notation: Notation, digits: int) -> str:
    """A number to so many significant digits."""
    return notation.formula(numbers.to_sympy(float(f"{value + 0.0:.{digits}g}")), ())


def written_linear(
    intercept: float,
    weights: Iterable[float],
    names: Sequence[str],
    notation: Notation,
    digits: int,
) -> str:
    """`intercept + weights · names`, without its zeros."""
    terms = [written(intercept, notation, digits)] if intercept else []
    for weight, name in zip(weights, names, strict=True):
        if weight:
            factor = written(weight, notation, digits)
            terms.append({"1": "", "-1": "-"}.get(factor, factor + notation.times) + name)
    first, *others = terms or ["0"]
    return first + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in others)


def written_normal(mean: str, variance: str, notation: Notation, of: str | None = None) -> str:
    """A normal distribution, or its density at the variable named `of`."""
    if notation is LATEX:
        at = "" if of is None else rf"{of} \mid "
        return rf"\mathcal{{N}}\left({at}{mean},\; {variance}\right)"
    return f"Normal({'' if of is None else of + ', '}mean={mean}, variance={variance})"


def cases_as_text(cases: Sequence[tuple[str, str]]) -> str:
    """A line for each formula and its condition."""
    return "\n".join(f"{formula}  if {box}" if box else formula for formula, box in cases)
