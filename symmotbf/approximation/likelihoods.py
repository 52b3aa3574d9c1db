"""Likelihoods of real samples, whose closed forms are too long, too small or not MoTBFs.

Such a one is evaluated as a logarithm, and translated where it and the prior leave any mass.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from symmotbf.algebra.evaluation import logs_at, real_logs
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.regions.slanted import parse_any
from symmotbf.algebra.scaling import Scaled
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.approximation.interpolation import Function
from symmotbf.approximation.relative import relative_form
from symmotbf.approximation.source_cpd import SourceCPD
from symmotbf.approximation.sources import breaks_of, grid_about, logs_of, peaks_of, sign_and_log
from symmotbf.errors import SymMoTBFError
from symmotbf.model.cpd import CPD

# Up to these orders a likelihood is expanded, which is quick and, in rationals, exact.
_MAX_FLOAT_ORDER, _MAX_EXACT_ORDER = 40, 150
_SUM_ORDER = 12  # A sum with exponentials counts as this: their products multiply and cancel.
_LEAST_COEFFICIENT = 1e-150  # An expansion with none above it has lost some to underflow.
_DEPTH = 250.0  # How many nats further evidence may pull against the likelihood.
_COARSE = 8  # Of the grid that looks for peaks, only every so many points are taken.

States = tuple[tuple[Name, int], ...]  # of the discrete parents that are observed


@lru_cache(maxsize=16)
def likelihood_form(expr: sympy.Expr, prior: CPD, given: States, is_exact: bool) -> Scaled:
    """A likelihood on a CPD's continuous child: expanded if that is short, or else translated."""
    variable = prior.child
    expr = expr.doit() if expr.has(sympy.Product, sympy.Sum) else expr
    symbols = expr.free_symbols
    if len(symbols) != 1 or (x := min(symbols)).name != str(variable.name):
        return Scaled(parse_any(expr, [variable]), 0.0)
    if prior.n_rows:
        _refuse_to_outgrow(expr, x, prior, given)
    is_exact = is_exact and not expr.has(sympy.Float)
    if _order(expr) <= (_MAX_EXACT_ORDER if is_exact else _MAX_FLOAT_ORDER):
        try:
            form = parse_any(expr, [variable])
            if _will_do(form, prior):
                return Scaled(form, 0.0)
        except SymMoTBFError:
            pass  # it is no MoTBF, or else its translation finds the fault too
    try:
        with np.errstate(all="ignore"):
            return _translated(expr, x, prior, given)
    except (NameError, NotImplementedError, TypeError):
        reason = "it does not evaluate to real numbers"
    except SymMoTBFError as error:
        reason = str(error)
    raise SymMoTBFError(
        f"the likelihood cannot be used on {variable}: {reason}; if it is meant for only a part "
        "of that domain, write it as a Piecewise"
    )


