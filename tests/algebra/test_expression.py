import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import sympy
from pytest import approx
from scipy import stats
from sympy import integrate, oo

import symmotbf as sm

T = sm.Continuous("t")
t, s = T.symbol, sympy.Symbol("s")
STATES = [True, "0.48", "E", "N", "very wet", 'a"b', "lambda", 3, pd.Interval(0, 1.5)]


@pytest.mark.parametrize(
    "source", [stats.norm(37, 0.5), stats.norm(1990, 3), stats.gamma(2.5, -1e6, 40)]
)
def test_calculus_is_right_wherever_the_origin_lies(source):
    density = sm.approximate(source, T)
    expr, (low, high) = density.expr, source.ppf([0.2, 0.9])
    assert isinstance(expr, sympy.Piecewise)
    for value in (
        integrate(expr, (t, low, high)),
        -expr.integrate((t, high, low)),
        sympy.Integral(expr, (t, low, high)).evalf(),
        integrate(expr, (t, low, s)).subs(s, high),
        integrate(expr).subs(t, high) - 0.2,
        integrate(expr, (t, -oo, s)).subs(s, high) - 0.2,
        integrate(density.rounded(7), (t, low, high)),
        integrate(density.pdf(s), (s, low, high)),
    ):
        assert float(value) == approx(0.7, abs=2e-6)
    mean = integrate(t * expr, (t, -oo, oo))
    assert float(mean) == approx(density.mean(), rel=1e-11)
    assert float(integrate((t - mean) ** 2 * expr, (t, -oo, oo))) == approx(density.variance())
    outside = integrate(expr / (1 + (t - low) ** 2), (t, low, high))
    expected = source.expect(lambda x: 1 / (1 + (x - low) ** 2), lb=low, ub=high)
    assert float(outside) == approx(expected, rel=1e-4)
    assert float(expr.diff(t).subs(t, high)) == approx(density.diff("t")({"t": high}))


def test_sums_and_products_of_expressions_stay_safe_and_small():
    densities = [sm.approximate(stats.norm(1990 + k, 3), T) for k in range(9)]
    mixture = sum(density.expr for density in densities) / 9
    assert float(integrate(t * mixture, (t, -oo, oo))) == approx(1994, rel=1e-9)
    first, second = (density.expr for density in densities[:2])
    overlap = stats.norm(0, 18**0.5).pdf(1)
    assert float(integrate(first * second, (t, -oo, oo))) == approx(overlap, rel=1e-5)
    assert sympy.lambdify(t, first - second)(1990.5) == approx(0, abs=1e-6)
    assert first - first == 0


def test_an_undefined_integrand_is_refused_with_its_place():
    expr = sm.approximate(stats.lognorm(1), T).expr
    entropy = -expr * sympy.log(expr)
    assert float(integrate(entropy, (t, 0, oo))) == approx(stats.lognorm(1).entropy(), abs=1e-4)
    with pytest.raises(sm.SymMoTBFError, match="from -inf to 0"):
        integrate(entropy, (t, -oo, oo))


def test_lambdify_takes_whole_numbers():
    density = sm.approximate(stats.lognorm(1, scale=1e4), sm.Continuous("t", 0))
    x = np.array([900, 9_000, 90_000])
    assert sympy.lambdify(t, density.expr)(x) == approx(density.pdf(x), rel=1e-9, abs=0)


def test_exact_integrals_stay_exact_over_several_variables():
    x, y = sm.Continuous("x", 0, 1), sm.Continuous("y", 0)
    rate = sympy.Symbol("rate", positive=True)
    expr = sm.Potential(2 * x.symbol * sympy.exp(-rate * y.symbol), [x, y]).expr
    assert integrate(expr, (x.symbol, 0, sympy.S.Half), (y.symbol, -oo, oo)) == 1 / (4 * rate)
    triangle = integrate(expr.subs(rate, 1), (y.symbol, 0, x.symbol), (x.symbol, 0, 1))
    assert triangle == 4 / sympy.E - 1
    assert expr == sympy.Piecewise(*expr.args)
    ramp = sm.Potential(2 * x.symbol, [x]).expr
    assert integrate(sympy.sqrt(x.symbol) * ramp, (x.symbol, 0, 2)) == sympy.Rational(4, 5)
    assert integrate(ramp * sympy.log(ramp), (x.symbol, 0, 1)) == sympy.log(2) - sympy.S.Half


