"""What Gaussian mixtures of one and of several variables share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from scipy.special import logsumexp

from symmotbf.algebra.encoding import flat_columns
from symmotbf.algebra.latex import notebook_formula
from symmotbf.algebra.printing import LATEX, TEXT, Notation, cases_as_latex
from symmotbf.algebra.variables import (
    Continuous,
    Discrete,
    Name,
    Variable,
)
from symmotbf.checks import checked_size, generator
from symmotbf.model.cpds.formulas import cases_as_text
from symmotbf.model.draws import Choices
from symmotbf.model.mixtures import printing
from symmotbf.model.mixtures.normals import Normals, outweighed
from symmotbf.model.summaries import Drawable

_CHUNK_ENTRIES = 1 << 16
_MAX_DISPLAYED_COMPONENTS = 32
# Components that agree to this many bits are the same one, reached by different roundings.
_DISTINCT_BITS = 46


class Mixture(Drawable):
    """Weighted components, each a normal distribution in one state of the discrete variables.

    Under interval evidence the components are normals that are cut off; `means` and `covariances`
    are then those of what is left of them.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        states: np.ndarray,
        weights: np.ndarray,
        normals: Normals,
    ) -> None:
        self._variables, self._given = tuple(variables), (states, weights, normals)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self._variables

    @cached_property
    def _discrete(self) -> list[Discrete]:
        return [v for v in self._variables if isinstance(v, Discrete)]

    @cached_property
    def _continuous(self) -> list[Continuous]:
        return [v for v in self._variables if isinstance(v, Continuous)]

    @cached_property
    def _components(self) -> tuple[np.ndarray, np.ndarray, Normals]:
        """The states, weights and normals, with those of no weight dropped and twins merged."""
        states, weights, normals = self._given
        if len(weights) == 1:
            return self._given
        kept = np.flatnonzero(weights > 0)
        arrays = [a[kept].reshape(len(kept), -1) for a in (states, *normals) if a is not None]
        fractions, exponents = np.frexp(np.hstack(arrays))
        keys = np.ldexp(np.round(np.ldexp(fractions, _DISTINCT_BITS)), exponents - _DISTINCT_BITS)
        _, first, twin = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        merged = np.bincount(twin.ravel(), weights[kept])
        return states[kept[first]], merged, normals.among(kept[first])

    @property
    def weights(self) -> np.ndarray:
        """The probability of each component."""
        return self._components[1].copy()

    @property
    def covariances(self) -> np.ndarray:
        """Each component's covariance matrix of the continuous variables."""
        roots = self._components[2].centred()[1]
        return roots @ roots.swapaxes(1, 2)

    def _centred(self) -> tuple[np.ndarray, ...]:
        """States, weights, true means and covariance roots; unmerged where that is quicker."""
        states, weights, normals = (
            self._given if self._given[2].limits is None else self._components
        )
        return states, weights, *normals.centred()

    def _in_chunks(self, function: Callable, *arrays: np.ndarray) -> np.ndarray:
        step = max(1, _CHUNK_ENTRIES // self._components[2].means.size)
        starts = range(0, max(len(arrays[0]), 1), step)
        return np.concatenate([function(*(a[at : at + step] for a in arrays)) for at in starts])

    def _log_densities(self, values: Mapping[Name, Any]) -> Any:
        states, weights, normals = self._components
        columns, shape = flat_columns([*self._discrete, *self._continuous], values)

        def at(rows: np.ndarray) -> np.ndarray:
            codes, x = np.split(rows, [states.shape[1]], axis=1)
            logs, orders, *_ = normals.observed(x)
            logs = np.where((codes[:, None] == states).all(axis=2), logs + np.log(weights), -np.inf)
            logs = logsumexp(outweighed(logs, orders, 1), axis=1) if len(rows) else np.zeros(0)
            return np.where(np.isnan(x).any(axis=1), np.nan, logs)

        logs = self._in_chunks(at, np.column_stack(list(columns.values()))).reshape(shape)
        return logs if logs.ndim else float(logs)

    def _densities(self, values: Mapping[Name, Any]) -> Any:
        if any(map(is_symbolic, values.values())):
            given = [(v.symbol, v.values[v.code(values[v.name])]) for v in self._discrete]
            given += [(v.symbol, values[v.name]) for v in self._continuous]
            return self.expr.subs(given, simultaneous=True)
        density = np.exp(self._log_densities(values))
        return density if density.ndim else float(density)

    def _draw(self, size: int, rng: Any) -> dict[Name, np.ndarray]:
        (states, weights, normals), rng = self._components, generator(rng)
        chosen = Choices(weights[None]).draw(np.zeros(checked_size(size), np.intp), rng)
        columns = (*states[chosen].T, *normals.draw(chosen, rng).T)
        return {
            v.name: c for v, c in zip((*self._discrete, *self._continuous), columns, strict=True)
        }

    def _terms(self, digits: int | None) -> dict[tuple[int, ...], list[printing.Term]]:
        """The terms of the density in each combination of states."""
        states, weights, normals = self._components
        terms = defaultdict(list)
        for codes, term in zip(states, printing.terms_of(weights, normals, digits), strict=True):
            terms[tuple(codes.tolist())].append(term)
        return terms

    def _expression(self, digits: int | None) -> sympy.Expr:
        def total(terms: list[printing.Term]) -> sympy.Expr:
            return sympy.Add(*(printing.expression(t, self._continuous, digits) for t in terms))

        cases = [
            (total(terms), printing.condition(self._discrete, codes))
            for codes, terms in self._terms(digits).items()
        ]
        return sympy.Piecewise(*cases, (0, True), evaluate=False) if self._discrete else cases[0][0]

    @cached_property
    def expr(self) -> sympy.Expr:
        """The density in the variables' symbols, at full precision."""
        return self._expression(None)

    def _sympy_(self) -> sympy.Expr:
        return self.expr

    def rounded(self, digits: int = 4) -> sympy.Expr:
        """The density with numbers just long enough to be within `10**-digits` of its peak."""
        return self._expression(digits)

    def _cases(self, notation: Notation, digits: int) -> list[tuple[str, str]]:
        return [
            (
                " + ".join(printing.formula(t, self._continuous, notation, digits) for t in terms),
                notation.box(self._discrete, tuple(zip(codes))),
            )
            for codes, terms in self._terms(digits).items()
        ]

    def latex(self, digits: int = 4) -> str:
        """The density in LaTeX, as a sum of normal densities with their means and variances."""
        return cases_as_latex(self._cases(LATEX, digits))

    def __str__(self) -> str:
        return cases_as_text(self._cases(TEXT, 4))

    def __repr__(self) -> str:
        title = f"{type(self).__name__} of {', '.join(repr(v.name) for v in self._variables)}"
        if (count := len(self.weights)) > _MAX_DISPLAYED_COMPONENTS:
            return f"<{title}, with {count:,} components>"
        return f"{title}:\n{self}"

    def _repr_latex_(self) -> str | None:
        is_short = len(self.weights) <= _MAX_DISPLAYED_COMPONENTS
        return notebook_formula(self.latex()) if is_short else None


def is_symbolic(value: Any) -> bool:
    return isinstance(value, sympy.Expr) and bool(value.free_symbols)