def _refuse_to_outgrow(expr: sympy.Expr, x: sympy.Symbol, prior: Any, given: States) -> None:
    """Such is (1 − p)ⁿ past one, for a proportion that was learned with no stated domain."""
    log_prior, cuts = _prior_bound(prior, given)
    if len(cuts) < 2:
        return
    steps = (cuts[-1] - cuts[0]) * np.geomspace(1e-2, 1e9, 200)
    body, (low, high) = np.linspace(cuts[0], cuts[-1], 500), prior.child.ends(False)
    tails = [cuts[0] - steps] * (low == -math.inf) + [cuts[-1] + steps] * (high == math.inf)
    with np.errstate(all="ignore"), suppress(NameError, NotImplementedError, TypeError):
        function = sign_and_log(expr, x)
        peak = np.fmax.reduce(function(body)[1] + log_prior(body))
        for tail in tails:
            logs = np.broadcast_to(function(tail)[1], tail.shape)
            if logs[-1] > logs[-len(tail) // 4] + 1 and (logs + log_prior(tail) > peak).any():
                raise SymMoTBFError(
                    f"the likelihood on {prior.child.name!r} grows without bound, and would put "
                    "the posterior in the tail past the data that the prior was learned from; "
                    "learn it with a domain=, such as (0, 1), or write the likelihood in pieces"
                )


def _will_do(form: Form, prior: CPD) -> bool:
    """Whether an expansion is within floats, and does not outgrow a translation's made-up tail."""
    floats = form.as_float()
    if isinstance(getattr(prior, "source", None), SourceCPD):
        blocks = (block for basis in floats.bases.values() for _, block in basis.blocks())
        if any(block.rate and not block.integrable for block in blocks):
            return False
    size = abs(floats.coefficients).max(initial=0)
    return (form.exact and prior.arithmetic.held_exactly) or _LEAST_COEFFICIENT < size < math.inf


def _order(expr: Any) -> float:
    """About the degree of the expansion, found without making it."""
    if expr.is_Symbol or expr.is_number or isinstance(expr, sympy.exp):
        return expr.is_Symbol
    if expr.is_Pow and expr.exp.is_number:
        return abs(float(expr.exp)) * _order(expr.base)
    orders = list(map(_order, expr.args))
    if expr.is_Mul:
        return sum(orders)
    return max(orders, default=0) + _SUM_ORDER * (expr.is_Add and expr.has(sympy.exp))


def _translated(expr: sympy.Expr, x: sympy.Symbol, prior: Any, given: States) -> Scaled:
    function, (low, high) = sign_and_log(expr, x), prior.child.ends(False)
    log_prior, marks = _prior_bound(prior, given)
    logs = logs_of(function)

    def log_posterior(at: Floats) -> Floats:
        return logs(at) + log_prior(at)

    breaks = [at for at in breaks_of(expr, x) if low < at < high]
    centres = [0.0, low, high, *breaks]
    coarse = np.union1d(grid_about(centres, low, high, _COARSE), marks)
    sign, size = function(coarse)
    if (is_negative := (sign < 0) & (size > -np.inf)).any():
        raise SymMoTBFError(f"it is negative at {coarse[is_negative.argmax()]:.6g}")
    heights = np.nan_to_num(log_posterior(coarse), nan=-np.inf, neginf=-np.inf)
    if heights.max() == -np.inf:
        return Scaled(parse_any(sympy.S.Zero, [prior.child]), 0.0)
    masses = heights + np.log(np.gradient(coarse))
    if not np.isfinite(masses.max()) or abs(coarse[masses.argmax()]) > 1e150:
        raise SymMoTBFError("its integral against the prior diverges")
    peaks = peaks_of(log_posterior, coarse)
    grid = np.union1d(grid_about([*centres, *peaks], low, high, _COARSE // 2), coarse)
    return relative_form(prior.child, logs, grid, breaks, _DEPTH, log_prior)


def _prior_bound(cpd: Any, given: States) -> tuple[Function, list[float]]:
    """About the greatest log density that the hidden parents allow, and points that show it."""
    name, source = cpd.child.name, getattr(cpd, "source", None) or cpd
    form = next((f for f in reversed(cpd.factors() or ()) if f.names[-1] == name), None)
    marks = (
        [] if form is None else [c for c in map(float, form.bases[name].cuts) if abs(c) < math.inf]
    )
    has_table = not cpd.has_regions and all(isinstance(p, Discrete) for p in source.parents)
    if has_table and source.factors() is None:

        def greatest(at: Floats) -> Floats:
            columns = {parent: np.full(len(at), code) for parent, code in given}
            table = source.log_table({**columns, name: at}, len(at))[1]
            return np.fmax.reduce(table.reshape(len(at), -1), axis=1)

        return greatest, marks
    if form is None or source is not cpd or form.parameters:  # its tails are not known
        return lambda at: -4 * np.log1p(abs(at)), marks
    form = form.as_float()
    for parent, code in given:
        form = form.restricted(parent, code) if parent in form.names else form
    sizes = abs(form.coefficients).reshape(-1, form.coefficients.shape[-1]).max(axis=0)
    bound = Form([cpd.child], {name: form.bases[name]}, sizes)
    return lambda at: real_logs(logs_at(bound, {name: at})), marks
