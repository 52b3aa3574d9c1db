"""Exact diagnosis in two-layer noisy-OR networks, by sums of non-negative terms only."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.constants import in_own_context
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Number
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.inference.engine import Engine, Groups, Total
from symmotbf.inference.evidence import Findings
from symmotbf.model.cpds.noisy_or import NoisyOrCPD
from symmotbf.model.distributions import DiscreteDistribution, distribution_of
from symmotbf.model.model import Model

# Every factor is at most one, so nothing that matters has underflowed in a total above this.
_LEAST_FLOAT_TOTAL = 1e-250
# How many floats an exact or wide number counts as against `max_entries`.
_OBJECT_COST = 64

_History = list[tuple[np.ndarray, list[Name]]]  # The table and its axes before each turn.


class Quickscore(Engine):
    r"""Exact inference in a network of binary root "diseases" and noisy-OR leaf "findings".

    Negative findings are folded into the diseases' priors. The diseases then take turns to fire,
    while a table holds the probability of each subset of the positive findings having been caused
    so far. A pass in each direction gives the posteriors of all diseases. Unlike the alternating
    sum of Heckerman's (1989) algorithm, nothing is subtracted, so no digits are lost.

    With $n$ diseases and $k$ positive or soft findings, the tables have at most
    $n 2^k$ entries; far fewer where findings have few causes, since a finding is in the
    table only from its first cause to its last. An unobserved finding costs one more pass, which
    `marginals` makes when that posterior is first used.

    Parameters
    ----------
    max_entries
        The limit on the entries of all tables together, by default the network's (2**27: any 20
        positive findings of 128 diseases). Exact numbers count 64 times.
    """

    def __init__(self, network: Model, max_entries: int | None = None) -> None:
        super().__init__(network)
        self.max_entries = max_entries or network.max_entries
        for cpd in network.cpds:
            if not cpd.parents:
                if isinstance(cpd.child, Discrete) and len(cpd.child.states) == 2:
                    continue
                fault = f"the root {cpd.child.name!r} is not binary"
            elif not isinstance(cpd, NoisyOrCPD):
                fault = f"{cpd.title} is not a noisy-OR"
            elif deep := [p.name for p in cpd.parents if network[p.name].parents]:
                fault = f"{deep[0]!r} has both parents and children"
            else:
                continue
            raise SymMoTBFError(
                f"Quickscore needs binary roots with noisy-OR leaves, and {fault}; "
                "use VariableElimination or ShenoyShafer"
            )

    @in_own_context
    def total(self, findings: Findings) -> Total:
        folded = _FoldedEvidence(self, findings)
        if not folded.is_possible:
            return Total(numbers.convert(0, folded.exact))
        total = folded.scale * folded.run(lambda sweep: sweep.forward())[()]
        return Total(total) if folded.exact else Total(1.0, float(gmpy2.log(total)))

    @in_own_context
    def posteriors(self, groups: Groups, findings: Findings) -> list[Any]:
        folded = _FoldedEvidence(self, findings)
        if not folded.is_possible:
            raise findings.impossible(self.network)
        if len(groups) == 1 or any(len(group) > 1 for group in groups):
            return [distribution_of(folded.joint(group)) for group in groups]
        odds = dict(zip(folded.priors, folded.run(lambda sweep: sweep.diseases()), strict=True))
        return [
            distribution_of(folded.normalised([name], odds[name]))
            if name in odds
            else FindingDistribution(partial(folded.joint, (name,)))
            for (name,) in groups
        ]


class FindingDistribution(DiscreteDistribution):
    """The posterior of a finding, computed when it is first used."""

    def __init__(self, compute: Callable[[], Form]) -> None:
        self._compute = compute

    @cached_property
    def form(self) -> Form:
        return self._compute()


class _Finding(NamedTuple):
    leak: Number
    causes: dict[Name, Number]  # the activations of the diseases that may be present
    weights: Sequence[Number]  # that the evidence gives to off and on


class _FoldedEvidence:
    """The evidence, with all that factorises folded into the priors of the diseases."""

    def __init__(self, engine: Quickscore, findings: Findings) -> None:
        self.model, self.max_entries, self.findings = engine.network, engine.max_entries, findings
        self.exact = findings.arithmetic.held_exactly
        self.scale = self._held(numbers.convert(1, self.exact))
        self.priors = {c.child.name: self._prior(c) for c in self.model.cpds if not c.parents}
        observed = [n for n in (*findings.points, *findings.weights) if n not in self.priors]
        is_negative = {name: not self._weights(name)[1] for name in observed}
        for name in filter(is_negative.get, observed):
            self._fold_negative(self._finding(name))
        self.priors = {name: self._shares(prior) for name, prior in self.priors.items()}
        self.tracked = {name: self._finding(name) for name in observed if not is_negative[name]}
        self.is_possible = bool(self.scale) and all(
            one.weights[0] or one.leak or one.causes for one in self.tracked.values()
        )
        for name, one in self.tracked.items():
            self.tracked[name] = one._replace(weights=self._shares(one.weights))

    def _held(self, value: Number) -> Number:
        """Thousands of negative findings would underflow floats, but not `mpfr`."""
        return value if self.exact else gmpy2.mpfr(value)

    def _weights(self, name: Name) -> list[Number]:
        findings = self.findings
        if name in findings.weights:
            weights = findings.weights[name].held_as(findings.arithmetic).coefficients
        else:
            allowed = (int(findings.points.get(name, code) == code) for code in (0, 1))
            weights = np.array([numbers.convert(n, self.exact) for n in allowed], object)
        return [self._held(weight) for weight in weights]

    def _prior(self, cpd: Any) -> list[Number]:
        name = cpd.child.name
        weights, forms = self._weights(name), self.model.factors(name, self.findings.arithmetic)
        if forms == [] and name not in self.findings.points:
            raise cpd.unobserved()
        if forms == []:
            return weights
        prior = forms[0].coefficients if forms else np.exp(cpd.log_table({}, 1)[1][0])
        return [weight * share for weight, share in zip(weights, prior.tolist(), strict=True)]

    def _finding(self, name: Name) -> _Finding:
        cpd = self.model[name]
        leak, *activations = cpd.chances(self.findings.arithmetic).tolist()
        pairs = zip((parent.name for parent in cpd.parents), activations, strict=True)
        causes = {cause: chance for cause, chance in pairs if chance and self.priors[cause][1]}
        return _Finding(leak, causes, self._weights(name))

    def _fold_negative(self, finding: _Finding) -> None:
        self.scale *= finding.weights[0] * (1 - finding.leak)
        for cause, chance in finding.causes.items():
            self.priors[cause][1] *= 1 - chance

    def _shares(self, weights: Sequence[Number]) -> list[Number]:
        """Float weights scaled to add up to one, with the factor moved to `scale`."""
        total = weights[0] + weights[1]
        if self.exact and total:
            return list(weights)
        self.scale *= total
        return [weight / total if total else weight for weight in weights]

    def run(self, compute: Callable[[_Sweep], np.ndarray], kept: Sequence[Name] = ()) -> np.ndarray:
        """A result in floats, or in wider numbers where floats have underflowed."""
        tracked = self.tracked | {
            name: self._finding(name)
            for name in kept
            if name not in self.priors and name not in self.tracked
        }
        if not self.exact:
            sweep = _Sweep(self.priors, tracked, kept, 1.0, self.max_entries)
            result = compute(sweep)
            if sweep.total > _LEAST_FLOAT_TOTAL:
                return result
        one = self._held(numbers.convert(1, self.exact))
        return compute(_Sweep(self.priors, tracked, kept, one, self.max_entries // _OBJECT_COST))

    @in_own_context
    def joint(self, names: Sequence[Name]) -> Form:
        """The posterior of diseases and findings together."""
        weights = self.findings.weights
        negative = [n for n in names if n in weights and n not in self.priors | self.tracked]
        kept = [name for name in names if name not in negative]
        table = self.run(lambda sweep: sweep.forward(), kept)
        for _ in negative:  # already folded in, and certainly off
            table = np.multiply.outer(table, np.array([1, 0]))
        return self.normalised([*kept, *negative], table).ordered(names)

    def normalised(self, names: Sequence[Name], table: np.ndarray) -> Form:
        variables = [self.model.variables[name] for name in names]
        shares = numbers.array(table / table.sum(), self.exact)
        return Form(variables, {}, shares, self.findings.arithmetic)


class _Turn(NamedTuple):
    """One disease's turn, and the findings of which it is the first and the last cause."""

    disease: Name
    opened: list[Name]
    closed: list[Name]


