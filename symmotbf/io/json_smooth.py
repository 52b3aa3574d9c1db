"""A `SmoothCPD` as JSON fields: its knots and regressions, never the tables made of them."""

from __future__ import annotations

from dataclasses import asdict

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.checks import chosen
from symmotbf.io.guards import listed, unexpected, whole
from symmotbf.io.json_algebra import (
    from_fields,
    read_arithmetic,
    read_array,
    read_scalar,
    write_array,
)
from symmotbf.model.cpds.additive import Additive, Experts, Term
from symmotbf.model.cpds.scales import LogScale, NormalScores, Scale
from symmotbf.model.cpds.smooth import Index, Input, Limits, Link, SmoothCPD

Fields = dict[str, object]


def write_smooth(cpd: SmoothCPD) -> Fields:
    return {
        "arithmetic": cpd.arithmetic.value,
        "inputs": list(map(_write_input, cpd.inputs)),
        "index": cpd.index and _write_index(cpd.index),
        "classes": cpd.classes and _write_additive(cpd.classes),
        "knots": None if cpd.knots is None else cpd.knots.tolist(),
        "mixtures": list(map(_write_experts, cpd.mixtures)),
        "n_parameters": cpd.n_parameters,
        "n_rows": cpd.n_rows,
        "max_clique_entries": cpd.limits.entries,
        "max_intervals": cpd.limits.intervals,
        "lost": cpd.lost,
    }


def _write_input(own: Input) -> Fields:
    knots = {} if own.knots is None else {"knots": own.knots.tolist(), "atoms": list(own.atoms)}
    return {"typical": own.typical.tolist(), **knots}


def _write_index(index: Index) -> Fields:
    links = [
        {"parents": parents, "effects": list(map(write_array, effects)), "knots": knots.tolist()}
        for parents, effects, knots in index.links
    ]
    return {"links": links, "is_log": index.is_log, "variance": index.variance}


def _write_additive(functions: Additive) -> Fields:
    terms = [
        {"inputs": inputs, "loadings": write_array(loadings), "tables": write_array(tables)}
        for inputs, loadings, tables in functions.terms
    ]
    return {"intercepts": functions.intercepts.tolist(), "terms": terms}


def _write_experts(experts: Experts) -> Fields:
    numbers = asdict(experts.scale).items()
    scale = {name: x if isinstance(x, float) else write_array(x) for name, x in numbers}
    functions = _write_additive(experts.functions)
    return {"scale": experts.scale.name, **scale, "share": experts.share, "functions": functions}


def read_smooth(
    child: Variable,
    parents: list[Variable],
    *,
    arithmetic: object,
    inputs: object,
    mixtures: object,
    n_parameters: object,
    n_rows: object,
    max_clique_entries: object,
    lost: object,
    max_intervals: object = None,
    index: object = None,
    classes: object = None,
    knots: object = None,
) -> SmoothCPD:
    own = listed(inputs, "an input for each parent", len(parents))
    experts = [from_fields(_experts, fields) for fields in listed(mixtures, "a list of mixtures")]
    if experts and abs((total := sum(each.share for each in experts)) - 1) > 1e-9:
        raise unexpected(total, "shares that add up to one")
    intervals = None if max_intervals is None else whole(max_intervals, "a number of intervals")
    return SmoothCPD(
        child,
        parents,
        [from_fields(_input, *pair) for pair in zip(own, parents, strict=True)],
        None if index is None else from_fields(_index, index),
        None if classes is None else from_fields(_additive, classes),
        None if knots is None else _vector(knots),
        experts,
        whole(n_parameters, "a number of parameters"),
        whole(n_rows, "a number of rows"),
        Limits(whole(max_clique_entries, "a number of entries"), intervals),
        read_scalar(lost, False),
        read_arithmetic(arithmetic),
    )


def _vector(value: object, least: int = 1) -> Floats:
    if (array := read_array(value)).ndim != 1 or len(array) < least:
        raise unexpected(value, "a list of numbers")
    return array


def _positions(value: object) -> tuple[int, ...]:
    return tuple(whole(at, "the position of a parent") for at in listed(value, "positions"))


def _input(parent: Variable, *, typical: object, knots: object = None, atoms: object = ()) -> Input:
    if isinstance(parent, Discrete):
        whole(_vector(typical)[0].item(), "the position of a state", len(parent.states))
    places = tuple(_vector(atoms, 0).tolist())
    return Input(_vector(typical), None if knots is None else _vector(knots), places)


def _index(*, links: object, is_log: object, variance: object) -> Index:
    own = tuple(from_fields(_link, fields) for fields in listed(links, "a list of links"))
    if not own or not isinstance(is_log, bool):
        raise unexpected(is_log if own else links, "an index with links, and true or false")
    return Index(own, is_log, read_scalar(variance, False))


def _link(*, parents: object, effects: object, knots: object) -> Link:
    own = tuple(map(_vector, listed(effects, "a list of effects")))
    return Link(_positions(parents), own, _vector(knots))


def _additive(*, intercepts: object, terms: object) -> Additive:
    own = (from_fields(_term, fields) for fields in listed(terms, "a list of terms"))
    return Additive(_vector(intercepts), tuple(own))


def _term(*, inputs: object, loadings: object, tables: object) -> Term:
    return Term(_positions(inputs), read_array(loadings), read_array(tables))


def _experts(
    *,
    scale: object,
    share: object,
    functions: object,
    shift: object = None,
    values: object = None,
    scores: object = None,
) -> Experts:
    readers = {
        "raw": Scale,
        "log": lambda: LogScale(read_scalar(shift, False)),
        "normal": lambda: _normal_scores(_vector(values, 2), _vector(scores, 2)),
    }
    own = chosen(readers, scale, "a scale")()
    return Experts(own, read_scalar(share, False), from_fields(_additive, functions))


def _normal_scores(values: Floats, scores: Floats) -> NormalScores:
    if len(values) != len(scores) or any((x[1:] <= x[:-1]).any() for x in (values, scores)):
        raise unexpected(scores.tolist(), "a rising score for each of some rising values")
    return NormalScores(values, scores)
