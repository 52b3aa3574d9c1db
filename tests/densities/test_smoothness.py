import numpy as np
import pytest
from scipy import stats

import symmotbf as sm

GRID = (np.arange(2000) + 0.5) / 2000
TWO_BELLS = stats.Mixture([stats.Normal(mu=-2, sigma=1), stats.Normal(mu=2, sigma=0.6)])


def modes(values):
    return np.sum(np.diff(np.sign(np.diff(values))) < 0)


@pytest.mark.parametrize(
    ("truth", "quantiles", "peaks"),
    [
        (stats.norm(), stats.norm.ppf, 1),
        (stats.gamma(3), stats.gamma(3).ppf, 1),
        (TWO_BELLS, TWO_BELLS.icdf, 2),
    ],
)
def test_a_spline_does_not_ripple_around_a_smooth_density(truth, quantiles, peaks):
    x = quantiles(GRID)
    samples = quantiles(np.random.default_rng(7).random((6, 5000)))
    fits = [sm.fit_density(sample).pdf(x) for sample in samples]
    assert sum(modes(fit[20:-20]) - peaks for fit in fits) <= 1
    assert np.mean(np.log(truth.pdf(x) / fits)) < 0.004
