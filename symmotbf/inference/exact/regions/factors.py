"""The factors of a query that has equations or slanted regions, before evidence has values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from symmotbf.algebra.form import Form
from symmotbf.algebra.regions.roots import is_smooth
from symmotbf.algebra.splines import factored, in_pieces
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.approximation.translation import extent_of
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.inference.exact.query import Query
from symmotbf.inference.planning.components import hidden_components
from symmotbf.inference.planning.schedule import eliminate
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.equation import EquationCPD
from symmotbf.model.cpds.gaussian import regression_of
from symmotbf.model.cpds.steps import Step
from symmotbf.model.slanted import SlantedCPD

_MOST_PIECES = 16  # that a variable counts for in a plan: most combinations of more are empty
_THIN_TAIL = 1e-4  # of a tail, which itself holds little: past that a count is not rounded
_MAX_JOINT = 3  # continuous variables in the posterior that stands for a part of the network


class Factor(NamedTuple):
    """`source` is a `Form`, a `Step`, a CPD, or the `Query` of a part that has no regions."""

    source: Any
    variables: Sequence[Variable]
    heads: Sequence[Variable]  # those whose distribution it is


def factors_of(query: Query) -> list[Factor]:
    parts = list(_plain_parts(query))
    model, factors = query.model, []
    translated = [model[name] for name in query.names if is_read_from_source(model[name], query)]
    covered = {name for part in parts for name in part.names}
    covered.update(cpd.child.name for cpd in translated)
    factors += [Factor(cpd, cpd.variables, [cpd.child]) for cpd in translated]
    for part in parts:
        variables = [model.variables[name] for name in part.groups[0]]
        factors.append(Factor(part, variables, variables))
    rest = replace(query, names=[name for name in query.names if name not in covered])
    forms, others = rest.factors
    factors += [Factor(f, f.variables, f.variables[-1:]) for form in forms for f in factored(form)]
    for cpd in others:
        for source in cpd.steps if isinstance(cpd, EquationCPD) else [cpd]:
            _require_supported(source, cpd, query)
            if isinstance(source, Step) and source.expr is None:
                source = source.rounding_within(*_range(source.parents[0], query))
            factors.append(Factor(source, source.variables, source.variables[-1:]))
    return factors


def _range(variable: Any, query: Query) -> tuple[float, float]:
    """Where a variable has all but next to none of its mass."""
    forms = query.model.factors(variable.name, query.evidence.arithmetic) or ()
    own = (in_pieces(f) for f in forms if f.names[-1] == variable.name and not f.parameters)
    form = next(own, None)
    return (
        extent_of(form.as_float().bases[variable.name], _THIN_TAIL)
        if form
        else variable.ends(False)
    )


def is_read_from_source(cpd: CPD, query: Query) -> bool:
    """Quadrature takes a translation's original, which is smoother, and right in its tails."""
    if getattr(cpd, "source", None) is None or query.evidence.arithmetic.held_exactly:
        return False
    has_atoms = isinstance(cpd.child, Continuous) and cpd.child.atoms
    is_joint = any(sum(n not in query.model.codes for n in group) > 1 for group in query.groups)
    return not (is_joint or has_atoms) and bool(query.hidden_continuous(cpd))


def _require_supported(source: Any, cpd: CPD, query: Query) -> None:
    if isinstance(source, Step):
        is_hidden = any(
            isinstance(p, Continuous) and p.name not in query.evidence.points
            for p in source.parents
        )
        is_supported = not is_hidden or all(map(is_smooth, source.curves))
        if source.child is not cpd.child and str(source.child.name) in query.model:
            raise SymMoTBFError(f"{cpd.title} needs the name {str(source.child.name)!r} for itself")
    else:
        is_known = isinstance(cpd, SlantedCPD) or regression_of(cpd) is not None
        is_supported = (
            is_known or isinstance(cpd.child, Discrete) or not query.hidden_continuous(cpd)
        )
    if not is_supported:
        raise TooLargeError(f"{cpd.title} has no exact answer on regions; use ForwardSampling")


def _plain_parts(query: Query) -> Iterator[Query]:
    """In floats, the connected MoTBF networks above all regions, each asked for what the rest uses.

    Tables answer those far faster than products of forms would.
    """
    model, evidence = query.model, query.evidence
    if evidence.arithmetic.held_exactly or query.method != "auto":
        return
    plain: dict[Name, None] = {}
    for name in query.names:
        parents = (p in plain or p in evidence.points for p in model.parents[name])
        if (
            all(parents)
            and model.factors(name, evidence.arithmetic)
            and not is_read_from_source(model[name], query)
        ):
            plain[name] = None
    hidden = frozenset(name for name in plain if name not in evidence.points)
    used = {member for name in query.names if name not in plain for member in model.parents[name]}
    used.update(name for group in query.groups for name in group)
    touching = [name for name in plain if not hidden.isdisjoint(model.family(name))]
    for members, names in hidden_components(model.parents, touching, hidden, hidden):
        group = tuple(name for name in names if name in members and name in used)
        n_continuous = sum(name not in model.codes for name in group)
        n_factors = sum(len(model.factors(name, evidence.arithmetic) or ()) for name in names)
        if n_factors > 1 and 0 < n_continuous <= _MAX_JOINT and len(group) <= _MAX_JOINT + 1:
            own = evidence.with_weights_on(names)
            yield replace(
                query, names=names, groups=[group], evidence=own, scheduler=eliminate, n_rows=None
            )


def sizes_of(factors: Sequence[Factor]) -> dict[Name, int]:
    """Each variable's states, or about how many pieces its density has."""
    sizes: dict[Name, int] = {}
    for source, variables, _ in factors:
        for variable in variables:
            if isinstance(variable, Discrete):
                sizes[variable.name] = len(variable.states)
                continue
            size = _MOST_PIECES
            if isinstance(source, Form):
                size = 1 + sum(map(bool, source.bases[variable.name].terms))
            elif isinstance(source, Step):  # whose kinks lie where those of its parents meet
                size = 1
                for parent in source.parents if variable is source.child else ():
                    size *= sizes.get(parent.name, 1)
            sizes[variable.name] = min(max(size, sizes.get(variable.name, 2)), _MOST_PIECES)
    return sizes


def with_atoms(factors: Sequence[Factor]) -> set[str]:
    """The continuous variables that may have a mass at some point."""
    found: set[str] = set()
    for source, _, heads in factors:
        found.update(str(v.name) for v in heads if isinstance(v, Continuous) and v.atoms)
        if isinstance(source, Step) and isinstance(source.child, Continuous):
            formulas = (case.formula for case in source.cases)
            names = (
                {*map(str, f.free_symbols)} if hasattr(f, "free_symbols") else {*f.names}
                for f in formulas
            )
            if any(own <= found or (source.curves and own & found) for own in names):
                found.add(str(source.child.name))
    return found
