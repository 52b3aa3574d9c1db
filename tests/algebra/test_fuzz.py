"""Whatever SymPy expression is given, it is read rightly or refused with one of our errors."""

import contextlib
import operator

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import symmotbf as sm

VARIABLES = [
    sm.Continuous("x", -1, 2),
    sm.Continuous("t", 0),
    sm.Discrete("n", [0, 1, 3]),
    sm.Discrete("k", ["a", "b"]),
]
x, t, n, k = (variable.symbol for variable in VARIABLES)
p = sympy.Symbol("p")
POINT = {x: sympy.Rational(3, 8), t: sympy.Rational(5, 4), n: 3, p: sympy.Rational(7, 10)}

ordinary = st.sampled_from([x, x, t, t, n, p, 0, 1, 2, -1, 0.5, sympy.Rational(1, 3), sympy.pi])
odd = st.sampled_from([k, 1e-300, sympy.oo, sympy.nan, sympy.zoo, sympy.I, sympy.Dummy("x")])
UNARY = [
    sympy.exp,
    sympy.exp,
    abs,
    operator.neg,
    sympy.sqrt,
    sympy.log,
    sympy.sin,
    sympy.cosh,
    sympy.Heaviside,
    sympy.floor,
    sympy.Function("f"),
    sympy.DiracDelta,
]
BINARY = [operator.add, operator.add, operator.mul, operator.mul, operator.truediv, sympy.Max]
RELATIONS = [sympy.Lt, sympy.Ge, sympy.Eq, sympy.Ne]


def built(function, *arguments):
    """SymPy itself refuses some combinations."""
    with contextlib.suppress(Exception):
        return function(*arguments)
    return arguments[0]


def branch(value, relation, left, right, otherwise):
    return sympy.Piecewise((value, relation(left, right)), (otherwise, True))


def extended(exprs):
    return st.one_of(
        st.builds(built, st.sampled_from(UNARY), exprs),
        st.builds(built, st.sampled_from(BINARY), exprs, exprs),
        st.builds(built, st.just(operator.pow), exprs, st.sampled_from([2, 3, -1, n, x, p])),
        st.builds(built, st.just(branch), exprs, st.sampled_from(RELATIONS), exprs, exprs, exprs),
    )


leaves = st.one_of(ordinary, ordinary, ordinary, odd).map(sympy.S)


@settings(max_examples=300)
@given(st.recursive(leaves, extended, max_leaves=7))
def test_an_expression_is_read_or_refused(expr):
    try:
        potential = sm.Potential(expr, VARIABLES)
        point = potential.restrict({"x": POINT[x], "t": POINT[t], "n": 3, "k": "a"})
        value = float(point.subs({p: POINT[p]}) if p in point.parameters else point)
    except sm.SymMoTBFError:
        return
    if not expr.has(sympy.Dummy, k) and abs(value) < 1e100 and expr.subs(POINT).is_finite:
        assert value == approx(float(expr.subs(POINT)), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("expr", [10**400 * x * 1.0, sympy.exp(1e9) * x, sympy.exp(1e3 * x)])
def test_numbers_beyond_floats_are_refused(expr):
    with pytest.raises(sm.SymMoTBFError, match=r"too large|beyond"):
        sm.Potential(expr, VARIABLES)
