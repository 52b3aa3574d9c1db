"""What is done to many cells or many values at once, against doing it to one at a time."""

import math
from itertools import pairwise

import numpy as np
import pytest
import sympy
from scipy.integrate import quad

import symmotbf as sm
from symmotbf.algebra import numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form

KINDS = [
    (),
    ((0.0, 0),),
    ((0.0, 2),),
    ((0.0, 2),),
    ((0.0, 5),),
    ((-1.5, 1),),
    ((-2.0, 0), (0.0, 1)),
]


def random_form(seed, kinds=KINDS):
    """Cells of a few widths and kinds, two tails, an atom and a point that is none."""
    rng = np.random.default_rng(seed)
    cuts = (-math.inf, *(rng.choice([0.25, 0.5, 0.3], 15).cumsum() - 2).tolist(), math.inf)
    terms = ((1.0, 1),), *(kinds[k] for k in rng.integers(len(kinds), size=14)), ((-1.5, 1),)
    basis = Basis(cuts, terms, (0.125, 0.625))
    return Form([sm.Continuous("x", atoms=[0.125])], {"x": basis}, rng.random(basis.size))


def at(form, x):
    return float(form.restricted("x", x).coefficients)


@pytest.mark.parametrize("seed", range(4))
def test_calculus_agrees_with_quadrature_and_differences(seed):
    form = random_form(seed)
    cuts = form.bases["x"].cuts
    below, above, slope = (
        form.antiderivative("x"),
        form.antiderivative("x", from_right=True),
        form.derivative("x"),
    )
    for x in np.random.default_rng(seed).uniform(-3, 5, 6).tolist():
        ends = [cut for cut in cuts if cut < x] + [x]
        mass = sum(quad(lambda u: at(form, u), a, b)[0] for a, b in pairwise(ends))
        mass += at(form, 0.125) * (x >= 0.125)
        assert at(below, x) == pytest.approx(mass, rel=1e-9)
        assert at(above, x) == pytest.approx(form.total() - mass, rel=1e-7)
        difference = (at(form, x + 1e-6) - at(form, x - 1e-6)) / 2e-6
        assert at(slope, x) == pytest.approx(difference, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_an_integral_between_limits_is_that_of_the_product_with_a_window(seed):
    form = random_form(seed)
    limits = [-math.inf, -30.0, form.bases["x"].cuts[3], 0.125, 0.13, 0.625, 2.2, 40.0, math.inf]
    for i, low in enumerate(limits):
        for high in limits[i:]:
            window = Form.indicator(form.variables[0], low, high)
            integral = form.integrated("x", low, high).total()
            assert integral == pytest.approx((form * window).total(), rel=1e-13, abs=0)


def test_an_exact_integral_diverges_only_where_it_reaches_a_growing_tail():
    x = sm.Continuous("x")
    formula = sympy.Piecewise((sympy.exp(x.symbol), x.symbol < 0), (x.symbol**2, True))
    form = sm.Potential(formula, [x]).form
    integral = form.integrated("x", -math.inf, numbers.convert(1, True)).total()
    assert numbers.to_sympy(integral) == sympy.Rational(4, 3)
    with pytest.raises(sm.SymMoTBFError, match="diverges"):
        form.integrated("x", numbers.convert(1, True), math.inf)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_values_keep_their_relative_accuracy_beside_zeros_and_in_tails(is_sorted):
    form, rng = random_form(1, KINDS[:5]), np.random.default_rng(0)
    basis = form.bases["x"]
    form.coefficients[basis.offsets[:-3]] = form.coefficients[basis.offsets[1:-2] - 1] = 0
    near = np.add.outer(basis.cuts[1:-1], [-1e-13, 0, 1e-13]).ravel()
    special = np.concatenate([near, basis.points, [-200, 200, -math.inf, math.inf]])
    x = np.concatenate([special, rng.uniform(-3, 5, 9_000), rng.uniform(0.124, 0.126, 40_000)])
    order = x.argsort() if is_sorted else rng.permutation(len(x))
    values = np.empty(len(x))
    values[order] = sm.Potential.of(form)({"x": x[order]})
    checked = [*range(len(special)), *rng.integers(len(x), size=300)]
    expected = [at(form, value) for value in x[checked].tolist()]
    np.testing.assert_allclose(values[checked], expected, rtol=1e-13, atol=0)
    assert np.isnan(sm.Potential.of(form)({"x": np.append(x, np.nan)})[-1])


def test_symbols_with_assumptions_are_matched_by_name_wherever_they_stand():
    variables = [sm.Continuous("x", 0), sm.Discrete("k", [0, 1, 2]), sm.Discrete("j", [0, 1])]

    def formula(x, k, j):
        return sympy.exp(-x) * sympy.Piecewise(
            (sympy.factorial(k) * x, (2 * x < 3) & (k > j)),
            ((x - 5000.5) ** 2, sympy.Eq(k, 1)),
            (j, True),
        )

    own = sm.Potential(formula(*(v.symbol for v in variables)), variables)
    other = sm.Potential(formula(*sympy.symbols("x k j", real=True)), variables)
    assert other == own
    assert other.form.bases == own.form.bases


def test_a_grid_through_many_cells_gives_each_cut_to_the_cell_on_its_right():
    form = random_form(2, KINDS[:5])
    cuts = form.bases["x"].cuts[1:-1]
    grid = np.sort(np.concatenate([cuts, cuts, np.linspace(cuts[0], cuts[-1], 700)]))
    expected = [at(form, x) for x in grid.tolist()]
    assert sm.Potential.of(form)({"x": grid}) == pytest.approx(expected, rel=1e-12, abs=0)
