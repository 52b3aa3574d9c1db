"""Room for what new data show: further states, and values beyond a learned domain."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import singledispatch
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from symmotbf.algebra.form import Form
from symmotbf.algebra.frames import new_states
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.checks import chosen
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.conditionals.frequencies import PSEUDOCOUNT
from symmotbf.learning.data.column_kinds import MAX_DECLARED_STATES
from symmotbf.learning.parameters.complete import read_frame
from symmotbf.learning.parameters.space import ParameterSpace
from symmotbf.learning.parameters.tables import is_smoothed
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.additive import Additive, Term
from symmotbf.model.cpds.form_cpd import FormCPD
from symmotbf.model.cpds.gaussian import GaussianCPD
from symmotbf.model.cpds.smooth import SmoothCPD
from symmotbf.model.cpds.softmax import MLPCPD, SoftmaxCPD
from symmotbf.model.cpds.written import InputCPD, TabularCPD

Variables: TypeAlias = Mapping[Name, Variable]

_SEED = 1e-12  # a new state's probability before it is learned, since EM cannot raise a zero
_RARE_LOGIT = 5.0  # below the lowest; any further, and gradients would be slow to raise it


def read_widened(
    space: ParameterSpace, frame: pd.DataFrame, unseen: str
) -> tuple[Variables, dict[Name, np.ndarray]]:
    """The model's variables with room for the frame's values, and its encoded columns."""
    chosen(dict.fromkeys(("add", "error", "ignore")), unseen, "unseen")
    variables, learners = dict(space.model.variables), space.summaries
    for name, variable in space.model.variables.items():
        is_open = isinstance(variable, Discrete) and variable.is_open and name in frame.columns
        if is_open and unseen == "add" and (higher := _higher_counts(variable, frame[name])):
            variables[name] = _with_states(space, variable, higher)
    try:
        columns = read_frame(variables, frame, "ignore" if unseen == "ignore" else "error")
    except SymMoTBFError:  # only now is it worth a second pass over the frame
        if unseen != "add":
            raise
        for name, states in new_states(variables, frame).items():
            variables[name] = _with_states(space, variables[name], states)
        columns = read_frame(variables, frame)
    for name, column in columns.items():
        if name in learners and isinstance(own := variables[name], Continuous) and own.is_learned:
            variables[name] = _reaching(own, column[~np.isnan(column)])
        own = variables[name]
        if name in learners and isinstance(own, Continuous) and own.step > 1:
            is_off_grid = (column[~np.isnan(column)] % own.step).any()
            variables[name] = replace(own, step=1) if is_off_grid else own
    return variables, columns


def _higher_counts(variable: Any, column: pd.Series) -> list[int]:
    """The counts from past an open variable's last state up to the column's highest."""
    values = pd.to_numeric(column, errors="coerce").dropna().astype(float)
    most = min(values[values % 1 == 0].to_numpy().max(initial=0), MAX_DECLARED_STATES - 1)
    return list(range(int(variable.states[-1]) + 1, int(most) + 1))


def _with_states(space: ParameterSpace, variable: Any, new: list) -> Discrete:
    model, learners = space.model, space.summaries
    for name in (variable.name, *model.children[variable.name]):
        if model.node_of(name).child.name not in learners and name not in model.inputs:
            raise _no_room(model[name], variable, new[0])
    states: list[Any] = [*variable.states, *new]
    is_sorted = variable.is_numeric and list(variable.states) == sorted(variable.states)
    return replace(variable, states=tuple(sorted(states) if is_sorted else states))


def _reaching(variable: Continuous, values: Floats) -> Continuous:
    """A domain that was the data's range grows with it; one with a tail gets a second."""
    low, high = variable.ends(False)
    least, most = values.min(initial=low), values.max(initial=high)
    if low <= least and most <= high:
        return variable
    return replace(variable, low=least if math.isfinite(high) else -math.inf, high=most)


def _no_room(cpd: CPD, variable: Discrete, state: object) -> SymMoTBFError:
    return SymMoTBFError(
        f"{variable.unknown(state)}, and {cpd.title} cannot learn a new one; "
        'unseen="ignore" treats it as unobserved'
    )


def recoded(column: np.ndarray, old: Variable, new: Variable) -> np.ndarray:
    """A complete encoded column, for the widened variable."""
    if isinstance(old, Discrete) and isinstance(new, Discrete) and old != new:
        return np.array([new.codes[state] for state in old.states])[column]
    return column


def _padded(
    array: np.ndarray, axis: int, old: Variable, variables: Variables, fill: Any = None
) -> np.ndarray:
    """The array with entries for a variable's new states: `fill`, or the mean of the others."""
    new = variables[old.name]
    if not (isinstance(old, Discrete) and isinstance(new, Discrete)) or old == new:
        return array
    mean = array.mean(axis, keepdims=True)
    extra = mean if fill is None else np.broadcast_to(fill, mean.shape)
    codes = [old.codes.get(state, -1) for state in new.states]
    return np.concatenate([array, extra], axis).take(codes, axis)


