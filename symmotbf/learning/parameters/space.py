"""A network's free parameters: which CPDs learn, which share their numbers, and which keep them.

Tied CPDs form a group, which pools its members' statistics and takes one M-step. A group goes by
the name of its `first` member, and an `Estimate` holds the values of each group.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.checks import require_numbers
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.batch.expectations import Summary
from symmotbf.learning.parameters.classifiers import NoisyOrMStep, SoftmaxMStep
from symmotbf.learning.parameters.leaves import DensityMStep
from symmotbf.learning.parameters.m_step import DirichletPrior, MStep, Settings, Values
from symmotbf.learning.parameters.regressions import GaussianMStep
from symmotbf.learning.parameters.smooth import SmoothMStep, with_knots
from symmotbf.learning.parameters.tables import TableMStep
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.deterministic import DeterministicCPD
from symmotbf.model.cpds.form_cpd import LeafCPD
from symmotbf.model.cpds.gaussian import GaussianCPD, MultiplexerCPD
from symmotbf.model.cpds.noisy_or import NoisyOrCPD
from symmotbf.model.cpds.smooth import SmoothCPD
from symmotbf.model.cpds.softmax import MLPCPD, SoftmaxCPD
from symmotbf.model.cpds.written import TabularCPD
from symmotbf.model.model import Model, scalar_cpds

Estimate: TypeAlias = dict[Name, Values]
Entry: TypeAlias = Name | tuple[Name, str]  # a CPD, or one of its `MStep.parts`
Tied: TypeAlias = Iterable[Iterable[Entry]] | None
Fixed: TypeAlias = Entry | Iterable[Entry] | Mapping[Name, str | Iterable[str]] | None

_ALIASES = {"mean": "intercept", "biases": "intercept"}


def _m_step_for(cpd: CPD) -> MStep | None:
    """None for a CPD that states a rule: a function, an input, a formula in continuous parents."""
    if isinstance(cpd, LeafCPD) and cpd.has_leaves and not isinstance(cpd, DeterministicCPD):
        return TableMStep(cpd) if isinstance(cpd.child, Discrete) else DensityMStep(cpd)
    if isinstance(cpd, GaussianCPD | MultiplexerCPD):
        return m_step if (m_step := GaussianMStep(cpd)).has_noise.any() else None
    if isinstance(cpd, SoftmaxCPD | MLPCPD):
        return SoftmaxMStep(cpd)
    if isinstance(cpd, SmoothCPD):
        return SmoothMStep(cpd)
    return NoisyOrMStep(cpd) if isinstance(cpd, NoisyOrCPD) else None


class ParameterSpace:
    """The CPDs of a model that can move, in `groups` that share their values."""

    def __init__(self, model: Model, tied: Tied = (), fixed: Fixed = ()) -> None:
        if not isinstance(model, Model):
            raise SymMoTBFError(f"expected a BayesianNetwork, not {type(model).__name__}")
        require_numbers(model.parameters, "learning")
        self.model = model
        self.m_steps: dict[Name, Any] = {
            name: step for name in model.nodes if (step := _m_step_for(model[name]))
        }
        self.groups = {name: [name] for name in self.m_steps}
        self._one_variance: list[list[Name]] = []
        self._given = tied, fixed = _entries(tied), _entries(fixed)
        self._tie(tied)
        self._first = {name: first for first, names in self.groups.items() for name in names}
        self.fixed: dict[Name, set[str]] = {first: set() for first in self.groups}
        held = {*self.m_steps, *model.inputs}
        for name, part in (pair for entry in fixed for pair in self._resolved(entry)):
            held.add(name)
            if name in self.m_steps:
                self._fix(name, self.m_steps[name].parts if part is None else [part])
        self.unlearnable = [name for name in model.nodes if name not in held]  # nor declared fixed
        self._one_variance = [
            list(dict.fromkeys(map(self._first.__getitem__, names))) for names in self._one_variance
        ]
        for first in (first for firsts in self._one_variance for first in firsts):
            if "variance" in self.fixed[first]:
                raise SymMoTBFError(f"the variance of {first!r} cannot be both tied and fixed")
        self.free = {
            first: names
            for first, names in self.groups.items()
            if not self.fixed[first].issuperset(self.m_steps[first].parts)
        }

    def over(self, model: Model) -> ParameterSpace:
        """The same ties and fixed parts, in another model."""
        return ParameterSpace(model, *self._given)

    def _resolved(self, entry: Entry) -> list[tuple[Name, str | None]]:
        """The CPDs that an entry names, each with its part if one is given."""
        if not isinstance(entry, tuple | list):
            return [(name, None) for name in self._nodes(entry)]
        if len(entry) != 2:
            raise SymMoTBFError(f"expected a name or a (name, part) pair, not {entry!r}")
        names, part = self._nodes(entry[0]), _ALIASES.get(str(entry[1]), entry[1])
        for name in names:
            if part not in (parts := self.m_steps[name].parts if name in self.m_steps else ()):
                title = self.model[name].title
                raise SymMoTBFError(
                    f"{title} has no part {entry[1]!r} to learn; it has {list(parts)}"
                )
        return [(name, part) for name in names]

    def _nodes(self, key: object) -> list[Name]:
        """One name, or several for a vector whose components have CPDs of their own."""
        model = self.model
        if vector := model.vectors.find(key):
            return list(dict.fromkeys(model.node_of(name).child.name for name in vector.names))
        if (name := model.name(key)) not in model.nodes:
            vector = model.node_of(name).child.name
            raise SymMoTBFError(f"{name!r} is learned with its whole vector; name {vector!r}")
        return [name]

    def _tie(self, tied: list[Any]) -> None:
        seen: set[tuple] = set()
        for group in tied:
            if isinstance(group, str) or not isinstance(group, Iterable):
                raise SymMoTBFError(f'tied is a list of groups, such as [["a", "b"]], not {tied!r}')
            listed = sorted(group, key=repr) if type(group) is set else list(group)
            entries = [pair for entry in listed for pair in self._resolved(entry)]
            if len(entries) > len(listed):
                raise SymMoTBFError(
                    f"a vector in {group!r} has a CPD for each component; tie those"
                )
            for name, part in entries:
                if (name, part) in seen:
                    raise SymMoTBFError(f"{name!r} is tied twice; list it once, in one group")
                if name not in self.m_steps:
                    raise SymMoTBFError(f"{self.model[name].title} has no parameters to tie")
                seen.add((name, part))
            names, parts = [name for name, _ in entries], {part for _, part in entries}
            if parts == {"variance"}:
                if len({self.m_steps[name].variance_shape for name in names}) > 1:
                    raise SymMoTBFError(
                        f"the variances of {names} differ in size or covariance_type"
                    )
                self._one_variance.append(names)
            elif parts == {None}:
                self._join(names)
            elif parts:
                raise SymMoTBFError(f"tie whole CPDs, or only Gaussians' variances, not {group!r}")

    def _join(self, names: list[Name]) -> None:
        first = self.m_steps[names[0]]
        for name in names[1:]:
            if self.m_steps[name].shape != first.shape:
                raise SymMoTBFError(
                    f"{first.template.title} and {self.model[name].title} cannot be tied: they "
                    "differ in kind, shape, cuts or basis"
                )
            del self.groups[name]
        for one, other in combinations(names, 2):
            _check_orders(self.model[one], self.model[other])
        self.groups[names[0]] = names

    def _fix(self, name: Name, parts: Sequence[str]) -> None:
        """Fix parts for a whole group, whose first member supplies the values."""
        first = self._first[name]
        for part in parts if name != first else ():
            own, shared = (self.m_steps[n].start[part] for n in (name, first))
            if not all(
                map(np.array_equal, *(a if type(a) is tuple else [a] for a in (own, shared)))
            ):
                raise SymMoTBFError(
                    f"{name!r} is fixed, but is tied to {first!r}, which has other values; "
                    "list it first in its group"
                )
        self.fixed[first].update(parts)

    def _pooled(self, estimate: Estimate) -> Estimate:
        for firsts in self._one_variance:
            pooled = self.m_steps[firsts[0]].with_one_variance([estimate[f] for f in firsts])
            estimate.update(zip(firsts, pooled, strict=True))
        return estimate

    def start(self) -> Estimate:
        """The model's own values; a group takes those of its first member."""
        return self._pooled({first: self.m_steps[first].start for first in self.groups})

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Estimate:
        estimate = self.start()
        for first in self.free:
            drawn = self.m_steps[first].randomized(rng, columns, keep_zeros)
            estimate[first] = {
                **drawn,
                **{part: estimate[first][part] for part in self.fixed[first]},
            }
        return self._pooled(estimate)

    @property
    def summaries(self) -> dict[Name, Summary]:
        """For each CPD that learns, the function from its cases to its statistics."""
        return {n: self.m_steps[n].statistics for names in self.free.values() for n in names}

    def maximized(
        self,
        estimate: Estimate,
        statistics: Mapping[Name, list],
        prior: DirichletPrior,
        is_full: bool,
    ) -> Estimate:
        """The M-step. A group with neither cases nor a prior stays where it is."""
        estimate = dict(estimate)
        for first, names in self.free.items():
            m_step = self.m_steps[first]
            pooled = [statistic for name in names for statistic in statistics[name]]
            if pooled or m_step.needs_no_cases(prior):
                settings = Settings(prior, self.fixed[first], is_full)
                estimate[first] = m_step.maximized(estimate[first], pooled, settings)
        return self._pooled(with_knots(self.model, estimate))

    def log_prior(self, estimate: Estimate, prior: DirichletPrior) -> float:
        return sum(self.m_steps[first].log_prior(estimate[first], prior) for first in self.free)

    def cpds(self, estimate: Estimate) -> list[CPD]:
        """The model's CPDs at an estimate. Those that have not moved are the same objects."""
        return self.learned(estimate, {})

    def learned(self, estimate: Estimate, n_rows: Mapping[Name, float]) -> list[CPD]:
        """`cpds`, each with the rows behind it. Tables and `SmoothCPD`s count their own."""
        changed = []
        for name, m_step in self.m_steps.items():
            values = estimate[self._first[name]]
            cpd = m_step.template if values is m_step.start else m_step.cpd(values)
            if n_rows.get(name) and not isinstance(cpd, TabularCPD | SmoothCPD):
                cpd = cpd.learned_from(round(n_rows[name]))
            changed += [] if cpd is m_step.template else [cpd]
        new = {cpd.child.name: cpd for cpd in scalar_cpds(changed)}
        return [new.get(name, cpd) for name, cpd in zip(self.model, self.model.cpds, strict=True)]


def _check_orders(first: CPD, other: CPD) -> None:
    """Refuse a tie by position that would pool different labels of the same states."""
    own, theirs = ([v for v in c.variables if isinstance(v, Discrete)] for c in (first, other))
    for a, b in zip(own, theirs, strict=False):
        if a.states != b.states and set(a.states) == set(b.states):
            raise SymMoTBFError(
                f"{first.title} and {other.title} cannot be tied: {a.name!r} has the states "
                f"{list(a.states)} and {b.name!r} has {list(b.states)}; list them in one order"
            )


def _entries(given: Any) -> list[Any]:
    """A list of entries; a mapping from name to a part or parts gives (name, part) pairs."""
    if isinstance(given, Mapping):
        return [
            name if part is True else (name, part)
            for name, parts in given.items()
            for part in _entries(parts)
        ]
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
