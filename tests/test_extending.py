"""A new CPD, basis or engine is one class, which the rest of the library then works with."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import symmotbf as sm
from symmotbf.algebra.form import Form
from symmotbf.algebra.parsing import parse
from symmotbf.algebra.variables import AuxiliaryName
from symmotbf.densities.fitter import Fit, Fitter
from symmotbf.inference.engine import Engine, Total
from symmotbf.model.cpd import CPD
from symmotbf.model.distributions import distribution_of


class LaplaceCPD(CPD, kind="test_laplace", fields=["centres"]):
    def __init__(self, child, centres, parents):
        super().__init__(child, parents)
        self.centres = np.asarray(centres, float)

    def log_density(self, columns):
        centres = self.centres[columns[self.parents[0].name]]
        return stats.laplace.logpdf(columns[self.child.name], centres)

    def draw(self, columns, size, rng):
        return rng.laplace(self.centres[columns[self.parents[0].name]])


def test_a_new_cpd_is_saved_scored_and_sampled(tmp_path):
    side, x = sm.Discrete("side", ["left", "right"]), sm.Continuous("x")
    built = sm.BayesianNetwork([sm.TabularCPD(side, [0.5, 0.5]), LaplaceCPD(x, [0, 2], [side])])
    built.save(tmp_path / "laplace.json")
    bn = sm.load(tmp_path / "laplace.json")
    row = pd.DataFrame({"side": ["right"], "x": [3.0]})
    assert bn.log_likelihood(row) == pytest.approx(math.log(0.25) - 1)
    posterior = sm.ForwardSampling(bn, size=50_000, rng=0).query("side", {"x": 3.0})
    assert posterior["right"] == pytest.approx(1 / (1 + math.exp(-2)), abs=0.01)


class BetaMixtureCPD(CPD):
    """A mixture of the densities 2(1 - y) and 2y, whose weights a discrete parent chooses."""

    def __init__(self, child, rising, parent):
        super().__init__(child, [parent])
        self.rising = np.asarray(rising, float)

    def factors(self):
        part, y = sm.Discrete(AuxiliaryName("part"), [0, 1]), self.child.symbol
        weights = sm.TabularCPD(part, np.column_stack([1 - self.rising, self.rising]), self.parents)
        shapes = [
            Form.of_states(part, [k]) * parse(f, [self.child])
            for k, f in enumerate([2 - 2 * y, 2 * y])
        ]
        return [weights.form, (shapes[0] + shapes[1]).as_float()]

    def log_density(self, columns):
        rising, y = self.rising[columns[self.parents[0].name]], columns[self.child.name]
        return np.log(2 * (rising * y + (1 - rising) * (1 - y)))

    def draw(self, columns, size, rng):
        is_rising = rng.random(size) < self.rising[columns[self.parents[0].name]]
        return rng.beta(1 + is_rising, 2 - is_rising)


def test_a_new_cpd_with_an_auxiliary_variable_answers_everything():
    side, y = sm.Discrete("side", ["left", "right"]), sm.Continuous("y", 0, 1)
    bn = sm.BayesianNetwork(
        [sm.TabularCPD(side, [0.55, 0.45]), BetaMixtureCPD(y, [0.4, 0.9], side)]
    )
    means = np.array([1.4, 1.9]) / 3
    assert bn.query("y").mean() == pytest.approx(means @ [0.55, 0.45])
    right = 0.45 * 1.4 / (0.45 * 1.4 + 0.55 * 0.9)
    assert bn.query("side", {"y": 0.75})["right"] == pytest.approx(right)

    draws = bn.sample(20_000, {"y": sm.Between(0.5, 1)}, rng=0)
    assert list(draws) == ["side", "y"]
    assert draws["y"].min() >= 0.5
    assert (draws["side"] == "right").mean() == pytest.approx(right, abs=0.01)

    # The peaks are 0.55 * 1.2 at y = 0, and 0.45 * 1.8 at y = 1.
    assert bn.mpe() == {"side": "right", "y": pytest.approx(1)}
    assert bn.mpe({"side": "left"}) == {"side": "left", "y": pytest.approx(0)}
    frame = pd.DataFrame({"side": ["left", "right", None], "y": [0.1, 0.9, 0.5]})
    assert bn.predict(frame, "y").tolist() == pytest.approx([*means, means @ [0.55, 0.45]])
    assert bn.predict(frame, "side").tolist() == ["left", "right", "left"]


class Histogram(Fitter, basis="test_histogram"):
    def each(self, samples, support, size):
        bins = size.n_terms or 4
        cuts = np.linspace(support.low, support.high, bins + 1)
        counts = np.array([np.histogram(x, cuts)[0] for x in samples])
        heights = counts / counts.sum(axis=1, keepdims=True) / np.diff(cuts)
        constants = [((0.0, 0),)] * bins
        return Fit(*support.complete(cuts.tolist(), constants, heights, samples), counts.size)


def test_a_new_basis_fits_densities_and_networks():
    density = sm.fit_density([0.1, 0.2, 0.3, 0.9], "test_histogram", n_terms=2, domain=(0, 1))
    assert density.pdf([0.25, 0.75]) == pytest.approx([1.5, 0.5])

    rng = np.random.default_rng(0)
    is_wide = rng.random(2000) < 0.5
    frame = pd.DataFrame({"is_wide": is_wide, "x": rng.uniform(0, 1 + 3 * is_wide)})
    bn = sm.fit(frame, [("is_wide", "x")], basis="test_histogram", domain={"x": (0, 4)})
    assert bn.query("x", {"is_wide": False}).pdf(0.5) == pytest.approx(1)
    assert bn.query("x", {"is_wide": True}).pdf(3.5) == pytest.approx(0.25, abs=0.04)


class Enumeration(Engine):
    """For discrete networks, with evidence at points."""

    def _joint(self, findings):
        variables = list(self.network.variables.values())
        rows = np.array(list(itertools.product(*(range(len(v.states)) for v in variables))))
        columns = {v.name: column for v, column in zip(variables, rows.T, strict=True)}
        masses = np.exp(sum(cpd.log_density(columns) for cpd in self.network.cpds))
        for name, code in findings.points.items():
            masses *= columns[name] == code
        return Form(variables, {}, masses.reshape([len(v.states) for v in variables]))

    def total(self, findings):
        return Total(self._joint(findings).total(), 0.0)

    def posteriors(self, groups, findings):
        joint = self._joint(findings)
        joint = distribution_of(joint.with_coefficients(joint.coefficients / joint.total()))
        return [joint.marginal(*group) for group in groups]


def test_a_new_engine_answers_every_kind_of_question():
    bn = sm.networks.sprinkler()
    *_, cause, effect = bn.variables.values()
    engine, evidence = Enumeration(bn), {effect.name: effect.states[1]}
    assert engine.log_evidence(evidence) == pytest.approx(bn.log_evidence(evidence))
    expected = bn.query(cause.name, evidence).to_numpy()
    assert engine.query(cause.name, evidence).to_numpy() == pytest.approx(expected)
    assert engine.marginals(evidence)[cause.name].to_numpy() == pytest.approx(expected)
