"""Exact formulas as a person would write them: constants folded, and factored where shorter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cmp_to_key

import flint
import sympy

# Of a formula, in characters. Factoring a longer one is slow, and leaves it unreadable still.
_LONGEST_FACTORED = 1_000
_HIGHEST_FACTORED = 24  # power within a sum; past it, only common factors are taken out
_ORDER = cmp_to_key(sympy.Basic.compare)  # of the arguments of a sum or a product


def _folded(term: sympy.Expr) -> sympy.Expr:
    """A product with its exponentials joined: `exp(-2) * exp(2 - x)` is `exp(-x)`."""
    factors = sympy.Mul.make_args(term)
    exponentials, others = sympy.sift(
        factors, lambda f: isinstance(f, sympy.exp) or f is sympy.E, True
    )
    if len(exponentials) < 2:
        return term
    exponent = sympy.Add(*(factor.as_base_exp()[1] for factor in exponentials))
    return sympy.Mul(*others, sympy.exp(min(exponent, exponent.expand(), key=sympy.count_ops)))


def sum_of(terms: Sequence[tuple[sympy.Expr, Sequence[sympy.Expr]]], exact: bool) -> sympy.Expr:
    """The sum of coefficients times factors, no two terms having the same factors."""
    if not exact:  # SymPy would multiply out c*(x - a)
        products = (sympy.Mul(c, *own, evaluate=False) for c, own in terms)
        return sympy.Add(*products, evaluate=False)
    bases = (factor.base if factor.is_Pow else factor for _, own in terms for factor in own)
    if not (all(c.is_Rational for c, _ in terms) and all(base.is_Symbol for base in bases)):
        return sympy.Add(*(_folded(sympy.Mul(c, *own)) for c, own in terms))
    # SymPy would only sort such a polynomial, after long deductions about each coefficient.
    ordered = ([c] * (c is not sympy.S.One) + sorted(own, key=_ORDER) for c, own in terms)
    summands = sorted((sympy.Mul(*own, evaluate=False) for own in ordered), key=_ORDER)
    return sympy.Add(*summands, evaluate=False)


def _is_irreducible(formula: sympy.Expr) -> bool:
    """Whether it is a sum of powers of one symbol with no factors, which FLINT sees far sooner."""
    terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(formula)]
    powers = [(x, sympy.S.Zero) if x is sympy.S.One else x.as_base_exp() for _, x in terms]
    bases = {base for base, power in powers if power}
    if len(bases) != 1 or not bases.pop().is_Symbol:
        return False
    coefficients = [flint.fmpq(0)] * (_HIGHEST_FACTORED + 1)
    for (value, _), (_, power) in zip(terms, powers, strict=True):
        if not (value.is_Rational and power.is_Integer and 0 <= power.p <= _HIGHEST_FACTORED):
            return False
        coefficients[power] = flint.fmpq(value.p, value.q)
    return [count for _, count in flint.fmpq_poly(coefficients).factor()[1]] == [1]


def factored(formula: sympy.Expr, inside: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
    """The formula or its factors, whichever is shorter. Each factor is positive at `inside`."""
    if _is_irreducible(formula):
        return formula
    is_sum = formula.free_symbols and formula.has(sympy.Add)
    # Python refuses to write a very long integer, so those are ruled out first.
    is_long = any(max(abs(r.p), r.q) > 10**_LONGEST_FACTORED for r in formula.atoms(sympy.Rational))
    if not is_sum or is_long or (length := len(str(formula))) > _LONGEST_FACTORED:
        return formula
    # SymPy would take exp(-x / 400) for a power of exp(x), and factor polynomials of that degree.
    opaque = {e: sympy.Dummy() for e in sympy.ordered(formula.atoms(sympy.exp))}
    product = sympy.factor_terms(formula.xreplace(opaque))
    powers = (power.exp for part in product.atoms(sympy.Add) for power in part.atoms(sympy.Pow))
    if all(abs(power) <= _HIGHEST_FACTORED for power in powers if power.is_Number):
        product = sympy.factor(product)
    product = product.xreplace({dummy: e for e, dummy in opaque.items()})
    # A parameter is most often a probability.
    point = {symbol: inside.get(symbol, sympy.S.Half) for symbol in formula.free_symbols}
    factors = []
    for factor in sympy.Mul.make_args(product):
        base, power = factor.as_base_exp()
        is_reversed = base.is_Add and power.is_Integer and base.xreplace(point).is_negative
        factors += [sympy.S.NegativeOne**power, (-base) ** power] if is_reversed else [factor]
    product = sympy.Mul(*factors)
    return product if len(str(product)) < length else formula
