import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import symmotbf as sm
from symmotbf.algebra.latex import latex_text, notebook_formula
from symmotbf.display.reports import typesetting
from symmotbf.model.cpds.tree import Split


@pytest.fixture
def check_compiles(tmp_path):
    """Compile a fragment with amsmath alone, and require that nothing runs off a page."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")

    def check(fragment):
        opening = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
        (tmp_path / "a.tex").write_text(f"{opening}\n{fragment}\n\\end{{document}}", "utf-8")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
        log = result.stdout.decode(errors="replace")
        assert result.returncode == 0, log[-1000:]
        assert not re.findall("Overfull.*", log)

    return check


def wide_network():
    rng = np.random.default_rng(0)
    causes = [sm.Discrete(f"cause number {i}", ["no", "yes"]) for i in range(12)]
    levels = [sm.Continuous(f"MEASUREMENT_{i}") for i in range(9)]
    many, t = sm.Discrete("many", [f"state {i}" for i in range(9)]), sm.Continuous("t", 0, 1)
    terms = sum(q * t.symbol**i for i, q in enumerate(sympy.symbols("q1:9", positive=True)))
    return sm.BayesianNetwork(
        [
            sm.InputCPD(causes[0]),
            *(sm.TabularCPD(cause, [0.3, 0.7]) for cause in causes[1:]),
            sm.NoisyOrCPD(sm.Discrete("f", [0, 1]), causes, activation=0.31),
            sm.TabularCPD(many, rng.dirichlet(np.ones(9), (2, 2)), causes[:2]),
            sm.TabularCPD(sm.Discrete("g", [0, 1]), rng.dirichlet([1, 1], [2] * 6), causes[:6]),
            *(
                sm.GaussianCPD(level, 1, 2, rng.normal(size=i), levels[:i])
                for i, level in enumerate(levels)
            ),
            sm.SoftmaxCPD(sm.Discrete("s", [0, 1]), [0, 1], rng.normal(size=(2, 9)), levels),
            sm.ExpressionCPD(t, terms / sympy.integrate(terms, (t.symbol, 0, 1))),
        ]
    )


def test_odd_long_and_learned_networks_fit_on_the_page(check_compiles, odd, learned):
    networks = odd, odd.exact(), wide_network(), learned[0]
    check_compiles("\n".join(network.latex() for network in networks))


def test_potentials_compile_and_long_ones_can_be_typeset(check_compiles, odd, learned):
    short = [rf"\[{odd[name].potential.latex()}\]" for name in ("cost ($)", "_x")]
    check_compiles("\n".join([*short, sm.typeset(learned[0].query("long_name").latex(), "f =")]))


def test_any_character_compiles(check_compiles):
    codes = [*range(0x250), *range(0x370, 0x410), *range(0x2010, 0x20B0), 0x2212, 0x2264, 0x1F427]
    check_compiles("\n".join(rf"${latex_text(chr(code) * 2)}^2$\par" for code in codes))


def test_notebooks_get_the_characters_that_pdflatex_lacks():
    assert latex_text("温") == r"\texttt{[U+6E29]}"
    assert notebook_formula(latex_text("温")) == r"$\displaystyle \text{温}$"
    assert latex_text(r"\texttt{[U+6E29]}") in notebook_formula(latex_text(r"\texttt{[U+6E29]}"))


def test_the_factorisation_and_a_table():
    a, b = sm.Discrete("a", ["u", "v"]), sm.Discrete("b", ["w", "z"])
    cpds = [sm.TabularCPD(b, [[1 / 3, 2 / 3], [0.25, 0.75]], [a]), sm.TabularCPD(a, [0.5, 0.5])]
    latex = sm.BayesianNetwork(cpds).latex(digits=2)
    assert r"p(a, b) = p(a) \, p(b \mid a)" in latex
    assert r"\text{u} & 0.33 & 0.67" in latex
    with pytest.raises(sm.SymMoTBFError, match="digits"):
        sm.BayesianNetwork(cpds).latex(0)


def many_boxes(cpd):
    """The CPD's first leaf in each of 256 boxes of x."""
    at = [parent.name for parent in cpd.parents].index("x")

    def tree(low, high):
        middle = (low + high) // 2
        return (
            low
            if high - low == 1
            else Split(at, middle / 64, tree(low, middle), tree(middle, high))
        )

    return cpd.replaced(tree=tree(0, 256), leaves=cpd.leaves[[0] * 256])


def test_a_large_tree_says_what_it_leaves_out(learned):
    network = sm.fit(learned[1], learned[0].graph, "mop", n_terms=3)
    network = sm.BayesianNetwork([*network.cpds[:2], many_boxes(network["long_name"])])
    boxes = network.summary().boxes
    short, complete = network.latex(), network.latex(complete=True)
    assert f"and {boxes['long_name'] - 2} more boxes" in short
    assert len(re.findall(r"\\text\{(where|or) \}", complete)) == boxes["x"] + boxes["long_name"]
    assert "more boxes" not in complete


@given(
    st.lists(st.sampled_from([r"2.5\,(x - 1)^{3}", r"e^{-2 + x}", r"\text{a + b, c}"]), min_size=1),
    st.integers(100, 300),
)
def test_breaking_lines_loses_nothing_and_splits_no_group(terms, room):
    formula = " + ".join(terms * 3)
    lines = typesetting.broken(formula, room)
    assert " ".join(lines) == formula
    assert all(typesetting.width(line) <= room for line in lines)
    assert all(line.count("{") == line.count("}") for line in lines)


