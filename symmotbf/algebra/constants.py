"""Exact constants: sparse sums of rationals times powers of opaque atoms.

An atom is `E`, a parameter, `exp(parameter)`, any other SymPy constant, or a whole sum that stands
as an unexpanded denominator. SymPy's own domains expand and cancel after each operation, and hang
on constants such as `exp(1/10**30)`. Whatever reduces to a rational is returned as an `mpq`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import gmpy2
import sympy
from gmpy2 import mpfr, mpq

from symmotbf.errors import SymMoTBFError, TooLargeError

# Past these, in one constant and in one product, exact arithmetic is refused as too slow.
MAX_TERMS = 20_000
_MAX_TERM_PAIRS = 2_000_000
_MAX_BITS = 1 << 13  # The precision at which terms that still cancel are taken to be zero.
_MAX_FLOAT_EXPONENT = 33_300  # in bits: about 10**10000, whose exact digits are still affordable
_MAX_TERMS_TO_SIMPLIFY = 64  # Cancelling a longer ratio is slow, and only shortens what is shown.

Exact: TypeAlias = Any  # an mpq or a Constant
_Atom: TypeAlias = Any  # a SymPy expression, or a Constant that is a sum
Monomial: TypeAlias = frozenset[tuple[_Atom, mpq]]  # pairs of an atom and its rational power
_ONE: Monomial = frozenset()
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Constant:
    """An exact number that is not rational, or that depends on parameters."""

    def __init__(self, terms: dict[Monomial, mpq]) -> None:
        self.terms = terms

    def __reduce__(self) -> tuple[type, tuple]:
        return Constant, (self.terms,)  # a cached hash would be stale in another process

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.terms == other.terms

    def __repr__(self) -> str:
        return str(to_sympy(self))

    @cached_property
    def atoms(self) -> frozenset:
        return frozenset(atom for monomial in self.terms for atom, _ in monomial)

    @cached_property
    def free_symbols(self) -> frozenset[sympy.Symbol]:
        return frozenset(symbol for atom in self.atoms for symbol in atom.free_symbols)

    def __add__(self, other: Exact) -> Exact:
        if not other:
            return self
        terms = dict(self.terms)
        for monomial, value in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0) + value
        return _collected(terms)

    def __mul__(self, other: Exact) -> Exact:
        if not isinstance(other, Constant):
            return _collected({monomial: value * other for monomial, value in self.terms.items()})
        if len(self.terms) * len(other.terms) > _MAX_TERM_PAIRS:
            raise _too_long()
        terms: dict[Monomial, mpq] = defaultdict(int)
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                terms[_times(left, right)] += a * b
        return _collected(terms)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Exact:
        return self * -1

    def __sub__(self, other: Exact) -> Exact:
        return self + -other

    def __rsub__(self, other: Exact) -> Exact:
        return -self + other

    def __truediv__(self, other: Exact) -> Exact:
        return self * (other._inverse if isinstance(other, Constant) else 1 / mpq(other))

    def __rtruediv__(self, other: Exact) -> Exact:
        return self._inverse * other

    def __pow__(self, power: int) -> Exact:
        if len(self.terms) == 1:
            ((monomial, value),) = self.terms.items()
            return _collected({_raised(monomial, power): value**power})
        base = self if power >= 0 else self._inverse
        return math.prod([base] * abs(power), start=mpq(1))

    def __float__(self) -> float:
        return float(to_wide(self))

    @cached_property
    def _inverse(self) -> Exact:
        """One over the sum, with common factors taken out so that multiples share one atom."""
        if len(self.terms) == 1:
            return self**-1
        powers = [dict(monomial) for monomial in self.terms]
        common = {
            atom: (max if _is_exponential(atom) else min)(p.get(atom, 0) for p in powers)
            for atom in self.atoms
        }
        factor = Constant({_raised(frozenset(common.items()), -1): 1 / _leading(self)[1]})
        return factor * _atom(self * factor, -1)


def _too_long() -> TooLargeError:
    return TooLargeError(
        f"an exact constant would have more than {MAX_TERMS:,} terms; "
        "write one of the numbers as a float to compute in floating point"
    )


def _terms(value: Exact) -> dict[Monomial, mpq]:
    return value.terms if isinstance(value, Constant) else {_ONE: mpq(value)}


def _collected(terms: Mapping[Monomial, mpq]) -> Exact:
    kept = {monomial: value for monomial, value in terms.items() if value}
    if len(kept) > MAX_TERMS:
        raise _too_long()
    return kept.get(_ONE, mpq(0)) if len(kept) == (_ONE in kept) else Constant(kept)


def _atom(atom: _Atom, power: mpq | int = 1) -> Exact:
    return Constant({frozenset([(atom, mpq(power))]): mpq(1)}) if power else mpq(1)


@lru_cache(maxsize=1 << 14)
def _times(left: Monomial, right: Monomial) -> Monomial:
    powers = dict(left)
    for atom, power in right:
        powers[atom] = powers.get(atom, 0) + power
    return frozenset(pair for pair in powers.items() if pair[1])


def _raised(monomial: Monomial, exponent: int) -> Monomial:
    return frozenset((atom, power * exponent) for atom, power in monomial if power * exponent)


def _is_exponential(atom: _Atom) -> bool:
    return atom is sympy.E or type(atom) is sympy.exp


@lru_cache(maxsize=1024)
def _rank(atom: _Atom) -> tuple:
    if isinstance(atom, Constant):
        return "", len(atom.terms), sum(atom.terms.values())
    return str(atom), 0, 0


def _leading(value: Exact) -> tuple[Monomial, mpq]:
    """The greatest term in an order that multiplication preserves."""
    atoms = sorted(value.atoms, key=_rank) if isinstance(value, Constant) else []
    return max(_terms(value).items(), key=lambda term: [dict(term[0]).get(a, 0) for a in atoms])


def exp(value: Exact) -> Exact:
    """The exponential of an exact number."""
    factors = (_atom(sympy.exp(_monomial_to_sympy(m)), c) for m, c in _terms(value).items() if c)
    return math.prod(factors, start=mpq(1))


def length(value: Exact) -> int:
    """About how many characters a number takes to write."""

    def term(monomial: Monomial, coefficient: mpq) -> int:
        atoms = ((length(a) if isinstance(a, Constant) else 5) + len(str(p)) for a, p in monomial)
        return len(str(coefficient)) + sum(atoms)

    return sum(term(*pair) for pair in _terms(value).items())


def decimal(value: float) -> mpq:
    """The rational that a float was typed as: 0.1 is 1/10."""
    return mpq(repr(float(value)))


def from_sympy(expr: sympy.Expr) -> Exact:
    """Read a SymPy constant, taking its floats as decimals."""
    if expr.is_Rational:
        return mpq(expr.p, expr.q)
    if expr.is_Float:
        if 1e-300 < abs(float(expr)) < 1e300:
            return decimal(float(expr))
        if abs(expr.num.exp) > _MAX_FLOAT_EXPONENT:
            raise TooLargeError(
                "a float is beyond the limit of 10 to the power of 10,000 either way"
            )
        return from_sympy(sympy.Rational(expr))
    if expr.is_Add:
        return sum(map(from_sympy, expr.args))
    if expr.is_Mul:
        return math.prod(map(from_sympy, expr.args))
    if type(expr) is sympy.exp:
        return exp(from_sympy(expr.exp))
    if expr.is_Pow and expr.exp.is_Integer:
        return from_sympy(expr.base) ** int(expr.exp)
    if not isinstance(expr, sympy.Expr) or not (expr.free_symbols or expr.evalf().is_Float):
        raise SymMoTBFError(f"{expr} is not a finite real number")
    return _atom(expr)


def substitute(value: Exact, values: Mapping[sympy.Symbol, sympy.Expr]) -> Exact:
    """Fill in parameters; a denominator that vanishes raises `ZeroDivisionError`."""
    if not isinstance(value, Constant) or value.free_symbols.isdisjoint(values):
        return value

    def filled(atom: _Atom, power: mpq) -> Exact:
        if atom.free_symbols.isdisjoint(values):
            return _atom(atom, power)
        if isinstance(atom, Constant):
            return substitute(atom, values) ** int(power)
        expr = _power_to_sympy(atom, power).xreplace(values)
        if expr.has(sympy.zoo, sympy.nan):
            raise ZeroDivisionError
        return from_sympy(expr)

    return sum(c * math.prod(filled(*pair) for pair in m) for m, c in value.terms.items())


def to_sympy(value: Exact) -> sympy.Expr:
    """The SymPy form, with denominators cancelled where that is cheap."""
    value = cancelled(value)
    if not isinstance(value, Constant):
        return sympy.Rational(int(value.numerator), int(value.denominator))
    fractions = defaultdict(list)
    for monomial, coefficient in value.terms.items():
        sums = frozenset(pair for pair in monomial if isinstance(pair[0], Constant))
        fractions[sums].append(to_sympy(coefficient) * _monomial_to_sympy(monomial - sums))
    expr = sympy.Add(*(sympy.Add(*top) * _monomial_to_sympy(m) for m, top in fractions.items()))
    is_short_ratio = any(fractions) and len(value.terms) <= _MAX_TERMS_TO_SIMPLIFY
    if is_short_ratio and value.free_symbols and not expr.has(sympy.exp, sympy.E):
        return sympy.factor(expr)
    return expr


def _monomial_to_sympy(monomial: Monomial) -> sympy.Expr:
    return sympy.Mul(*(_power_to_sympy(atom, power) for atom, power in monomial))


@lru_cache(maxsize=1024)
def _power_to_sympy(atom: _Atom, power: mpq) -> sympy.Expr:
    if _is_exponential(atom):
        return sympy.exp(atom.as_base_exp()[1] * to_sympy(power) if atom.args else to_sympy(power))
    return (to_sympy(atom) if isinstance(atom, Constant) else atom) ** to_sympy(power)


def cancelled(value: Exact) -> Exact:
    """The same number without the denominators that divide their numerators."""
    if not isinstance(value, Constant):
        return value
    for denominator in [atom for atom in value.atoms if isinstance(atom, Constant)]:
        by_power: dict[mpq, dict[Monomial, mpq]] = defaultdict(dict)
        for monomial, coefficient in _terms(value).items():
            power = dict(monomial).get(denominator, 0)
            by_power[power][monomial - {(denominator, power)}] = coefficient
        value = mpq(0)
        for power, terms in by_power.items():
            top = _collected(terms)
            while power < 0 and (quotient := _quotient(top, denominator)) is not None:
                top, power = quotient, power + 1
            value += top * (denominator ** int(power) if power > 0 else _atom(denominator, power))
    return value


def _quotient(top: Exact, bottom: Constant) -> Exact | None:
    """Long division, given up when the quotient would be longer than the dividend."""
    spare = len(_terms(top)) - len(bottom.terms)
    if spare < 0:
        return None
    quotient, unit = mpq(0), 1 / _collected(dict([_leading(bottom)]))
    for _ in range(min(spare + 1, _MAX_TERMS_TO_SIMPLIFY)):
        step = _collected(dict([_leading(top)])) * unit
        quotient, top = quotient + step, top - step * bottom
        if not top:
            return quotient
    return None


def in_own_context(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A function whose `mpfr` arithmetic is gmpy2's default, whatever its caller has set."""

    @wraps(function)
    def shielded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with gmpy2.context():
            return function(*args, **kwargs)

    return shielded


