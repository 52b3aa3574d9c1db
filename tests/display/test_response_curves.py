import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy

import symmotbf as sm

s, t = sympy.symbols("s t")


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def test_a_mean_and_its_band_are_those_of_single_queries(learned):
    bn, frame = learned
    ax = bn.query("long_name", {"x": s}).plot(data=frame, color="red")
    (line,), (band, dots) = ax.lines, ax.collections
    corners = band.get_paths()[0].vertices
    for x, mean in line.get_xydata()[::40]:
        posterior = bn.query("long_name", {"x": x})
        assert mean == pytest.approx(posterior.mean())
        ends = np.unique(corners[corners[:, 0] == x, 1])
        assert ends == pytest.approx(posterior.icdf([0.05, 0.95]))
    assert (ax.get_xlabel(), ax.get_ylabel(), line.get_color()) == ("x", "long_name", "red")
    assert len(dots.get_offsets()) == 350


def test_a_probability_rises_with_no_jump(learned):
    bn, frame = learned
    ax = bn.query("group", {"long_name": s}).plot(data=frame)
    x, y = ax.lines[0].get_data()
    assert y[50] == pytest.approx(bn.query("group", {"long_name": x[50]})["b"])
    assert abs(np.diff(y)).max() < 0.03 and ax.get_ylabel() == "P(group = b)"


def test_discrete_symbols_give_a_curve_or_a_point_for_each_state(learned):
    bn, frame = learned
    both = bn.query("long_name", {"group": t, "x": s})
    assert [line.get_label() for line in both.plot(data=frame).lines] == ["a", "b"]
    means = [bn.query("long_name", {"x": 1.0, "group": group}).mean() for group in "ab"]
    assert both.subs({s: 1.0}).plot(data=frame).lines[0].get_ydata() == pytest.approx(means)


def test_what_cannot_be_drawn_is_named(learned):
    with pytest.raises(sm.SymMoTBFError, match="one continuous symbol"):
        learned[0].query("group", {"x": s, "long_name": t}).plot()
    with pytest.raises(sm.SymMoTBFError, match="single target"):
        learned[0].query(["group", "long_name"], {"x": s}).plot()
