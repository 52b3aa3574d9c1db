"""A network and its CPDs for people: as a picture, a table, LaTeX, and in a notebook."""

from __future__ import annotations

import html
import itertools
import math
import string
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import sympy

from symmotbf.algebra import numbers
from symmotbf.algebra.printing import LATEX
from symmotbf.algebra.variables import Discrete, Variable, for_notebook, latex_text
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.model import typesetting
from symmotbf.model.typesetting import Case

if TYPE_CHECKING:
    from symmotbf.model.cpd import CPD
    from symmotbf.model.model import Model

_DISPLAYED_ROWS = 20
_DISPLAYED_CHARACTERS = 4_000
_MAX_DISPLAYED_COEFFICIENTS = 400
_MAX_TABLE_ENTRIES = 100_000
_MAX_TREE_CASES = 200
_MAX_TABLE_CELLS = 400  # of a table that is written whole by default
_SAMPLE_BOXES = 2  # shown of a tree with more cases than that
_CELL_CHARACTERS = 60
_COUNTS = ["boxes", "pieces", "parameters", "rows"]


def plot_graph(dag: Any, ax: Any = None) -> Any:
    """Draw a DAG in layers, and return the Matplotlib axes.

    Parameters
    ----------
    dag
        A DiGraph, a list of (parent, child) arcs, or a network, whose discrete nodes are drawn
        square and continuous ones round. A pair of opposite arcs is drawn as a plain line.
    ax
        Where to draw, to scale. By default a new figure is as large as the labels need.
    """
    from symmotbf.model import plots

    return plots.plot_graph(dag, ax)


def plot_marginals(network: Model, evidence: Any, names: Any, **style: Any) -> Any:
    from symmotbf.model import plots

    return plots.plot_marginals(network, evidence, names, **style)


def summary(cpds: Sequence[CPD]) -> pd.DataFrame:
    """A row for each CPD's child. A count that does not apply to a CPD is missing."""
    rows = [
        {
            "kind": type(cpd.child).__name__.lower(),
            "domain": _domain(cpd.child),
            "parents": ", ".join(str(parent.name) for parent in cpd.parents),
            "cpd": type(cpd).__name__,
            "boxes": _n_boxes(cpd),
            "pieces": _n_pieces(cpd),
            "parameters": cpd.n_parameters,
            "rows": getattr(cpd, "n_rows", None),
        }
        for cpd in cpds
    ]
    index = pd.Index([cpd.child.name for cpd in cpds], name="variable")
    return pd.DataFrame(rows, index).astype(dict.fromkeys(_COUNTS, "Int64"))


def _domain(variable: Variable) -> str:
    if isinstance(variable, Discrete):
        return "{" + ", ".join(map(str, variable.states)) + "}"
    low, high = variable.ends(False)
    interval = (
        f"{'(' if math.isinf(low) else '['}{low:g}, {high:g}{')' if math.isinf(high) else ']'}"
    )
    atoms = ", ".join(f"{atom:g}" for atom in variable.atoms_as(False))
    return f"{interval} with atoms at {atoms}" if atoms else interval


def _n_boxes(cpd: Any) -> int | None:
    """Into how many parts the CPD divides the values of its parents."""
    if hasattr(cpd, "boxes"):
        return sum(1 for _ in cpd.boxes())
    if not hasattr(cpd, "form"):
        return None
    bases = cpd.form.bases
    return math.prod(
        bases[p.name].n_regions if p.name in bases else len(p.states) for p in cpd.parents
    )


def _n_pieces(cpd: Any) -> int | None:
    """How many intervals and atoms a continuous child's density is written on."""
    basis = cpd.form.bases.get(cpd.child.name) if hasattr(cpd, "form") else None
    basis = getattr(cpd, "basis", basis)
    return None if basis is None else sum(map(bool, basis.terms)) + len(cpd.child.atoms)


def _html(frame: pd.DataFrame, title: str) -> str:
    """A frame under a title, cut short. The class keeps MathJax off users' dollar signs."""
    short = frame.to_html(
        max_rows=_DISPLAYED_ROWS, max_cols=12, float_format="{:.4g}".format, border=0
    )
    heading = f"<p>{html.escape(_shortened(title, 3 * _CELL_CHARACTERS))}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{short}</div>'


def _shortened(cell: Any, most: int = _CELL_CHARACTERS) -> str:
    text = "" if pd.isna(cell) else str(cell)
    return text if len(text) <= most else text[: most - 1] + "…"


def _summary_html(cpds: Sequence[CPD], title: str) -> str:
    return _html(summary(cpds).astype(object).map(_shortened), title)


def network_html(network: Model) -> str:
    """The notebook display of a network: its summary, cut short."""
    return _summary_html(network.cpds, repr(network).partition("\n")[0])


def cpd_html(cpd: Any) -> str | None:
    """The notebook display of a table, or of a CPD whose formula is too long to show."""
    if hasattr(cpd, "to_frame") and _n_coefficients(cpd) <= _MAX_TABLE_ENTRIES:
        return _html(cpd.to_frame(), cpd.title)
    return None if cpd_latex(cpd) else _summary_html([cpd], cpd.title)


def _n_coefficients(cpd: Any) -> int:
    """About how many numbers the CPD's formula holds, without writing it."""
    if hasattr(cpd, "leaves"):
        return (_n_boxes(cpd) or 1) * cpd.leaves.shape[1]
    return cpd.form.coefficients.size if hasattr(cpd, "form") else cpd.n_parameters


