"""Structural EM, on data with gaps from known networks."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import symmotbf as sm
from tests.structure.cases import gaussian_rows, pattern


def with_gaps(frame, share):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < share)


def test_it_climbs_from_no_arcs_to_the_sprinkler():
    true = sm.networks.sprinkler()
    frame = with_gaps(true.sample(2000, rng=0), 0.25)
    result = sm.structural_em(frame, rng=0, start=[])
    assert pattern(result.network.graph) == pattern(true.graph)
    assert result.converged
    assert np.diff(result.scores).min() > 0
    assert result.scores[-1] == pytest.approx(result.network.bic(frame))
    assert result.network.log_likelihood(frame) > true.log_likelihood(frame) - 1
    assert sm.structural_em(frame, rng=0, start=[], n_jobs=2).scores == result.scores


def test_gaps_that_depend_on_another_column_do_not_bias_it():
    rng = np.random.default_rng(0)
    a = rng.random(3000) < 0.5
    b = (a ^ (rng.random(3000) < 0.2)).astype(float)
    frame = pd.DataFrame({"b": np.where(a & (rng.random(3000) < 0.8), np.nan, b), "a": a})
    network = sm.structural_em(frame, rng=0, required=[("b", "a")]).network
    assert frame.b.mean() < 0.35
    assert network.query("b")[1] == pytest.approx(b.mean(), abs=0.03)


def test_a_hybrid_frame_with_constraints():
    frame = gaussian_rows(nx.DiGraph(["ab", "bc"]), 500, 0)
    frame = with_gaps(frame.assign(a=np.where(frame.a > 0, "high", "low")), 0.2)
    result = sm.structural_em(frame, 2, 0, start=[], n_imputations=2, tiers=["a", "b", "c"])
    assert set(result.network.graph.edges) == {("a", "b"), ("b", "c")}
    assert result.scores[-1] > result.scores[0] + 30
    assert "BIC" in repr(result)


@pytest.mark.parametrize("options", [{"max_iter": -1}, {"n_imputations": 0}, {"score": "aic"}])
def test_bad_options(options):
    with pytest.raises(sm.SymMoTBFError, match=next(iter(options))):
        sm.structural_em(sm.networks.sprinkler().sample(50, rng=0), **options)
