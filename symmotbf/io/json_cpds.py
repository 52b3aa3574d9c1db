"""Each kind of CPD as JSON fields.

A kind is a class, a function from a CPD to its fields, and a function that takes the child, the
parents and, by keyword, those fields. Fields that are None are left out.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra import constants, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.variables import Continuous, Discrete
from symmotbf.approximation.distribution_cpd import DistributionCPD
from symmotbf.errors import SymMoTBFError
from symmotbf.io.guards import listed, whole
from symmotbf.io.json_algebra import (
    array_length,
    check_fields,
    read_arithmetic,
    read_array,
    read_bases,
    read_cuts,
    read_form,
    read_scalar,
    write_array,
    write_basis,
)
from symmotbf.io.json_expressions import (
    read_expression,
    read_number,
    read_state,
    write_expression,
    write_number,
    write_state,
)
from symmotbf.io.json_trees import read_tree, write_tree
from symmotbf.io.tables import table_size
from symmotbf.model.cpd import CPD, DECLARED_KINDS
from symmotbf.model.cpds.arguments import check_shape
from symmotbf.model.cpds.deterministic import DeterministicCPD
from symmotbf.model.cpds.form_cpd import FormCPD
from symmotbf.model.cpds.gaussian import MultiplexerCPD
from symmotbf.model.cpds.noisy_or import NoisyOrCPD
from symmotbf.model.cpds.softmax import MLPCPD
from symmotbf.model.cpds.tree import TreeCPD
from symmotbf.model.cpds.written import ExpressionCPD, InputCPD, TabularCPD, ThresholdCPD
from symmotbf.model.validation import validated

Fields = dict[str, Any]


class Kind(NamedTuple):
    cpd_class: type[CPD]
    write: Callable[[Any], Fields]
    read: Callable[..., CPD]


def _checked(form: Form) -> Form:
    """The form as a constructor would leave it, except that its last bits are not rescaled."""
    checked = validated(form)
    if checked is form or checked.bases != form.bases:
        return checked
    return form if np.allclose(checked.coefficients, form.coefficients, 1e-10, 0) else checked


def _holding(cpd_class: type[FormCPD], form: Form, **attributes: Any) -> CPD:
    """A CPD around this very form, where its constructor would derive a form from other input."""
    cpd = cpd_class.__new__(cpd_class)
    FormCPD.__init__(cpd, _checked(form))
    vars(cpd).update(attributes)
    return cpd


def _write_probabilities(cpd: FormCPD) -> Fields:
    return {"arithmetic": cpd.arithmetic.value, "probabilities": write_array(cpd.form.coefficients)}


def _write_table(cpd: TabularCPD) -> Fields:
    counts = None if cpd.counts is None else write_array(cpd.counts)
    return _write_probabilities(cpd) | {"counts": counts, "n_rows": cpd.n_rows}


def _read_table(
    child: Any,
    parents: Any,
    *,
    arithmetic: Any,
    probabilities: Any,
    counts: Any = None,
    n_rows: Any = None,
) -> CPD:
    if not all(isinstance(variable, Discrete) for variable in (child, *parents)):
        raise SymMoTBFError("a table needs discrete variables")
    form = read_form([*parents, child], {}, read_arithmetic(arithmetic), probabilities)
    if counts is not None:
        check_shape(counts := read_array(counts), parents, [len(child.states)], "the counts")
    n_rows = None if n_rows is None else whole(n_rows, "a number of rows")
    return _holding(TabularCPD, form, counts=counts, n_rows=n_rows)


def _write_threshold(cpd: ThresholdCPD) -> Fields:
    (basis,) = cpd.form.bases.values()
    return {"cuts": write_basis(basis)["cuts"]} | _write_probabilities(cpd)


def _read_threshold(
    child: Any, parents: Any, *, cuts: Any, arithmetic: Any, probabilities: Any
) -> CPD:
    if [type(variable) for variable in (child, *parents)] != [Discrete, Continuous]:
        raise SymMoTBFError("a threshold needs a discrete child and one continuous parent")
    held, (parent,) = read_arithmetic(arithmetic), parents
    basis = Basis.steps(read_cuts(parent, held.held_exactly, cuts), (), held.held_exactly)
    return _holding(
        ThresholdCPD, read_form([parent, child], {parent.name: basis}, held, probabilities)
    )


def _write_form(form: Form) -> Fields:
    return {
        "arithmetic": form.arithmetic.value,
        "bases": [write_basis(form.bases[name]) for name in form.names if name in form.bases],
        "coefficients": write_array(form.coefficients),
    }


def _read_form(variables: Any, arithmetic: Any, bases: Any, coefficients: Any) -> Form:
    held = read_arithmetic(arithmetic)
    return read_form(variables, read_bases(variables, held.held_exactly, bases), held, coefficients)


def _write_expression(cpd: ExpressionCPD) -> Fields:
    # Beside floats, `exact()` goes back to the formula as typed, so that is what is kept.
    if cpd.formula is None or cpd.form.exact:
        return _write_form(cpd.form)
    try:
        return {"formula": write_expression(cpd.formula)}
    except SymMoTBFError as error:
        raise SymMoTBFError(f"{error}; give the CPD a Potential of this formula") from None


def _read_expression(
    child: Any,
    parents: Any,
    *,
    formula: Any = None,
    arithmetic: Any = None,
    bases: Any = None,
    coefficients: Any = None,
) -> CPD:
    variables = [*parents, child]
    if formula is None:
        form = _read_form(variables, arithmetic, bases, coefficients)
        return _holding(ExpressionCPD, form, formula=None)
    if (arithmetic, bases, coefficients) != (None, None, None):
        raise SymMoTBFError("an expression has either a formula or coefficients, not both")
    reaches = {str(variable.name): _largest_state(variable) for variable in variables}
    return ExpressionCPD(child, read_expression(formula, reaches), parents)


def _largest_state(variable: Any) -> float:
    is_numeric = isinstance(variable, Discrete) and variable.is_numeric
    return float(max(map(abs, variable.states))) if is_numeric else 1.0


def _write_tree(cpd: TreeCPD) -> Fields:
    return {
        "tree": write_tree(cpd.tree, cpd.parents),
        "arithmetic": cpd.arithmetic.value,
        "basis": cpd.basis and write_basis(cpd.basis),
        "leaves": write_array(cpd.leaves),
        "n_parameters": int(cpd.n_parameters),
        "n_rows": int(cpd.n_rows),
    }


def _read_tree(
    child: Any,
    parents: Any,
    *,
    tree: Any,
    arithmetic: Any,
    basis: Any = None,
    leaves: Any,
    n_parameters: Any,
    n_rows: Any,
) -> CPD:
    leaf = Discrete(f"leaf of {child.name}", tuple(range(n_leaves := array_length(leaves))))
    stack = _read_form([leaf, child], arithmetic, [] if basis is None else [basis], leaves)
    if stack.parameters:
        raise SymMoTBFError("the leaves of a tree cannot have parameters")
    stack = _checked(stack)
    return TreeCPD(
        child,
        parents,
        read_tree(tree, parents, n_leaves),
        stack.coefficients,
        stack.bases.get(child.name),
        whole(n_parameters, "a number of parameters"),
        whole(n_rows, "a number of rows"),
    )


def _write_input(cpd: InputCPD) -> Fields:
    if cpd.value is None:
        return {}
    if isinstance(cpd.child, Discrete):
        return {"value": write_state(cpd.child.states[cpd.value])}
    return {"value": write_number(cpd.value)}


def _read_input(child: Any, parents: Any, *, value: Any = None) -> CPD:
    if parents:
        raise SymMoTBFError("an input has no parents")
    read = read_state if isinstance(child, Discrete) else read_number
    return InputCPD(child, None if value is None else read(value))


def _read_chances(values: list[Any], held: Arithmetic) -> list[Any]:
    """Single probabilities as a constructor takes them, with every digit."""
    chances = read_array(values, held.held_exactly)
    return list(numbers.elementwise(constants.to_sympy, chances) if held.held_exactly else chances)


def _write_noisy_or(cpd: NoisyOrCPD) -> Fields:
    leak, *activation = write_array(cpd.chances(cpd.arithmetic))
    return {"arithmetic": cpd.arithmetic.value, "activation": activation, "leak": leak}


def _read_noisy_or(child: Any, parents: Any, *, arithmetic: Any, activation: Any, leak: Any) -> CPD:
    held = read_arithmetic(arithmetic)
    leak, *activation = _read_chances([leak, *listed(activation, "a list of activations")], held)
    cpd = NoisyOrCPD(child, parents, activation=activation, leak=leak)
    return cpd.replaced(chance_form=cpd.chance_form.held_as(held))


def _write_deterministic(cpd: DeterministicCPD) -> Fields:
    return {
        "values": list(map(write_state, cpd.function.values())),
        "arithmetic": cpd.arithmetic.value,
        "noise": write_array(cpd.noise_form.coefficients)[0],
    }


def _read_deterministic(
    child: Any, parents: Any, *, values: Any, arithmetic: Any, noise: Any
) -> CPD:
    held = read_arithmetic(arithmetic)
    states = map(read_state, listed(values, "a value for each row", table_size(parents)))
    cpd = DeterministicCPD(child, lambda *_: next(states), parents, *_read_chances([noise], held))
    return cpd.with_noise(cpd.noise_form.held_as(held))


def _write_distribution(cpd: DistributionCPD) -> Fields:
    return _write_form(cpd.form) | {"tolerance": float(cpd.tolerance)}


def _read_distribution(
    child: Any, parents: Any, *, arithmetic: Any, bases: Any, coefficients: Any, tolerance: Any
) -> CPD:
    if not all(isinstance(parent, Discrete) for parent in parents):
        raise SymMoTBFError("the distributions can depend on discrete parents only")
    form = _read_form([*parents, child], arithmetic, bases, coefficients)
    return _holding(DistributionCPD, form, tolerance=read_scalar(tolerance, exact=False))


def _arrays(*names: str) -> Callable[[Any], Fields]:
    """A writer for a CPD that is just these arrays of floats."""
    return lambda cpd: {name: np.asarray(getattr(cpd, name), float).tolist() for name in names}


def _read_multiplexer(child: Any, parents: Any, *, variance: Any) -> CPD:
    switch, *inputs = parents or [None]
    return MultiplexerCPD(child, switch, inputs, read_array(variance))


def _write_perceptron(cpd: MLPCPD) -> Fields:
    layers = [[weights.tolist(), biases.tolist()] for weights, biases in cpd.layers]
    return {"activation": cpd.activation, "layers": layers}


def _read_perceptron(child: Any, parents: Any, *, activation: Any, layers: Any) -> CPD:
    pairs = [listed(pair, "weights and biases", 2) for pair in listed(layers, "a list of layers")]
    return MLPCPD(child, [list(map(read_array, pair)) for pair in pairs], parents, activation)


_KINDS = {
    "table": Kind(TabularCPD, _write_table, _read_table),
    "threshold": Kind(ThresholdCPD, _write_threshold, _read_threshold),
    "expression": Kind(ExpressionCPD, _write_expression, _read_expression),
    "tree": Kind(TreeCPD, _write_tree, _read_tree),
    "input": Kind(InputCPD, _write_input, _read_input),
    "noisy-or": Kind(NoisyOrCPD, _write_noisy_or, _read_noisy_or),
    "deterministic": Kind(DeterministicCPD, _write_deterministic, _read_deterministic),
    "distribution": Kind(DistributionCPD, _write_distribution, _read_distribution),
    "multiplexer": Kind(MultiplexerCPD, _arrays("variance"), _read_multiplexer),
    "perceptron": Kind(MLPCPD, _write_perceptron, _read_perceptron),
}


def kinds() -> dict[str, Kind]:
    """Every kind by its name: those written out here, and those that their classes declare."""
    return {name: _declared(*entry) for name, entry in DECLARED_KINDS.items()} | _KINDS


@cache
def _declared(cpd_class: Any, names: tuple[str, ...]) -> Kind:
    def read(child: Any, parents: Any, /, **fields: Any) -> CPD:
        check_fields(fields, dict.fromkeys(names, True))
        return cpd_class(child, parents=parents, **{n: read_array(fields[n]) for n in names})

    return Kind(cpd_class, _arrays(*names), read)
