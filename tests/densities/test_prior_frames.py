import numpy as np
import pandas as pd
import pytest

import symmotbf as sm
from symmotbf.errors import SymMoTBFError

MASSES = {"gull": 10, "auk": 20, "tern": 30}


def birds(size, seed):
    """Sorted, so that the first rows are all gulls."""
    rng = np.random.default_rng(seed)
    kind = np.repeat(list(MASSES), size // 3)
    mass = pd.Series(kind).map(MASSES) + rng.normal(size=size)
    dives = rng.random(size) < np.where(kind == "auk", 0.9, 0.1)
    return pd.DataFrame({"kind": kind, "mass": mass, "dives": dives})


PRIOR, FEW = birds(600, 0), birds(600, 1).head(15)
ARCS = [("kind", "mass"), ("kind", "dives")]


@pytest.mark.parametrize(
    ("structure", "basis"), [(None, "spline"), (ARCS, "spline"), (ARCS, "mop")]
)
def test_unseen_states_get_the_priors_conditionals(structure, basis):
    bn = sm.fit(FEW, structure, basis, prior=PRIOR)
    assert bn.query("kind")["auk"] == pytest.approx(5 / 30, abs=0.02)
    for kind, rows in PRIOR.groupby("kind"):
        assert bn.query("mass", {"kind": kind}).mean() == pytest.approx(MASSES[kind], abs=0.5)
        if kind != "gull":
            dives = bn.query("dives", {"kind": kind})[True]
            assert dives == pytest.approx(rows.dives.mean(), abs=0.03)
    assert np.isfinite(bn.log_likelihood(birds(300, 2)))


@pytest.mark.parametrize("max_intervals", [None, 5])
def test_an_unseen_range_of_a_parent_gets_the_priors_conditional(max_intervals):
    prior = PRIOR.assign(span=2 * PRIOR.mass + np.random.default_rng(3).normal(size=600))
    bn = sm.fit(
        prior[["mass", "span"]].head(15),
        [("mass", "span")],
        max_intervals=max_intervals,
        prior=prior[["mass", "span"]],
    )
    assert bn.query("span", {"mass": 31}).mean() == pytest.approx(61, abs=4)
    assert bn["span"].resolution["mass"] <= (max_intervals or 100)


def test_a_box_without_data_rules_out_no_state():
    prior = PRIOR.assign(dives=PRIOR.dives & (PRIOR.kind != "tern"))
    assert 0 < sm.fit(FEW, ARCS, prior=prior).query("dives", {"kind": "tern"})[True] < 0.01


def test_a_sample_of_states_or_declared_categories_widen_too():
    cpd = sm.fit_conditional(FEW, "kind", prior=["tern", "gull", "auk"])
    assert cpd.child.states == ("auk", "gull", "tern")
    declared = FEW.astype({"kind": pd.CategoricalDtype(["tern", "gull"])})
    assert sm.fit_conditional(declared, "kind", prior=PRIOR).child.states == ("tern", "gull", "auk")


def test_a_column_is_typed_by_the_data_and_the_prior_together():
    rng = np.random.default_rng(0)
    prior = pd.DataFrame({"score": rng.integers(1, 11, 500), "age": rng.integers(18, 70, 500)})
    few = pd.DataFrame({"score": [*range(1, 10), *range(1, 7)], "age": [19, 20, 21, 22, 23] * 3})
    assert sm.column_types(few).kind.tolist() == ["continuous", "discrete"]
    bn = sm.fit(few, [], prior=prior)
    assert bn.query("score").variable.states == tuple(range(1, 11))
    assert bn.query("age").pdf(50.5) > 0


@pytest.mark.parametrize(
    ("frame", "prior", "message"),
    [
        (FEW, PRIOR.replace("gull", "Gull "), "'Gull ' where the data have 'gull'"),
        (FEW, PRIOR.astype({"dives": str}), "'False' where the data have False"),
        (FEW, PRIOR.assign(kind=1), "convert one"),
        (FEW.assign(mass=3.0), PRIOR, "always 3.0 but continuous"),
        (PRIOR.assign(mass=[1, 2] * 300), PRIOR, "is discrete, but its prior"),
    ],
)
def test_a_prior_that_disagrees_on_what_a_column_is_is_refused(frame, prior, message):
    with pytest.raises(SymMoTBFError, match=message):
        sm.fit(frame, ARCS, prior=prior)


@pytest.mark.parametrize(("row", "slip", "meant"), [(0, "gul", "gull"), (599, "terns", "tern")])
def test_a_misspelt_state_gets_a_warning(row, slip, meant):
    prior = PRIOR.copy()
    prior.loc[row, "kind"] = slip
    with pytest.warns(UserWarning, match=f"'{slip}', which looks like '{meant}'"):
        sm.fit(FEW, ARCS, prior=prior)


@pytest.mark.parametrize("labels", [("site 1", "site 2", "site 3"), ("male", "female", "other")])
def test_states_that_are_alike_by_design_get_none(labels):
    few, prior = (frame.replace(dict(zip(MASSES, labels, strict=True))) for frame in (FEW, PRIOR))
    assert set(sm.fit(few, ARCS, prior=prior).query("kind").variable.states) == set(labels)