class _Sweep:
    """The passes over the diseases. A table has an axis, off and on, for each name in `axes`.

    All numbers take the type of `one`.
    """

    def __init__(
        self,
        priors: dict[Name, list[Number]],
        tracked: dict[Name, _Finding],
        kept: Sequence[Name],
        one: Number,
        max_entries: int,
    ) -> None:
        self.tracked, self.kept, self.one = tracked, kept, one
        self.dtype = dtype = float if isinstance(one, float) else object
        self.priors: dict[Name, np.ndarray] = {
            name: np.array(prior, dtype) for name, prior in priors.items()
        }
        self.effects: dict[Name, dict[Name, Number]] = {n: {} for n in kept if n in priors}
        for name, finding in tracked.items():
            for cause, chance in finding.causes.items():
                self.effects.setdefault(cause, {})[name] = chance
        self.turns = self._turns(max_entries)
        self.total: Number = 0

    def _turns(self, max_entries: int) -> list[_Turn]:
        """Each turn goes to the disease that leaves the fewest findings open."""
        waiting = {name: len(finding.causes) for name, finding in self.tracked.items()}
        pending, entries, turns = dict(self.effects), 0, []
        axes = {name for name in self.kept if waiting.get(name) == 0}

        def turn(disease: Name) -> _Turn:
            effects = pending[disease]
            closed = [n for n in effects if waiting[n] == 1 and n not in self.kept]
            return _Turn(disease, [name for name in effects if name not in axes], closed)

        def growth(turn: _Turn) -> int:
            return len(turn.opened) - len(turn.closed) + (turn.disease in self.kept)

        while pending:
            turns.append(best := min(map(turn, pending), key=growth))
            axes.update(best.opened, [best.disease] * (best.disease in self.kept))
            entries += 1 << len(axes)
            if entries > max_entries:
                raise TooLargeError(
                    f"Quickscore would need more than {max_entries:,} entries for these "
                    f"{len(self.tracked)} positive findings of {len(self.effects)} diseases; raise "
                    "max_entries, or use LoopyBeliefPropagation or GibbsSampling"
                )
            axes.difference_update(best.closed)
            for name in pending.pop(best.disease):
                waiting[name] -= 1
        return turns

    def _leak(self, name: Name) -> np.ndarray:
        leak = self.tracked[name].leak
        return np.array([1 - leak, leak], self.dtype)

    def _weights(self, name: Name) -> np.ndarray:
        return np.array(self.tracked[name].weights, self.dtype)

    def _fired(self, table: np.ndarray, axes: list[Name], disease: Name, back: bool) -> np.ndarray:
        """The table once the disease has had its chance to turn on each of its effects."""
        table = table.copy()
        for name, chance in self.effects[disease].items():
            view = table.reshape(1 << axes.index(name), 2, -1)
            off, on = view[:, 0], view[:, 1]
            if not back:
                on += off * chance
            off *= 1 - chance
            if back:
                off += on * chance
        return table

    def _start(self) -> tuple[np.ndarray, list[Name]]:
        """The table for what takes no turn: findings that only leak, and unrelated diseases."""
        idle = [p.sum() for name, p in self.priors.items() if name not in self.effects]
        table: np.ndarray = np.array(math.prod(idle, start=self.one), self.dtype)
        axes: list[Name] = []
        for name, finding in self.tracked.items():
            if not finding.causes and name in self.kept:
                table, axes = np.multiply.outer(self._leak(name), table), [name, *axes]
            elif not finding.causes:
                table = np.asarray(table * (self._leak(name) @ self._weights(name)))
        return table, axes

    def forward(self, history: _History | None = None) -> np.ndarray:
        """The weight of the evidence jointly with each state of the kept variables."""
        table, axes = self._start()
        for disease, opened, closed in self.turns:
            for name in opened:
                table, axes = np.multiply.outer(self._leak(name), table), [name, *axes]
            if history is not None:
                history.append((table, axes))
            absent, present = self.priors[disease]
            cases = table * absent, self._fired(table, axes, disease, False) * present
            if disease in self.kept:
                table, axes = np.array(cases, self.dtype), [disease, *axes]
            else:
                table = cases[0] + cases[1]
            for name in closed:
                table = _contracted(table, axes.index(name), self._weights(name))
                axes = [other for other in axes if other != name]
        table = table.transpose([axes.index(name) for name in self.kept])
        for axis, name in enumerate(self.kept):
            if name in self.tracked:
                table = table * self._weights(name).reshape(2, *[1] * (table.ndim - 1 - axis))
        self.total = table.sum()
        return table

    def diseases(self) -> np.ndarray:
        """For each disease, numbers proportional to its posterior."""
        history: _History = []
        self.forward(history)
        odds = dict(self.priors)
        later: np.ndarray = np.array(self.one, self.dtype)
        for disease, opened, closed in reversed(self.turns):
            earlier, axes = history.pop()
            for axis in sorted(map(axes.index, closed)):
                later = np.moveaxis(np.multiply.outer(self._weights(axes[axis]), later), 0, axis)
            absent, present = self.priors[disease]
            cases = later * absent, self._fired(later, axes, disease, True) * present
            odds[disease] = np.array([earlier.ravel() @ case.ravel() for case in cases], self.dtype)
            later = cases[0] + cases[1]
            for name in reversed(opened):
                later = _contracted(later, 0, self._leak(name))
        return np.array(list(odds.values()))


def _contracted(table: np.ndarray, axis: int, vector: np.ndarray) -> np.ndarray:
    view = table.reshape(1 << axis, 2, -1)
    return (view[:, 0] * vector[0] + view[:, 1] * vector[1]).reshape(table.shape[1:])
