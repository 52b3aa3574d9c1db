"""Gaussian mixtures as SymPy expressions, as text and as LaTeX."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from symmotbf.algebra.numbers import to_sympy
from symmotbf.algebra.printing import LATEX, Notation
from symmotbf.algebra.variables import Continuous, Discrete
from symmotbf.errors import SymMoTBFError
from symmotbf.model.cpds.formulas import written, written_linear, written_normal
from symmotbf.model.mixtures.normals import Normals, chained

_ALL_DIGITS = 17


class Factor(NamedTuple):
    """A normal whose mean is linear in the coordinates before it."""

    intercept: float
    gains: np.ndarray
    deviation: float


class Term(NamedTuple):
    """A weight, times a factor for each coordinate, times the mass of `cut` within `limits`."""

    weight: float
    factors: list[Factor]
    cut: Factor | None
    limits: tuple[float, ...]
    digits: int  # that a mean needs, for the density to have the digits asked for


def terms_of(weights: np.ndarray, normals: Normals, digits: int | None) -> Iterator[Term]:
    count, (means, roots) = normals.means.shape[1], normals.extended()
    gains, _, left = chained(roots, count)
    intercepts = means - np.einsum("kij,kj->ki", gains, means[:, :count])
    deviations = np.linalg.norm(left, axis=2)
    for k, log_weight in enumerate(np.log(weights) - normals.log_masses()):
        factors = list(map(Factor, intercepts[k], gains[k], deviations[k]))
        needed = _ALL_DIGITS
        if digits is not None and deviations[k, :count].all():
            sizes = abs(means[k]) + np.linalg.norm(roots[k], axis=1)
            sharpness = (sizes + abs(gains[k]) @ sizes[:count])[:count] / deviations[k, :count]
            needed = min(digits + 1 + math.ceil(math.log10(sharpness.max())), needed)
        limits = () if normals.limits is None else tuple(normals.limits[k])
        cut = factors.pop() if limits else None
        is_cut = bool(np.isfinite(limits).any())
        with np.errstate(over="ignore"):
            weight = float(np.exp(log_weight) if is_cut else weights[k])
        yield Term(weight, factors, cut if is_cut else None, limits, needed)


def expression(term: Term, variables: Sequence[Continuous], digits: int | None) -> sympy.Expr:
    """One term in the variables' symbols. A coordinate with no variance gives a mass."""

    def number(value: float, digits: int = term.digits) -> sympy.Expr:
        return to_sympy(float(f"{value:.{digits}g}"))

    def mean(factor: Factor) -> Any:
        pairs = zip(factor.gains, variables, strict=True)
        return number(factor.intercept) + sum(number(g) * v.symbol for g, v in pairs if g)

    few = _ALL_DIGITS if digits is None else digits + 1
    scale, exponent, conditions, mass = term.weight, sympy.S.Zero, [], sympy.S.One
    for variable, factor in zip(variables, term.factors, strict=True):
        if factor.deviation:
            scale /= math.sqrt(2 * math.pi) * factor.deviation
            rate = number(0.5 / factor.deviation**2, few)
            exponent -= rate * (variable.symbol - mean(factor)) ** 2
        else:
            conditions.append(sympy.Eq(variable.symbol, mean(factor)))
    if term.cut is not None:
        low, high = (number(end) - mean(term.cut) for end in term.limits)
        if term.cut.deviation:
            low, high = (
                (-high, -low) if sum(term.limits) < 0 else (low, high)
            )  # keeps tails' digits
            unit = number(math.sqrt(2) * term.cut.deviation)
            mass = (sympy.erfc(low / unit) - sympy.erfc(high / unit)) / 2
        else:
            conditions += [gap >= 0 for gap in (-low, high) if not gap.has(sympy.oo)]
    density = number(scale, few) * mass * sympy.exp(exponent)
    return sympy.Piecewise((density, sympy.And(*conditions)), (0, True)) if conditions else density


def formula(term: Term, variables: Sequence[Continuous], notation: Notation, digits: int) -> str:
    """One term as a product of named normal densities."""
    names = list(map(notation.name, variables))

    def normal(factor: Factor, of: str | None = None) -> str:
        mean = written_linear(factor.intercept, factor.gains, names, notation, term.digits)
        return written_normal(
            mean, written(factor.deviation**2, notation, digits + 1), notation, of
        )

    weight = written(term.weight, notation, digits + 1)
    parts = [weight] * (weight != "1") + list(map(normal, term.factors, names))
    if term.cut is not None:
        low, high = (
            [written(end, notation, term.digits)] if math.isfinite(end) else []
            for end in term.limits
        )
        event = f" {notation.at_most} ".join([*low, normal(term.cut), *high])
        parts.append(rf"P\left({event}\right)" if notation is LATEX else f"P({event})")
    return notation.times.join(parts)


def condition(variables: Sequence[Discrete], codes: Sequence[int]) -> sympy.Basic:
    return sympy.And(*(v.equals(v.states[code]) for v, code in zip(variables, codes, strict=True)))


def tail(weights: np.ndarray, normals: Normals, x: sympy.Expr, upper: bool) -> sympy.Expr:
    """A single coordinate's probability up to, or above, a symbolic value."""
    if normals.limits is not None:
        raise SymMoTBFError("under interval evidence, cdf() and sf() take numbers, not symbols")
    parts = []
    for term in terms_of(weights, normals, None):
        mean, _, deviation = term.factors[0]
        if deviation:
            share = sympy.erfc((x - mean if upper else mean - x) / (math.sqrt(2) * deviation)) / 2
        else:
            share = sympy.Piecewise((1, x < mean if upper else x >= mean), (0, True))
        parts.append(term.weight * share)
    return sympy.Add(*parts)
