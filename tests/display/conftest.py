import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import symmotbf as sm

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def quiet_matplotlib(monkeypatch):
    """No picture may show itself, or change a setting."""
    monkeypatch.setattr(pyplot, "show", lambda: pytest.fail("show() was called"))
    before = dict(matplotlib.rcParams)
    yield
    pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.fixture(scope="session")
def odd():
    """A hybrid network whose names and states all mean something to TeX or to Matplotlib."""
    kind = sm.Discrete("a$b$", ["_x", r"$\nope$", "<b>50% & α"])
    cost, age = sm.Continuous("cost ($)", 0, 2, atoms=[0]), sm.Continuous("âge", 0, 1)
    x, y = cost.symbol, age.symbol
    rain = sm.Potential(1, [cost]).normalize()  # a third at zero, and a third for each unit
    return sm.BayesianNetwork(
        [
            sm.TabularCPD(kind, [0.2, 0.3, 0.5]),
            sm.ExpressionCPD(cost, rain),
            sm.ExpressionCPD(age, 1 + (x - 1) * (2 * y - 1), [cost]),
            sm.ThresholdCPD(sm.Discrete(0, [1, 2]), age, [0.3]),
            sm.TabularCPD(
                sm.Discrete("_x", ["温度", "b"]), [[0.1, 0.9], [0.6, 0.4], [1, 0]], [kind]
            ),
        ]
    )


@pytest.fixture(scope="session")
def learned():
    """A network learned from rows in which one column has gaps, and those rows."""
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b"], 400)
    x = rng.normal(size=400) + 2 * (group == "a")
    frame = pd.DataFrame({"group": group, "x": x, "long_name": 3 * x + rng.normal(size=400)})
    frame.loc[:49, "long_name"] = np.nan
    return sm.fit(frame, "[group][x|group][long_name|x:group]"), frame