def test_the_summary(odd, learned):
    table = odd.summary()
    assert list(table.index) == list(odd)
    assert table.loc["cost ($)", "domain"] == "[0, 2] with atoms at 0"
    assert table.loc["cost ($)", "pieces"] == 2
    assert table.loc[0].tolist() == [
        "discrete",
        "{1, 2}",
        "âge",
        "ThresholdCPD",
        2,
        pd.NA,
        2,
        pd.NA,
        "âge: 2",
        "",
    ]
    assert table.parameters.sum() == odd.n_parameters
    assert learned[0].summary().rows.tolist() == [400, 400, 350]


def test_notebook_displays_escape_users_text(odd):
    for shown in (odd._repr_html_(), odd["a$b$"]._repr_html_()):
        assert "&lt;b&gt;50% &amp;" in shown and "<b>" not in shown
    assert odd["âge"]._repr_html_() is None
    assert r"p(\text{âge} \mid \text{cost (\$)})" in odd["âge"]._repr_latex_()


def test_notebook_displays_stay_short(learned):
    variables = [sm.Discrete(f"v{i}", [0, 1]) for i in range(1000)]
    table = sm.TabularCPD(sm.Discrete("c", [0, 1]), np.full([2] * 11, 0.5), variables[:10])
    network = sm.BayesianNetwork([table, *(sm.TabularCPD(v, [0.5, 0.5]) for v in variables)])
    assert "1001 variables" in network._repr_html_()
    assert len(learned[0]["long_name"]._repr_latex_()) < 2_000
    for thing in (network, table):
        assert len(thing._repr_html_()) < 8_000
    assert table._repr_latex_() is None
    steps = sm.ThresholdCPD(sm.Discrete("c", range(15)), sm.Continuous("x"), range(14))
    assert steps._repr_latex_().count("if") == 15


def test_names_are_letters_where_latex_has_them(check_compiles):
    letters = {"lambda": r"\lambda", "Omega": r"\Omega", "beta0": r"\beta_{0}", "x_1": "x_{1}"}
    words = ["beth", "varkappa", "digamma", "hslash", "Alpha", "probabs", "xdot", "n_kids", "a^b"]
    formulas = []
    for name in [*letters, *words, "mu_wet", "a__b", "2", "_"]:
        variable, x = sm.Continuous(name, 0, 1), sm.Continuous("y", 0, 1)
        formulas += [
            sm.Potential(0.3 * variable.symbol**2, [variable]).latex(),
            sm.Potential(variable.symbol**2 * sympy.exp(x.symbol), [x]).latex(),
        ]
        if name in (*letters, *words):
            assert all(f"{letters.get(name, latex_text(name))}^{{2}}" in f for f in formulas[-2:])
    check_compiles("\n".join(map(sm.typeset, formulas)))


def test_own_symbols_reach_every_formula(learned, check_compiles):
    bn, _ = learned
    symbols = {"long_name": r"\ell^*", bn.variables["x"]: r"\xi", "rate": r"\lambda"}
    life, rate = sm.Continuous("long_name", 0), sympy.Symbol("rate", positive=True)
    state = sm.Discrete("rate", ["rate", "other"])
    things = [
        bn["long_name"],
        bn.query("long_name").simplify(),
        bn.query("group", {"x": sympy.Symbol("long_name")}),
        sm.ExpressionCPD(life, rate * sympy.exp(-rate * life.symbol)),
        sm.GaussianCPD(sm.Continuous("y"), 0, 1, [2], [life]),
    ]
    for thing in things:
        assert r"\ell^*" in (formula := thing.latex(symbols=symbols))
        assert "long" not in formula and "rate" not in formula
        assert "long" in thing.latex()
    assert r"\lambda = \text{rate}" in sm.TabularCPD(state, [0.2, 0.8]).latex(symbols=symbols)
    for thing in things[1:]:
        assert "long" not in sm.typeset(thing.latex(), symbols=symbols)
    rest = r"\text{if x} \exp x_{1}"
    assert f"& t {rest}" in sm.typeset(f"x {rest}", symbols={"x": "t"})
    check_compiles("\n".join(sm.typeset(thing.latex(symbols=symbols)) for thing in things[1:]))
    with pytest.raises(sm.SymMoTBFError, match="symbols must map"):
        things[0].latex(symbols={"x": 1})


def test_a_vectors_symbol_serves_its_components():
    skills, symbols = sm.Vector("skills", 2), {"skills": "z_t"}
    bn = sm.BayesianNetwork([sm.GaussianCPD(skills, 0, [[1, 0.5], [0.5, 1]])])
    joint = bn.query("skills")
    written = [thing.latex(symbols=symbols) for thing in (bn, joint)]
    for formula in (*written, sm.typeset(joint.latex(), symbols=symbols)):
        assert "{z_t}_{0}" in formula and "{z_t}_{1}" in formula and "skills" not in formula
    assert r"\left(q \mid" in joint.latex(symbols=symbols | {"skills[1]": "q"})


def test_a_response_curve_and_a_whole_learned_cpd_fit_the_page(check_compiles):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300)})
    frame["k"] = np.array([*"abc"])[np.digitize(frame.x + rng.normal(size=300), [-1, 1])]
    bn = sm.fit(frame, [("x", "k")])
    assert "P(k = a, b, c) = (" in str(bn["k"])
    check_compiles(bn.latex() + bn.latex(complete=True))
    curve = bn.query("k", {"x": sympy.Symbol("t")})
    check_compiles(sm.typeset(curve.latex()))
