"""Forward sampling with likelihood weights, and draws from the exact posterior."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra.evaluation import Columns, logs_at, real_logs
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.checks import checked_size, generator, require_numbers
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError, TooLargeError
from symmotbf.inference.approximate.defensive import Proposal, rival_weight, with_proposals
from symmotbf.inference.approximate.equations import EquationSampler, Rows, observed_equations
from symmotbf.inference.approximate.posteriors import sampled_distribution, with_atoms_found
from symmotbf.inference.engine import Engine, Groups, Total
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.configurations import draw_ancestors
from symmotbf.inference.exact.engines import VariableElimination
from symmotbf.model.model import Model

# Few enough rows for a CPD's working arrays to stay in the processor's cache.
_CHUNK_ROWS = 1 << 14
_LEAST_LOG_WEIGHT = -1e10  # Below it, rounding blurs the differences between log weights.
# With fewer effective draws, the heaviest have not been seen: estimates and errors are both wrong.
_LEAST_EFFECTIVE_SIZE = 20
_LEAST_EFFECTIVE_SHARE = 0.2  # A sample that is merely small has not collapsed.
# Rejection is given up once so many batches of so many rows have kept too few of each.
_MAX_REJECTION_BATCHES, _REJECTION_ROWS, _LEAST_KEPT = 50, 1 << 16, 20
_MOST_UNSEEN = 0.2
_REMEDY = "use an exact engine or GibbsSampling, or raise size"


def draw_forward(
    model: Model, names: Sequence[Name], given: Columns, size: int, rng: np.random.Generator
) -> dict[Name, np.ndarray]:
    """Encoded columns for `names`, parents first: those given, and draws of the others."""
    cpds = [model[name] for name in names if name not in given]
    columns = dict(given)
    for cpd in cpds:
        columns[cpd.child.name] = np.empty(
            size, np.intp if isinstance(cpd.child, Discrete) else float
        )
    for start in range(0, size, _CHUNK_ROWS):
        chunk = {name: column[start : start + _CHUNK_ROWS] for name, column in columns.items()}
        for cpd in cpds:
            chunk[cpd.child.name][:] = cpd.draw(chunk, min(_CHUNK_ROWS, size - start), rng)
    return columns


def draw_posterior(model: Model, findings: Findings, size: int, rng: Any) -> dict[Name, np.ndarray]:
    """Independent encoded draws of every variable from the exact posterior."""
    size, rng = checked_size(size), generator(rng)
    names = model.ancestors([*findings.points, *findings.weights])
    try:
        given = draw_ancestors(model, findings, size, rng)
    except SymMoTBFError as error:
        if isinstance(error, ImpossibleEvidenceError) or model.with_regions.isdisjoint(names):
            raise
        given = _by_rejection(model, names, findings, size, rng)
    return draw_forward(model, model.order, given, size, rng)


def _by_rejection(
    model: Model, names: Sequence[Name], findings: Findings, size: int, rng: np.random.Generator
) -> dict[Name, np.ndarray]:
    """Each weighted draw is kept with a chance of its weight over the greatest so far.

    This is empirical supremum rejection sampling (Caffo, Booth and Davison, 2002).
    """
    sampler, top = ForwardSampling(model, _REJECTION_ROWS, rng), -math.inf
    columns, marks = dict[Name, np.ndarray](), np.zeros(0)
    for batch in range(1, _MAX_REJECTION_BATCHES + size // _LEAST_KEPT):
        drawn, logs = sampler.weighted_rows(names, findings, rng)
        top, marks = max(top, logs.max()), np.append(marks, logs + rng.exponential(size=len(logs)))
        is_kept = marks > top
        columns = {n: np.append(columns.get(n, x[:0]), x)[is_kept] for n, x in drawn.items()}
        if len(marks := marks[is_kept]) >= max(size, 1):
            return {name: column[:size] for name, column in columns.items()}
        if batch >= _MAX_REJECTION_BATCHES and len(marks) < _LEAST_KEPT * batch:
            break
    if not marks.size and not VariableElimination(model).total(findings).value:
        raise findings.impossible(model)
    raise TooLargeError(
        "the evidence is too unlikely for independent draws through equations or slanted regions; "
        "use query(), or the weighted draws of ForwardSampling"
    )


def refuse_exact_functions(model: Model, findings: Findings, solved: Collection[Name] = ()) -> None:
    """Draws of its parents will never give the observed value of an exact function of them."""
    for name in findings.points.keys() - solved:
        if model[name].is_singular and not findings.points.keys() >= set(model.parents[name]):
            remedy = "ForwardSampling" if model[name].has_regions else "give it some variance"
            raise SymMoTBFError(
                f"{name!r} is observed, and is an exact function of its parents, which draws "
                f"cannot hit by chance; use VariableElimination, or {remedy}"
            )


def refuse_collapsed(weights: Floats, remedy: str) -> None:
    """Refuse a sample in which a few rows have nearly all of the weight."""
    effective = weights.sum() ** 2 / (weights @ weights) if weights.size else 0
    if effective < min(_LEAST_EFFECTIVE_SIZE, _LEAST_EFFECTIVE_SHARE * weights.size):
        raise SymMoTBFError(
            f"the weights have collapsed: {weights.size:,} draws have an effective size of "
            f"{effective:.1f}, since the evidence is unlikely; {remedy}"
        )


class WeightedSample(NamedTuple):
    columns: dict[Name, np.ndarray]
    weights: Floats  # they sum to one
    log_evidence: float
    unseen: float = 0.0  # the weight that one draw could have, which the sample may well lack


class Sampler(Engine):
    """An engine of `size` draws, whose every query starts from the same state of `rng`."""

    def __init__(self, network: Model, size: int = 100_000, rng: Any = None) -> None:
        super().__init__(network)
        require_numbers(network.parameters, type(self).__name__)
        self.size = checked_size(size, least=1)
        self._seed = generator(rng).integers(1 << 63, size=2)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)


class ForwardSampling(Sampler):
    """Draws variables after their parents, and weights each row by the evidence's likelihood.

    This is likelihood weighting (Koller and Friedman, section 12.2). A few rows try the rare
    states of discrete causes. Where the weights collapse onto a few rows, it refuses.
    Every query starts from the same state of `rng`, so asking twice gives the same answer.
    """

    def draw(self, names: Sequence[Name], findings: Findings) -> WeightedSample:
        """Weighted draws of the named variables, those with evidence, and their ancestors."""
        model, size = self.network, self.size
        names = model.ancestors([*names, *findings.points, *findings.weights])
        columns, logs = self.weighted_rows(names, findings, self._generator())
        if not (top := logs.max()) > -math.inf:
            self._explain_no_weight(findings)
            return WeightedSample(columns, np.zeros(size), -math.inf)
        if top < _LEAST_LOG_WEIGHT:
            raise SymMoTBFError(
                "the evidence is too far out for weights to tell draws apart; use an exact engine"
            )
        weights = np.exp(logs - top)
        weights, log_evidence = weights / weights.sum(), top + math.log(weights.mean())
        unseen = rival_weight(with_proposals(model, findings), findings, columns, weights)
        return WeightedSample(columns, weights, log_evidence, unseen)

    def weighted_rows(
        self, names: Sequence[Name], findings: Findings, rng: np.random.Generator
    ) -> Rows:
        """Columns for `names`, which have parents first, and each row's log weight."""
        model, size = with_proposals(self.network, findings), self.size
        equations = observed_equations(model, findings)
        refuse_exact_functions(model, findings, equations)
        weigh = partial(log_weights, model, findings)
        if equations and (rows := EquationSampler(model, names, findings).draw(size, rng, weigh)):
            return rows
        columns = draw_forward(model, names, findings.columns(size), size, rng)
        return columns, weigh(columns, size)

    def _explain_no_weight(self, findings: Findings) -> None:
        """Refuse evidence that no draw met, unless it is known to be impossible."""
        try:
            if not VariableElimination(self.network).total(findings).value:
                return
            verdict = "it is possible but too unlikely"
        except SymMoTBFError:
            verdict = "it is impossible or very unlikely"
        raise SymMoTBFError(
            f"none of {self.size:,} draws fits the evidence: {verdict}; raise size, or use an "
            "exact engine or the network's sample()"
        )

    def posteriors(self, groups: Groups, findings: Findings) -> list[Any]:
        sample = self.draw([name for group in groups for name in group], findings)
        if sample.log_evidence == -math.inf:
            raise findings.impossible(self.network)
        _refuse_unseen(sample)
        refuse_collapsed(sample.weights, _REMEDY)
        return [self.posterior(group, sample) for group in groups]

    def posterior(self, names: Sequence[Name], sample: WeightedSample) -> Any:
        """The distribution of some of a sample's variables."""
        variables, columns = [self.network.variables[name] for name in names], dict(sample.columns)
        for at, name in enumerate(names if self.network.with_regions else ()):
            variables[at], columns[name] = with_atoms_found(
                variables[at], columns[name], sample.weights
            )
        return sampled_distribution(variables, columns, sample.weights)

    def total(self, findings: Findings) -> Total:
        sample = self.draw((), findings)
        _refuse_unseen(sample)
        # A few equal hits count a rare event fairly, so only the rows that fit are judged.
        refuse_collapsed(sample.weights[sample.weights > 0], _REMEDY)
        return Total.of_log(sample.log_evidence)


def _refuse_unseen(sample: WeightedSample) -> None:
    if sample.unseen > _MOST_UNSEEN:
        raise SymMoTBFError(
            "the evidence is so unlikely that a rare state explains it, and so might a tail that "
            f"no draw has reached; {_REMEDY}"
        )


def log_weights(
    model: Model, findings: Findings, columns: Columns, size: int, solved: Collection[Name] = ()
) -> Floats:
    """Of rows as if drawn from a model with its proposals, but for equations `solved` in them."""
    logs = np.zeros(size)
    for cpd in model.cpds:
        if isinstance(cpd, Proposal):
            logs += cpd.log_ratio(columns)
    for name in findings.points:
        logs += 0 if name in solved else model[name].log_density(columns)
    for form in findings.weights.values():
        logs += weight_logs(form.as_float(), columns)
    return logs


def weight_logs(form: Form, columns: Columns) -> Floats:
    """The log of a set, an interval or a likelihood, in floats, at each row."""
    return real_logs(logs_at(form, {name: columns[name] for name in form.names}))
