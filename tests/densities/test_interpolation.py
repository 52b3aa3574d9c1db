import numpy as np
import pytest
from scipy.integrate import trapezoid

from symmotbf.approximation.interpolation import interpolate
from symmotbf.errors import SymMoTBFError, TooLargeError


def relative_error(function, basis, coefficients):
    """∫|f − p| / ∫f by the midpoint rule within each cell."""
    cuts = np.array(basis.cuts)
    x = cuts[:-1, None] + np.diff(cuts)[:, None] * (np.arange(1500) + 0.5) / 1500
    index, values = basis.values(x.ravel())
    fitted = (coefficients[index] * values).sum(axis=0).reshape(x.shape)
    widths = np.diff(cuts)
    return widths @ np.abs(function(x) - fitted).mean(axis=1) / (widths @ function(x).mean(axis=1))


FUNCTIONS = {
    "narrow peak": (lambda x: 1e-200 * np.exp(-(((x - 0.3) / 0.004) ** 2)), [0, 1]),
    "double zeros": (lambda x: np.sin(3 * x) ** 2, [-2, 0.5, 3]),
    "jump between cuts": (lambda x: np.where(x < 0.50001, 1.0, 3.0 + x), [0, 1]),
    "kink and zero stretch": (lambda x: np.maximum(x - np.pi / 10, 0), [0, 1]),
    "root": (np.sqrt, [0, 1e-9]),
    "far offset": (lambda x: np.exp(-((x - 1e9) ** 2)), [1e9 - 8, 1e9 + 8]),
}


@pytest.mark.parametrize("tolerance", [1e-3, 1e-12])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_fit_is_non_negative_and_within_the_tolerance(name, tolerance):
    function, cuts = FUNCTIONS[name]
    basis, coefficients = interpolate(function, cuts, tolerance)
    assert set(cuts) <= set(basis.cuts)
    assert len(basis.terms) <= 30
    assert coefficients.min() >= 0
    assert relative_error(function, basis, coefficients) <= tolerance


def test_a_polynomial_keeps_its_degree_and_a_zero_cell_has_no_terms():
    basis, coefficients = interpolate(lambda x: np.where(x < 1, x**2, 0), [0, 1, 2], 1e-10)
    assert basis.terms == (((0.0, 2),), ())
    assert coefficients == pytest.approx([0, 0, 1], abs=1e-12)


def test_the_mass_is_kept():
    basis, coefficients = interpolate(lambda x: np.exp(np.cos(x)), [0, 2 * np.pi], 1e-12)
    x = np.linspace(0, 2 * np.pi, 100)
    assert basis.integrals @ coefficients == pytest.approx(trapezoid(np.exp(np.cos(x)), x), 1e-12)


@pytest.mark.parametrize(
    ("function", "cuts", "tolerance", "message"),
    [
        (np.sin, [0, 5], 1e-6, "non-negative"),
        (lambda x: np.where(x > 0.5, np.nan, 1), [0, 1], 1e-6, "is nan at 0.5"),
        (np.exp, [0, np.inf], 1e-6, "finite and increasing"),
        (np.exp, [0, 1], 0.0, "tolerance"),
    ],
)
def test_bad_input_is_refused(function, cuts, tolerance, message):
    with pytest.raises(SymMoTBFError, match=message):
        interpolate(function, cuts, tolerance)


def test_noise_above_the_tolerance_is_refused(monkeypatch):
    monkeypatch.setattr("symmotbf.approximation.interpolation.MAX_PIECES", 50)
    rng = np.random.default_rng(0)
    with pytest.raises(TooLargeError, match="pieces"):
        interpolate(lambda x: 1 + 1e-6 * rng.random(x.shape), [0, 1], 1e-9)