def test_a_posterior_with_open_evidence_integrates_to_one():
    x, y = sm.Continuous("x", 1990, 1992), sm.Continuous("y", 37, 38)
    slope = sympy.Piecewise((x.symbol - 1990.5, x.symbol < 1991), (0.3, True))
    given = sm.ExpressionCPD(y, 1 + slope * (2 * y.symbol - 75), [x])
    expr = sm.BayesianNetwork([sm.ExpressionCPD(x, 0.5), given]).query("x", {"y": s}).expr
    assert float(integrate(expr, (x.symbol, -oo, oo)).subs(s, 37.9)) == approx(1)


def test_a_state_of_a_variable_that_has_dropped_out_is_not_parsed():
    kind, expr = by_state(["dry", "very wet"])
    assert float(expr.subs(kind, "very wet").subs(kind, "very wet").subs(t, 1990.5)) == 0.75


def by_state(states):
    kind = sm.Discrete("kind", states)
    is_inside = (t >= 1990) & (t < 1991)
    cases = [(3.0 * k * (t - 1990) ** 2, kind.equals(v) & is_inside) for k, v in enumerate(states)]
    return kind.symbol, sm.Potential(sympy.Piecewise(*cases, (0, True)), [kind, T]).expr


@pytest.mark.parametrize("states", [STATES, STATES[::-1], [False, True], [0.1, 0.48, 2]])
def test_any_state_can_be_substituted(states):
    kind, expr = by_state(states)
    masses, function = integrate(expr, (t, -oo, oo)), sympy.lambdify([kind, t], expr)
    for k, state in enumerate(states):
        assert float(masses.subs(kind, state)) == approx(k)
        assert float(expr.subs({"kind": state, t: 1990.5})) == approx(0.75 * k)
        assert float((2 * expr + 1).subs([(t, 1990.5), (kind, state)])) == approx(1.5 * k + 1)
        value = str(state) if isinstance(state, pd.Interval) else state
        assert function(value, np.array([1990.5, 0])) == approx([0.75 * k, 0])


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_c_code_compiles_to_the_same_values(tmp_path):
    normal, p = sm.approximate(stats.norm(1990, 3), T), sm.Continuous("t", 0, 1)
    beta = sm.Potential(t**40 * (1 - t) ** 40, [p]).normalize()
    _, labelled = by_state(["E", 'a"b', "very wet"])
    cases = [(normal.expr, 1993.5), (beta.expr, 0.45), (labelled, 1990.5)]
    body = "".join(f't = {x}; printf("%.17g ", {sympy.ccode(expr)});\n' for expr, x in cases)
    headers = "".join(f"#include <{name}.h>\n" for name in ("math", "stdio", "string"))
    main = f'int main() {{ double t; char kind[] = "very wet";\n{body} }}'
    (tmp_path / "a.c").write_text(headers + main)
    subprocess.run(["cc", "-Werror", "a.c", "-o", "a", "-lm"], cwd=tmp_path, check=True)
    values = subprocess.run([tmp_path / "a"], capture_output=True, check=True).stdout.split()
    assert list(map(float, values)) == approx([normal.pdf(1993.5), beta({"t": 0.45}), 1.5])


def test_a_cpd_written_with_an_expr_is_saved(tmp_path):
    bn = sm.BayesianNetwork([sm.ExpressionCPD(T, sm.approximate(stats.norm(37, 0.5), T).expr)])
    bn.save(tmp_path / "a.json")
    assert sm.load(tmp_path / "a.json").query("t") == bn.query("t")


@pytest.mark.parametrize("seed", range(5))
def test_a_polynomial_is_written_as_sympy_would_build_it(seed):
    rng, variables = np.random.default_rng(seed), [sm.Continuous(name) for name in "zab"]
    factors = rng.choice([1, -1, 7, sympy.S.Half, sympy.Rational(-2, 3)], 12)
    monomials = (
        sympy.prod(v.symbol ** int(k) for v, k in zip(variables, powers, strict=True))
        for powers in [(0, 0, 0), *rng.integers(3, size=(11, 3))]
    )
    polynomial = sum(c * monomial for c, monomial in zip(factors, monomials, strict=True))
    assert sm.Potential(polynomial, variables).expr == polynomial
