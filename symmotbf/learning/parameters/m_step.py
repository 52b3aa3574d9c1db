"""The M-step of one kind of CPD: its sufficient statistics, and the likeliest values given them.

The likelihood of complete data has a factor for each CPD, so each is maximised on its own. Complete
data and EM differ only in their cases: the rows themselves, or their weighted completions.
"""

from __future__ import annotations

import abc
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.variables import Variable
from symmotbf.checks import check_amount
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.exact.route import Cases
from symmotbf.model.cpd import CPD

Values: TypeAlias = Mapping[str, Any]  # a CPD's numbers by part, and notes for its next M-step
Statistics = TypeVar("Statistics")

NEGLIGIBLE = 1e-14  # a weight or a share below this is rounding
_MOST_REPEATS = 250_000  # more rows change a fit little, and cost time
TINY = 1e-290  # stands for zero in a logarithm or a divisor, with room to multiply


@dataclass(frozen=True)
class DirichletPrior:
    """A Dirichlet prior on each row of probabilities: uniform, BDeu, or none."""

    pseudocount: float | None = None
    equivalent_sample_size: float | None = None

    def __post_init__(self) -> None:
        if self.pseudocount is not None and self.equivalent_sample_size is not None:
            raise SymMoTBFError("give either pseudocount or equivalent_sample_size, not both")
        for name, value in vars(self).items():
            if value is not None:
                check_amount(name, value)

    @property
    def is_given(self) -> bool:
        return self.pseudocount is not None or self.equivalent_sample_size is not None

    def count(self, entries: int) -> float:
        """What is added to each entry of a table of this size."""
        return float(self.pseudocount or (self.equivalent_sample_size or 0) / entries)


@dataclass(frozen=True)
class Settings:
    """The prior, the parts to leave as they are, and how far to go.

    A full M-step is the only one, so it runs to the maximum. Within EM an improvement is enough,
    which is generalised EM.
    """

    prior: DirichletPrior
    fixed: Collection[str]
    is_full: bool


class MStep(abc.ABC, Generic[Statistics]):
    """Learns the numbers of CPDs that are shaped like `template`, whose own are `start`."""

    parts: ClassVar[tuple[str, ...]]
    template: Any  # each subclass knows its own kind of CPD
    start: Values

    def __init__(self, template: CPD) -> None:
        self.template = template

    @property
    def shape(self) -> object:
        """What CPDs must have in common to be tied."""
        return type(self), [np.shape(self.start[part]) for part in self.parts]

    @abc.abstractmethod
    def statistics(self, cases: Cases) -> Statistics:
        """What the M-step needs of some cases."""

    @abc.abstractmethod
    def maximized(
        self, values: Values, statistics: Sequence[Statistics], settings: Settings
    ) -> Values:
        """Values that make all these cases more likely than `values` do, or as likely."""

    @abc.abstractmethod
    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        """Random values, on the scale of the columns if there are any."""

    @abc.abstractmethod
    def cpd(self, values: Values) -> CPD:
        """The template with these values."""

    def needs_no_cases(self, prior: DirichletPrior) -> bool:
        """Whether the prior alone gives values."""
        return False

    def log_prior(self, values: Values, prior: DirichletPrior) -> float:
        """The term that a prior adds to what is maximised."""
        return 0.0


def are_repeats(weights: Floats) -> bool:
    """Whether the weights are whole, and few enough to be written out as repeated rows."""
    return bool(weights.sum() <= _MOST_REPEATS and (weights == weights.round()).all())


def as_repeats(weights: Floats) -> Ints:
    """Rows that stand for weighted ones, for a learner that takes no weights."""
    if are_repeats(weights):
        return np.arange(len(weights)).repeat(weights.astype(np.intp))
    order = np.random.default_rng(0).permutation(len(weights))  # so that no period is sampled
    totals = weights[order].cumsum() * min(1, _MOST_REPEATS / weights.sum())
    return np.sort(order.repeat(np.diff(totals.round(), prepend=0).astype(np.intp)))


def location_and_scale(columns: Columns, variables: Sequence[Variable]) -> Floats:
    """The variables' means and deviations; zero and one where nothing is known."""
    moments = np.tile([[0.0], [1.0]], len(variables))
    for at, variable in enumerate(variables):
        column = columns.get(variable.name, np.zeros(0))
        if (seen := column[np.isfinite(column)]).size:
            moments[:, at] = seen.mean(), seen.std() or 1.0
    return moments