def cpd_latex(cpd: CPD) -> str | None:
    """The notebook display of a CPD's first cases; None if even those are too long."""
    if _n_coefficients(cpd) > _MAX_DISPLAYED_COEFFICIENTS:
        return None
    left, cases = _equation(cpd, 4)
    if (more := len(cases) - _DISPLAYED_ROWS) > 1:
        cases[_DISPLAYED_ROWS:] = [Case(r"\vdots", rf"\text{{{more} more cases}}")]
    latex = for_notebook(left + typesetting.braced(cases))
    return rf"$\displaystyle {latex}$" if len(latex) <= _DISPLAYED_CHARACTERS else None


def typeset(formula: str, left: str = "") -> str:
    """A formula from any `latex()` method as a fragment of a document that loads amsmath.

    Long lines are broken, and a long list of cases may run over several pages.

    Parameters
    ----------
    left
        LaTeX to put before the formula, such as ``"f(x) ="``.
    """
    return typesetting.displayed([typesetting.definition(left, typesetting.cases_of(formula))])


def latex(network: Model, digits: int, complete: bool) -> str:
    """The factorisation and then each CPD, as displays that need only amsmath."""
    if not isinstance(digits, int | np.integer) or digits < 1:
        raise SymMoTBFError(f"digits must be a positive whole number, not {digits!r}")
    cpds = [network[name] for name in network.order]
    inputs = [cpd.child for cpd in network.inputs.values() if cpd.value is None]
    random = [cpd for cpd in cpds if cpd.child not in inputs]
    blocks = [_definition(cpd, digits, complete) for cpd in cpds]
    if random:
        product = r" \, ".join(_density([cpd.child], cpd.parents) for cpd in random)
        joint = _density([cpd.child for cpd in random], inputs)
        blocks.insert(0, typesetting.definition(f"{joint} = ", [Case(product, "")]))
    return typesetting.displayed(blocks)


def _density(variables: Iterable[Variable], given: Sequence[Variable]) -> str:
    left, right = (", ".join(v.latex() for v in group) for group in (variables, given))
    return rf"p({left} \mid {right})" if given else f"p({left})"


def _equation(cpd: CPD, digits: int) -> tuple[str, list[Case]]:
    """A CPD's left side, with its relation, and the cases of its right side."""
    formula = cpd.latex(digits)
    # Some CPDs describe themselves in words, or by an equation of their own.
    is_statement = formula.startswith(("P(", r"\text{always", r"\text{held"))
    relation = r" \colon \quad " if is_statement else " = "
    return _density([cpd.child], cpd.parents) + relation, typesetting.cases_of(formula)


def _definition(cpd: Any, digits: int, complete: bool) -> list[str]:
    if hasattr(cpd, "boxes") and cpd.parents:
        return _tree_lines(cpd, digits, complete)
    if hasattr(cpd, "to_frame"):
        if (size := _n_coefficients(cpd)) > _MAX_TABLE_ENTRIES:
            raise TooLargeError(
                f"{cpd.title} has {size:,} entries; the limit for writing a table out is "
                f"{_MAX_TABLE_ENTRIES:,}"
            )
        n_rows = size // len(cpd.child.states)
        shown = n_rows if complete or size <= _MAX_TABLE_CELLS else min(n_rows, _DISPLAYED_ROWS)
        if arrays := typesetting.table(_table_rows(cpd, digits, shown), len(cpd.parents)):
            title = typesetting.hanging(_density([cpd.child], cpd.parents) + r" \colon")
            return title + arrays + _left_out(n_rows - shown, "rows")
    return typesetting.definition(*_equation(cpd, digits))


def _tree_lines(cpd: Any, digits: int, complete: bool) -> list[str]:
    """Each leaf once, under its boxes. A learned tree can have thousands of those."""
    boxes = list(cpd.boxes())
    n_leaves = len({leaf for _, leaf in boxes})
    n_cases = len(boxes) + n_leaves * (_n_pieces(cpd) or len(cpd.child.states))
    shown = boxes if complete or n_cases <= _MAX_TREE_CASES else boxes[:_SAMPLE_BOXES]
    conditions = defaultdict(list)
    for box, leaf in shown:
        conditions[leaf].append(LATEX.box(cpd.parents, box))
    # The child's name is in every term, so a letter stands for its value.
    taken = {variable.name for variable in cpd.variables}
    letter = next(
        (letter for letter in "xyzuvw" + string.ascii_letters if letter not in taken), "x"
    )
    given = ", ".join(parent.latex() for parent in cpd.parents)
    lines = typesetting.hanging(rf"p({cpd.child.latex()} = {letter} \mid {given}) \colon")
    for leaf, own in conditions.items():
        for number, condition in enumerate(filter(None, own)):
            lines += typesetting.hanging(rf"\text{{{'or' if number else 'where'} }} {condition}", 1)
        formula = cpd.leaf(leaf).rename({cpd.child.name: letter}).latex(digits)
        lines += typesetting.listed(typesetting.cases_of(formula), 3)
    return lines + _left_out(len(boxes) - len(shown), "boxes")


def _left_out(count: int, things: str) -> list[str]:
    return [rf"\quad \text{{\dots{{}} and {count:,} more {things}, not shown}}"] if count else []


def _table_rows(cpd: Any, digits: int, count: int) -> list[list[str]]:
    def entry(value: Any) -> str:
        if isinstance(value, float | np.floating):
            value = numbers.to_sympy(float(f"{value:.{digits}g}"))
        elif value.has(sympy.Float):
            value = sympy.nfloat(value, digits)
        return LATEX.formula(value, ())

    header = [*(parent.latex() for parent in cpd.parents), *map(latex_text, cpd.child.states)]
    keys = itertools.product(*(parent.states for parent in cpd.parents))
    rows = zip(keys, cpd.to_frame().to_numpy()[:count], strict=False)
    return [header, *([*map(latex_text, key), *map(entry, row)] for key, row in rows)]
