"""What each kind of CPD supplies for learning: weighted statistics, and an M-step."""

from __future__ import annotations

import abc
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.checks import check_amount
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.batch.expectations import Cases
from symmotbf.model.cpd import CPD

Values: TypeAlias = Mapping[str, Any]  # a CPD's numbers, by part


@dataclass(frozen=True)
class Prior:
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
class Goal:
    """What an M-step is asked for. Unless `is_last`, an improvement is enough."""

    prior: Prior
    fixed: Collection[str]
    is_last: bool


class Estimator(abc.ABC):
    """Learns the numbers of CPDs that are shaped like `template`, whose own are `start`."""

    parts: ClassVar[tuple[str, ...]]
    start: Values

    def __init__(self, template: Any) -> None:
        self.template = template

    @property
    def shape(self) -> Any:
        """What CPDs must have in common to be tied."""
        return type(self), [np.shape(self.start[part]) for part in self.parts]

    @abc.abstractmethod
    def statistics(self, cases: Cases) -> Any:
        """What the M-step needs of some cases."""

    @abc.abstractmethod
    def maximized(self, values: Values, statistics: Sequence[Any], goal: Goal) -> Values:
        """Values that make all these cases more likely than `values` do, or as likely."""

    @abc.abstractmethod
    def randomized(self, rng: np.random.Generator, columns: Columns, keep_zeros: bool) -> Values:
        """Random values, on the scale of the columns if there are any."""

    @abc.abstractmethod
    def cpd(self, values: Values) -> CPD:
        """The template with these values."""

    def needs_no_cases(self, prior: Prior) -> bool:
        """Whether the prior alone gives values."""
        return False

    def log_prior(self, values: Values, prior: Prior) -> float:
        """The term that a prior adds to what is maximised."""
        return 0.0


def location_and_scale(columns: Columns, variables: Sequence[Any]) -> np.ndarray:
    """The variables' means and deviations; zero and one where nothing is known."""
    moments = np.tile([[0.0], [1.0]], len(variables))
    for at, variable in enumerate(variables):
        column = columns.get(variable.name, np.zeros(0))
        if (seen := column[np.isfinite(column)]).size:
            moments[:, at] = seen.mean(), seen.std() or 1.0
    return moments
