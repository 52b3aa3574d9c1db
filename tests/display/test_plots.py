import io
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
import sympy
from matplotlib import collections, pyplot, text
from scipy import special, stats

import symmotbf as sm
from symmotbf.checks import import_extra


def drawn(line):
    x, y = line.get_xydata().T
    return x[~np.isnan(x)], y[~np.isnan(x)]


def visible_text(figure):
    """The words on a figure as a reader sees them. Mathematics would be split into glyphs."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return svg.getvalue().replace("\N{ZERO WIDTH SPACE}", "")


def one(variable, expr):
    return sm.BayesianNetwork([sm.ExpressionCPD(variable, expr)]).query(variable.name)


def test_a_jump_breaks_the_line_and_a_steep_slope_does_not():
    x = sm.Continuous("x", 0, 1)
    step = one(x, sympy.Piecewise((2, x.symbol < sympy.Rational(1, 3)), (sympy.S.Half, True)))
    points = step.plot().lines[0].get_xydata()
    gaps = np.flatnonzero(np.isnan(points[:, 0]))
    sides = np.hstack([points[gaps - 1], points[gaps + 1]])
    expected = [[0, 0, 0, 2], [1 / 3, 2, 1 / 3, 0.5], [1, 0.5, 1, 0]]
    np.testing.assert_allclose(sides, expected, atol=1e-9)
    steep = one(x, 30 * x.symbol**29).plot().lines[0].get_xdata()
    assert np.isnan(steep).sum() == 1  # only at the end of the domain


def test_tails_are_cut_where_little_mass_is_left():
    x = sm.Continuous("x", 0)
    ax = one(x, sympy.exp(-x.symbol / 1000) / 1000).plot()
    (low, high), (at, heights) = ax.get_xlim(), drawn(ax.lines[0])
    assert -500 < low <= 0 and 0.99 < stats.expon(scale=1000).cdf(high) < 0.9999
    np.testing.assert_allclose(heights, stats.expon(scale=1000).pdf(at), atol=1e-12)


def test_an_atom_is_a_stem_and_the_histogram_leaves_it_out(odd):
    ax = odd.query("cost ($)").plot(data=[0, 0, 0.3, 0.9, 1.7, None])
    ring, curve, stem = ax.lines
    np.testing.assert_allclose(ring.get_xydata(), [[0, 0.4]])
    np.testing.assert_allclose(stem.get_xydata(), [[0, 0], [0, 1 / 3]])
    assert np.trapezoid(*drawn(curve)[::-1]) == pytest.approx(2 / 3)
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(0.6)
    assert [label.get_text() for label in ax.texts] == ["mass 0.33"]


def test_rounded_data_give_a_flat_histogram_no_ripples():
    x = sm.Continuous("x", 0, 60)
    ax = one(x, sympy.Rational(1, 60)).plot(data=np.repeat(np.arange(60), 20))
    np.testing.assert_allclose(ax.patches[0].get_data().values, 1 / 60)


def test_distribution_functions_over_data(odd):
    empirical, curve, dots = odd.query("cost ($)").plot(data=[1, 0.5], kind="cdf").lines
    x, y = drawn(curve)
    np.testing.assert_allclose(y, np.where(x < 0, 0, np.minimum((1 + x) / 3, 1)), atol=1e-9)
    np.testing.assert_allclose(empirical.get_xydata()[1:3], [[0.5, 0.5], [1, 1]])
    np.testing.assert_allclose(dots.get_xydata(), [[0, 1 / 3]])
    assert drawn(odd.query(0).plot(kind="cdf").lines[0])[1].max() == pytest.approx(1)


def test_bars_go_on_the_given_axes_in_the_given_style(odd):
    ax = pyplot.subplots()[1]
    assert odd.query("a$b$").plot(ax, data=["_x"], color="red") is ax
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([1, 0, 0, 0.2, 0.3, 0.5])
    assert ax.patches[-1].get_facecolor() == (1, 0, 0, 1)
    assert len(pyplot.get_fignums()) == 1


def test_names_and_states_are_plain_text(odd):
    shown = visible_text(odd.query(["a$b$", "cost ($)"]).plot().figure)
    for word in ("a$b$", "_x", r"$\nope$", "cost ($)"):
        assert f">{word}</text>" in shown
    shown = visible_text(odd.plot().figure)
    assert all(f">{name}</text>" in shown for name in odd)


def test_joints_of_every_mix(odd):
    curves = odd.query(["âge", "a$b$"]).plot().lines
    areas = [np.trapezoid(*drawn(line)[::-1]) for line in curves]
    assert areas == pytest.approx([0.2, 0.3, 0.5])
    table = odd.query(["a$b$", 0]).plot().images[0].get_array()
    assert table.sum(axis=0).tolist() == pytest.approx([0.2, 0.3, 0.5])
    pair, rows = odd.query(["cost ($)", "âge"]), odd.sample(20, rng=0)
    ax = pair.plot(data=rows)
    np.testing.assert_allclose(ax.collections[1].get_offsets(), rows[["cost ($)", "âge"]])
    assert ax.collections[0].zmax == pytest.approx(2 / 3)
    assert "P(cost ($) = 0) = 0.33" in visible_text(ax.figure)
    ax = pair.plot(kind="surface", data=rows.assign(**{"cost ($)": 0, "âge": 0.25}))
    assert ax.get_zlabel() == "density"
    assert ax.lines[0].get_data_3d()[2] == pytest.approx(0.5)  # the density beside the atom
    grid = odd.query([0, "cost ($)", "âge"]).plot(data=rows)
    assert [ax.get_visible() for ax in grid.flat] == list(np.tri(3, dtype=bool).flat)


def test_a_gaussian_mixture_with_a_constant_component():
    switch, x = sm.Discrete("s", [0, 1]), sm.Continuous("x")
    cpds = [sm.TabularCPD(switch, [0.25, 0.75]), sm.GaussianCPD(x, [5, 1], [0, 4], None, [switch])]
    curve, stem = sm.BayesianNetwork(cpds).query("x").plot().lines
    at, heights = drawn(curve)
    np.testing.assert_allclose(heights, 0.75 * stats.norm(1, 2).pdf(at))
    np.testing.assert_allclose(stem.get_xydata()[1], [5, 0.25])


def test_a_continuous_child_along_a_parent():
    switch, x, y = sm.Discrete("s", ["a", "b"]), sm.Continuous("x"), sm.Continuous("y")
    cpd = sm.GaussianCPD(y, [0, 10], 1, [[2], [-1]], [switch, x])
    ax = cpd.plot(ranges={"x": (5, 9)})
    assert ax.get_xlim() == (5, 9)
    for line, (intercept, slope) in zip(ax.lines, [(0, 2), (10, -1)], strict=True):
        at, median = drawn(line)
        np.testing.assert_allclose(median, intercept + slope * at, atol=0.05)
    ax = cpd.plot(given={"s": "b"})
    (left, right, bottom, top), image = ax.images[0].get_extent(), ax.images[0].get_array()
    across, up = (np.linspace(*ends, 601)[1::2] for ends in [(left, right), (bottom, top)])
    np.testing.assert_allclose(image, stats.norm(10 - across).pdf(up[:, None]))
    assert ax.get_title() == "at s = b"
    at, heights = drawn(cpd.plot(given={"x": 1}).lines[1])
    np.testing.assert_allclose(heights, stats.norm(9).pdf(at))


def test_a_softmax_is_drawn_where_it_changes():
    x, y, child = sm.Continuous("x"), sm.Continuous("y"), sm.Discrete("c", [0, 1])
    at, chance = drawn(sm.SoftmaxCPD(child, [0, -4000], [[0], [2]], [x]).plot().lines[1])
    np.testing.assert_allclose(chance, special.expit(2 * at - 4000))
    assert 1990 < at[0] < 1998 and 2002 < at[-1] < 2010
    image = sm.SoftmaxCPD(child, [0, 0], [[0, 0], [1, 1]], [x, y]).plot().images[0].get_array()
    corners = matplotlib.colors.to_rgba_array(["C0", "C1"])[:, :3]
    np.testing.assert_allclose([image[0, 0], image[-1, -1]], corners, atol=0.01)


def test_parents_that_do_not_fit_are_held_and_named():
    causes = [sm.Discrete(f"d{i}", ["no", "yes"]) for i in range(40)]
    ax = sm.NoisyOrCPD(sm.Discrete("f", [0, 1]), causes, activation=0.5).plot()
    off = [bar.get_width() for bar in ax.containers[0]]
    assert off == pytest.approx([0.5 ** row.bit_count() for row in range(16)])
    assert ax.get_title().startswith("at d4 = no, d5 = no")


def test_many_densities_go_in_rows():
    group, x = sm.Discrete("g", range(9)), sm.Continuous("x")
    ax = sm.GaussianCPD(x, np.arange(9) * 2, 1, None, [group]).plot()
    peaks = [at[heights.argmin()] for at, heights in map(drawn, ax.lines)]
    assert peaks == pytest.approx(range(0, 18, 2), abs=0.05)


def test_rows_of_densities_show_their_atoms():
    group, x = sm.Discrete("g", range(7)), sm.Continuous("x")
    ax = sm.GaussianCPD(x, np.arange(7), [1, 1, 0, 1, 1, 1, 1], None, [group]).plot()
    dots = [dot.get_offsets().tolist() for dot in ax.findobj(collections.PathCollection)]
    assert [[2, 2]] in dots and ax.get_legend().get_title().get_text() == "point mass"


def test_a_table_with_all_parents_given_is_bars(odd):
    bars = odd["_x"].plot(given={"a$b$": "_x"}).patches
    assert [bar.get_height() for bar in bars] == pytest.approx([0.1, 0.9])


def test_a_learned_conditional_spans_its_parents_data(learned):
    network, frame = learned
    for ax in (network["long_name"].plot(), network["long_name"].plot(data=frame)):
        low, high = ax.get_xlim()
        assert frame.x.between(low, high).mean() > 0.9 and high - low < 2 * np.ptp(frame.x)


def test_marginals_before_and_after(odd):
    figure = odd.plot_marginals({"_x": "b", "âge": 0.25, 0: None}, ["a$b$", "âge", "cost ($)"])
    kind, age, _ = figure.axes
    heights = [bar.get_height() for bar in kind.patches]
    assert heights == pytest.approx([0.2, 0.3, 0.5, 0.6, 0.4, 0])
    assert list(age.lines[-1].get_xdata()) == [0.25, 0.25]
    labels = [label.get_text() for label in figure.legends[0].texts]
    assert labels == ["prior", "posterior", "observed"]
    assert len(odd.plot_marginals().axes) == len(odd)


def test_marginals_of_a_network_with_an_input():
    dose, cured = sm.Continuous("dose", 0, 1), sm.Discrete("cured", [0, 1])
    network = sm.BayesianNetwork([sm.InputCPD(dose), sm.ThresholdCPD(cured, dose, [0.5])])
    prior, observed = network.plot_marginals({"dose": 0.7, "cured": 1}).axes[1].containers
    assert prior.datavalues.tolist() == observed.datavalues.tolist() == [0, 1]


def test_the_cross_check_weights_its_sample(odd):
    check = sm.cross_check(odd, ["a$b$", "âge"], {"_x": "b"}, size=20_000, rng=0)
    sampled, exact = check.plot().axes[0].containers
    assert exact.datavalues == pytest.approx([0.6, 0.4, 0])
    assert sampled.datavalues == pytest.approx([0.6, 0.4, 0], abs=0.02)
    labels = check.plot(kind="cdf").findobj(text.Text)
    assert "cumulative probability" in [label.get_text() for label in labels]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda bn: bn.query("âge").plot(kind="surface"), "kind must be"),
        (lambda bn: bn.query("a$b$").plot(kind="cdf"), "kind must be"),
        (lambda bn: bn.query("âge").plot([0.1, 0.2]), "ax must be"),
        (lambda bn: bn.query("âge").plot(data={"age": [1]}), "no column 'âge'"),
        (lambda bn: bn.query("âge").plot(data=[np.nan]), "no row"),
        (lambda bn: bn.query("âge").plot(data=["old"]), "must hold numbers"),
        (lambda bn: bn.query(["âge", "cost ($)"]).plot(pyplot.gca(), kind="surface"), "3d"),
        (lambda bn: bn.query([0, "_x", "âge"]).plot(pyplot.gca()), "3 by 3"),
        (lambda bn: bn["âge"].plot(given={"_x": "b"}), "no parent"),
        (lambda bn: bn["âge"].plot(given={"cost ($)": 3}), "domain"),
        (lambda bn: bn["âge"].plot(ranges={"cost ($)": (1, 0)}), "low, high"),
        (lambda bn: bn.plot_marginals({"âge": sympy.Symbol("t")}), "needs numbers"),
        (lambda bn: sm.InputCPD(sm.Continuous("x")).plot(), "no distribution"),
        (lambda bn: sm.TabularCPD(bn[0].child, [p := sympy.Symbol("p"), 1 - p]).plot(), "subs"),
    ],
)
def test_bad_input_is_named(odd, draw, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        draw(odd)


def test_a_missing_extra_is_named():
    assert import_extra("math", "plot").pi == np.pi
    script = (
        "import sys; sys.modules['matplotlib'] = None; import symmotbf as sm;"
        "bn = sm.networks.sprinkler(); bn.summary(); bn.latex(); bn.plot()"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith('pip install ".[plot]"')
    assert "in plot_graph" in result.stderr