@in_own_context
def log(value: Exact | mpfr | float) -> float:
    """The logarithm of a positive number, which may be beyond the range of floats."""
    return float(gmpy2.log(to_wide(value)))


@in_own_context
def to_wide(value: Exact) -> mpfr:
    """The value as an `mpfr`, whose exponent does not overflow, right however its terms cancel."""
    if not isinstance(value, Constant):
        return mpfr(value, 53)
    if value.free_symbols:
        names = ", ".join(sorted(map(str, value.free_symbols)))
        raise SymMoTBFError(f"a number is needed, but this depends on {names}: use subs() first")
    return mpfr(_evaluated(value, 64), 53)


@lru_cache(maxsize=256)
def _evaluated(value: Constant, bits: int) -> mpfr:
    """The value to a relative accuracy of `bits`; zero if all that can be computed cancels."""
    working = 2 * bits
    while working <= max(_MAX_BITS, 4 * bits):
        with gmpy2.context(precision=working):
            terms = [
                math.prod((_power(*pair, working) for pair in monomial), start=mpfr(coefficient))
                for monomial, coefficient in value.terms.items()
            ]
            total = gmpy2.fsum(terms)
            if abs(total) >= gmpy2.mul_2exp(max(map(abs, terms)), bits + 16 - working):
                return total
        working *= 2
    return mpfr(0)


def _power(atom: _Atom, power: mpq, bits: int) -> mpfr:
    if atom is sympy.E:
        return gmpy2.exp(power)
    if isinstance(atom, Constant):
        return _evaluated(atom, bits) ** power
    return mpfr(str(atom.evalf(bits // 3 + 5))) ** power
