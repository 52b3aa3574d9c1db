"""A network's free parameters: which CPDs learn, which share their numbers, and which keep them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import singledispatch
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.checks import require_numbers
from symmotbf.errors import SymMoTBFError
from symmotbf.learning.parameters.boxed import Frequencies
from symmotbf.learning.parameters.classifiers import Causes, Layers
from symmotbf.learning.parameters.estimator import Estimator, Goal, Prior, Values
from symmotbf.learning.parameters.leaves import LeafDensityEstimator
from symmotbf.learning.parameters.regressions import Regressions, with_one_variance
from symmotbf.model.cpd import CPD
from symmotbf.model.cpds.deterministic import DeterministicCPD
from symmotbf.model.cpds.form_cpd import LeafCPD
from symmotbf.model.cpds.gaussian import GaussianCPD, MultiplexerCPD
from symmotbf.model.cpds.noisy_or import NoisyOrCPD
from symmotbf.model.cpds.softmax import MLPCPD, SoftmaxCPD
from symmotbf.model.model import Model

Point: TypeAlias = dict[Name, Values]  # by the first name of each group of tied CPDs

_ALIASES = {"mean": "intercept", "biases": "intercept"}


@singledispatch
def estimator_for(cpd: CPD) -> Estimator | None:
    """None for a CPD that states a rule: a function, an input, a formula in continuous parents."""
    return None


@estimator_for.register
def _(cpd: LeafCPD) -> Estimator | None:
    if not cpd.has_leaves:
        return None
    return Frequencies(cpd) if isinstance(cpd.child, Discrete) else LeafDensityEstimator(cpd)


@estimator_for.register
def _(cpd: GaussianCPD | MultiplexerCPD) -> Estimator | None:
    return Regressions(cpd) if cpd.variance.any() else None


estimator_for.register(SoftmaxCPD, Layers)
estimator_for.register(MLPCPD, Layers)
estimator_for.register(NoisyOrCPD, Causes)
estimator_for.register(DeterministicCPD, lambda cpd: None)


class Space:
    """The CPDs of a model that can move, in `groups` that share their values."""

    def __init__(self, model: Model, tied: Any = (), fixed: Any = ()) -> None:
        if not isinstance(model, Model):
            raise SymMoTBFError(f"expected a BayesianNetwork, not {type(model).__name__}")
        require_numbers(model.parameters, "learning")
        self.model = model
        self.estimators = {name: e for name in model if (e := estimator_for(model[name]))}
        self.groups = {name: [name] for name in self.estimators}
        self._one_variance: list[list[Name]] = []
        self._tie(tied)
        self._first = {name: first for first, names in self.groups.items() for name in names}
        self.fixed: dict[Name, set[str]] = {first: set() for first in self.groups}
        for name, part in map(self._entry, _entries(fixed)):
            if name in self.estimators:
                self._fix(name, self.estimators[name].parts if part is None else [part])
        self._one_variance = [
            list(dict.fromkeys(map(self._first.__getitem__, names))) for names in self._one_variance
        ]
        for first in (first for firsts in self._one_variance for first in firsts):
            if "variance" in self.fixed[first]:
                raise SymMoTBFError(f"the variance of {first!r} cannot be both tied and fixed")
        self.free = {
            first: names
            for first, names in self.groups.items()
            if not self.fixed[first].issuperset(self.estimators[first].parts)
        }

    def _entry(self, entry: Any) -> tuple[Name, str | None]:
        """A checked name, and its part if one is given."""
        if not isinstance(entry, tuple | list):
            return self.model.name(entry), None
        if len(entry) != 2:
            raise SymMoTBFError(f"expected a name or a (name, part) pair, not {entry!r}")
        name, part = self.model.name(entry[0]), _ALIASES.get(str(entry[1]), entry[1])
        parts = self.estimators[name].parts if name in self.estimators else ()
        if part not in parts:
            raise SymMoTBFError(
                f"{self.model[name].title} has no part {entry[1]!r} to learn; it has {list(parts)}"
            )
        return name, part

    def _tie(self, tied: Any) -> None:
        seen: set[tuple] = set()
        for group in _entries(tied):
            if isinstance(group, str) or not isinstance(group, Iterable):
                raise SymMoTBFError(f'tied is a list of groups, such as [["a", "b"]], not {tied!r}')
            entries = list(
                map(self._entry, sorted(group, key=repr) if type(group) is set else group)
            )
            for name, part in entries:
                if (name, part) in seen:
                    raise SymMoTBFError(f"{name!r} is tied twice; list it once, in one group")
                if name not in self.estimators:
                    raise SymMoTBFError(f"{self.model[name].title} has no parameters to tie")
                seen.add((name, part))
            names, parts = [name for name, _ in entries], {part for _, part in entries}
            if parts == {"variance"}:
                self._one_variance.append(names)
            elif parts == {None}:
                self._join(names)
            elif parts:
                raise SymMoTBFError(f"tie whole CPDs, or only Gaussians' variances, not {group!r}")

    def _join(self, names: list[Name]) -> None:
        first = self.estimators[names[0]]
        for name in names[1:]:
            if self.estimators[name].shape != first.shape:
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
            own, shared = (self.estimators[n].start[part] for n in (name, first))
            if not all(
                map(np.array_equal, *(a if type(a) is tuple else [a] for a in (own, shared)))
            ):
                raise SymMoTBFError(
                    f"{name!r} is fixed, but is tied to {first!r}, which has other values; "
                    "list it first in its group"
                )
        self.fixed[first].update(parts)

    def _pooled(self, point: Point) -> Point:
        for firsts in self._one_variance:
            point.update(zip(firsts, with_one_variance([point[n] for n in firsts]), strict=True))
        return point

    def start(self) -> Point:
        """The model's own values; a group takes those of its first member."""
        return self._pooled({first: self.estimators[first].start for first in self.groups})

    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Point:
        point = self.start()
        for first in self.free:
            drawn = self.estimators[first].randomized(rng, columns, keep_zeros)
            point[first] = {**drawn, **{part: point[first][part] for part in self.fixed[first]}}
        return self._pooled(point)

    @property
    def summaries(self) -> dict[Name, Any]:
        """For each CPD that learns, the function from its cases to its statistics."""
        return {n: self.estimators[n].statistics for names in self.free.values() for n in names}

    def maximized(
        self, point: Point, statistics: Mapping[Name, list], prior: Prior, is_last: bool
    ) -> Point:
        """The M-step. A group with neither cases nor a prior stays where it is."""
        point = dict(point)
        for first, names in self.free.items():
            estimator = self.estimators[first]
            pooled = [statistic for name in names for statistic in statistics[name]]
            if pooled or estimator.needs_no_cases(prior):
                goal = Goal(prior, self.fixed[first], is_last)
                point[first] = estimator.maximized(point[first], pooled, goal)
        return self._pooled(point)

    def log_prior(self, point: Point, prior: Prior) -> float:
        return sum(self.estimators[first].log_prior(point[first], prior) for first in self.free)

    def cpds(self, point: Point) -> list[CPD]:
        """The model's CPDs at a point. Those that have not moved are the same objects."""

        def cpd(name: Name) -> CPD:
            estimator = self.estimators.get(name)
            if estimator is None or (values := point[self._first[name]]) is estimator.start:
                return self.model[name]
            return estimator.cpd(values)

        return list(map(cpd, self.model))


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
