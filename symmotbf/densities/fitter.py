"""What a `basis=` keyword names: one way to fit densities to samples."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from symmotbf.algebra.basis import Basis
from symmotbf.algebra.numbers import Floats
from symmotbf.checks import check_count, chosen
from symmotbf.densities.support import Support, Terms
from symmotbf.errors import SymMoTBFError

_FITTERS: dict[str, type[Fitter]] = {}


class Fit(NamedTuple):
    """Densities in one basis: `coefficients[i]` are those of the i-th."""

    basis: Basis
    coefficients: Floats
    n_parameters: int


class JointAxis(NamedTuple):
    """The functions of one variable whose products make a joint density, on its support's body."""

    cuts: Sequence[float]
    terms: Sequence[Terms]
    functions: Floats  # [function, coefficient]
    masses: Floats  # the integral of each function


@dataclass(frozen=True)
class TermCount:
    """A user's number of terms, or limit on the number that is chosen."""

    n_terms: int | None = None
    max_terms: int | None = None

    def __post_init__(self) -> None:
        check_count("n_terms", self.n_terms, least=1, optional=True)
        check_count("max_terms", self.max_terms, least=1, optional=True)
        if self.n_terms and self.max_terms and self.n_terms > self.max_terms:
            raise SymMoTBFError(f"n_terms={self.n_terms} is more than max_terms={self.max_terms}")

    @property
    def is_free(self) -> bool:
        return not (self.n_terms or self.max_terms)


class Fitter(abc.ABC):
    """A new basis implements `each`, which serves densities, priors and conditionals::

    class Histogram(Fitter, basis="histogram")
    """

    name: ClassVar[str]
    joint_takes_atoms_and_gaps: ClassVar[bool] = False

    def __init_subclass__(cls, basis: str | None = None) -> None:
        if basis is not None:
            cls.name, _FITTERS[basis] = basis, cls

    @staticmethod
    def named(basis: str) -> Fitter:
        return chosen(_FITTERS, basis, "basis")()

    @abc.abstractmethod
    def each(self, samples: Sequence[Floats], support: Support, size: TermCount) -> Fit:
        """A normalised density for each sample. `Support.complete` adds the tails and atoms."""

    def one(self, values: Floats, weights: Floats | None, support: Support, size: TermCount) -> Fit:
        """The density of a single sample, which may be weighted."""
        if weights is not None:
            raise SymMoTBFError(f"basis={self.name!r} takes no weights")
        return self.each([values], support, size)

    def joint(
        self, rows: Floats, counts: Floats, supports: Sequence[Support], sizes: Sequence[TermCount]
    ) -> tuple[Floats, list[JointAxis]]:
        """The coefficient of each product of functions, and those functions by variable.

        Each row stands for its count. On each axis, the atoms come after the functions.
        """
        raise SymMoTBFError(f"basis={self.name!r} cannot fit a joint density")
