"""What a notebook shows of a network or a CPD, cut short."""

from __future__ import annotations

import html
from collections.abc import Sequence

import pandas as pd

from symmotbf.algebra.latex import notebook_formula
from symmotbf.display.protocols import CPDLike, NetworkLike, TabularCPDLike
from symmotbf.display.reports import typesetting
from symmotbf.display.reports.document import DISPLAYED_ROWS, MAX_TABLE_ENTRIES, equation
from symmotbf.display.reports.summary import summary
from symmotbf.display.reports.typesetting import FormulaCase

_DISPLAYED_CHARACTERS = 4_000
_MAX_DISPLAYED_COEFFICIENTS = 400
_CELL_CHARACTERS = 60


def _html(frame: pd.DataFrame, title: str) -> str:
    """A frame under a title, cut short. The class keeps MathJax off users' dollar signs."""
    short = frame.to_html(
        max_rows=DISPLAYED_ROWS, max_cols=12, float_format="{:.4g}".format, border=0
    )
    heading = f"<p>{html.escape(_shortened(title, 3 * _CELL_CHARACTERS))}</p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{short}</div>'


def _shortened(cell: object, most: int = _CELL_CHARACTERS) -> str:
    text = "" if pd.isna(cell) else str(cell)
    return text if len(text) <= most else text[: most - 1] + "…"


def _summary_html(cpds: Sequence[CPDLike], title: str) -> str:
    return _html(summary(cpds).astype(object).map(_shortened), title)


def network_html(network: NetworkLike) -> str:
    """The notebook display of a network: its summary, cut short."""
    return _summary_html(network.cpds, repr(network).partition("\n")[0])


def table_html(cpd: TabularCPDLike) -> str | None:
    is_short = cpd.sizes.coefficients <= MAX_TABLE_ENTRIES
    return _html(cpd.to_frame(), cpd.title) if is_short else cpd_html(cpd)


def cpd_html(cpd: CPDLike) -> str | None:
    """A summary, for a CPD whose formula is too long to show."""
    return None if cpd_latex(cpd) else _summary_html([cpd], cpd.title)


def cpd_latex(cpd: CPDLike) -> str | None:
    """The notebook display of a CPD's first cases; None if even those are too long."""
    is_formula = cpd.latex_relation.strip() == "="  # and not a statement, which is short
    if is_formula and cpd.sizes.coefficients > _MAX_DISPLAYED_COEFFICIENTS:
        return None
    left, cases = equation(cpd, 4)
    if (more := len(cases) - DISPLAYED_ROWS) > 1:
        cases[DISPLAYED_ROWS:] = [FormulaCase(r"\vdots", rf"\text{{{more} more cases}}")]
    latex = notebook_formula(left + typesetting.braced(cases))
    return latex if len(latex) <= _DISPLAYED_CHARACTERS else None