def _for_parents(array: np.ndarray, parents: Any, variables: Variables, fill: Any = None) -> Floats:
    for axis, parent in enumerate(parents):
        array = _padded(array, axis, parent, variables, fill)
    return array


def padded_counts(
    table: TabularCPD, counts: Floats, variables: Variables, pseudocount: float | None
) -> Floats:
    """Counts with entries for new states, which by default are smoothed if the table is."""
    fill = PSEUDOCOUNT * is_smoothed(table) if pseudocount is None else pseudocount
    return _for_parents(counts, table.variables, variables, fill)


def _family(cpd: CPD, variables: Variables) -> dict[str, Any]:
    parents = [variables[parent.name] for parent in cpd.parents]
    return {"child": variables.get(cpd.child.name, cpd.child), "parents": parents}


@singledispatch
def widened(cpd: CPD, variables: Variables) -> CPD:
    """The CPD over these variables. A parent's new state is average, and the child's is rare."""
    for old in cpd.variables:
        if isinstance(old, Discrete) and isinstance(new := variables[old.name], Discrete):
            for state in (state for state in new.states if state not in old.codes):
                raise _no_room(cpd, old, state)
    return cpd.replaced(**_family(cpd, variables))


@widened.register
def _(cpd: InputCPD, variables: Variables) -> CPD:
    return cpd.replaced(child=variables[cpd.child.name])


@widened.register
def _(cpd: FormCPD, variables: Variables) -> CPD:
    for old in cpd.variables:
        if isinstance(old, Continuous) and old != variables[old.name]:
            raise SymMoTBFError(
                f"the column {old.name!r} has values outside {old}, for which {cpd.title} was "
                "written; write it for a wider domain"
            )
    form = cpd.form.as_float()
    table = _for_parents(form.coefficients, cpd.parents, variables)
    if isinstance(cpd.child, Discrete):
        table = _padded(table, -1, cpd.child, variables, _SEED)
    form = Form([variables[name] for name in form.names], form.bases, table)
    if not isinstance(cpd, TabularCPD) or cpd.counts is None:
        return cpd.with_form(form)
    counts = padded_counts(cpd, cpd.counts, variables, None)
    if is_smoothed(cpd):
        table = counts / counts.sum(axis=-1, keepdims=True)
    return cpd.replaced(**_family(cpd, variables), probabilities=table, counts=counts)


@widened.register
def _(cpd: GaussianCPD, variables: Variables) -> CPD:
    parts = cpd.regression._asdict().items()
    arrays = {part: _for_parents(x, cpd.discrete_parents, variables) for part, x in parts}
    return cpd.replaced(**_family(cpd, variables), **arrays)


@widened.register
def _(cpd: SoftmaxCPD | MLPCPD, variables: Variables) -> CPD:
    *hidden, (weights, biases) = (
        [_for_parents(array, cpd.discrete_parents, variables) for array in layer]
        for layer in cpd.layers
    )
    rare = biases.mean(axis=-1, keepdims=True) - _RARE_LOGIT
    weights = _padded(weights, -2, cpd.child, variables)
    biases = _padded(biases, -1, cpd.child, variables, rare)
    if isinstance(cpd, SoftmaxCPD):
        return cpd.replaced(**_family(cpd, variables), intercept=biases, weights=weights)
    return cpd.replaced(**_family(cpd, variables), layers=[*hidden, (weights, biases)])


@widened.register
def _(cpd: SmoothCPD, variables: Variables) -> CPD:
    def padded(array: Floats, first_axis: int, inputs: tuple[int, ...]) -> Floats:
        for axis, at in enumerate(inputs, first_axis):
            if at < len(cpd.parents):
                array = _padded(array, axis, cpd.parents[at], variables)
        return array

    def for_parents(functions: Additive) -> Additive:
        terms = (Term(t.inputs, t.loadings, padded(t.tables, 1, t.inputs)) for t in functions.terms)
        return Additive(functions.intercepts, tuple(terms))

    index, classes, knots, child = cpd.index, cpd.classes, cpd.knots, variables[cpd.child.name]
    if index:
        links = (
            link._replace(
                effects=tuple(
                    padded(effect, 0, (at,))
                    for at, effect in zip(link.parents, link.effects, strict=True)
                )
            )
            for link in index.links
        )
        index = index._replace(links=tuple(links))
    if classes:
        intercepts, terms = for_parents(classes)
        classes = Additive(
            _padded(intercepts, 0, cpd.child, variables, intercepts.min() - _RARE_LOGIT),
            tuple(t._replace(loadings=_padded(t.loadings, 0, cpd.child, variables)) for t in terms),
        )
    if knots is not None and isinstance(child, Continuous):
        knots = np.union1d(knots, [end for end in child.ends(False) if math.isfinite(end)])
    mixtures = [m._replace(functions=for_parents(m.functions)) for m in cpd.mixtures]
    parts = {"index": index, "classes": classes, "knots": knots, "mixtures": mixtures}
    return cpd.replaced(**_family(cpd, variables), **parts)
