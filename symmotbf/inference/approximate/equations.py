"""Forward draws that meet observed equations, which chance alone never would.

Each row takes one branch of every `Max` and `Piecewise` above the evidence, at random. That leaves
plain equations, and each is solved for one ancestor, the latest. That ancestor is computed instead
of drawn, and the row is weighted by its density over the Jacobian, or by zero if the branches turn
out not to be the row's own. An equation that needs no solving is met by a mass, which outranks any
density.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import sympy

from symmotbf.algebra import numbers
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.regions.cases import Case
from symmotbf.algebra.regions.formulas import formula_at
from symmotbf.algebra.regions.linear import Linear
from symmotbf.algebra.regions.roots import (
    all_turns,
    is_smooth,
    roots,
    separating,
    slope_of,
    solutions,
)
from symmotbf.algebra.variables import Continuous, Discrete, Name
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.regions.chebyshev import between, outward
from symmotbf.model.cpds.equation import EquationCPD
from symmotbf.model.cpds.steps import Step
from symmotbf.model.model import Model

MAX_BRANCHES = 1000  # combinations of them, each of which is solved by SymPy
_GRID = 17  # quantiles, between which roots are sought
_NEAR = 1e-9  # A constant this near to an observed value, as a share of it, may be meant as that.

Rows = tuple[dict[Name, np.ndarray], Floats]  # columns, and log weights


class _Branch(NamedTuple):
    """One way to meet the equations."""

    cases: tuple[tuple[Step, Case], ...] = ()  # that the row must turn out to be in
    atoms: tuple[tuple[Name, float], ...] = ()  # at which drawn variables must turn out to be
    avoided: tuple[tuple[Name, float], ...] = ()  # atoms that belong to other branches
    pivots: tuple[tuple[Name, sympy.Expr], ...] = ()  # each with the residual that it makes zero
    masses: tuple[Name, ...] = ()  # the observed children that are left to meet their values


def observed_equations(model: Model, findings: Findings) -> list[Name]:
    """The continuous children of equations that are observed while a parent is not."""
    points = findings.points
    return [
        name
        for name in model.ancestors(points)
        if name in points and isinstance(model[name], EquationCPD) and name not in model.codes
        if not points.keys() >= set(model.parents[name])
    ]


class EquationSampler:
    def __init__(self, model: Model, names: Sequence[Name], findings: Findings) -> None:
        self.model, self.names, self.findings = model, names, findings
        self.observed = observed_equations(model, findings)
        self.values = {
            model.variables[name].symbol: numbers.to_sympy(numbers.convert(value, True))
            for name, value in findings.points.items()
            if name not in model.codes
        }
        cpds = (model[name] for name in model.ancestors(self.observed))
        self.steps = {
            step.child.symbol: step
            for cpd in cpds
            if isinstance(cpd, EquationCPD)
            for step in cpd.steps
        }
        self.free = {
            model.variables[name].symbol: name
            for name in names
            if name not in model.codes and name not in findings.points
            if not isinstance(model[name], EquationCPD)
        }
        self.branches: list[_Branch] = []
        for branch in self._expanded(_Branch(), {}, {}):
            self.branches.append(branch)
            if len(self.branches) > MAX_BRANCHES:
                raise TooLargeError(
                    f"the observed equations can be met in over {MAX_BRANCHES:,} ways; give a "
                    "narrow Between for each of them in place of its value"
                )

    def _expanded(
        self, branch: _Branch, residuals: dict[Name, sympy.Expr], chosen: dict[Any, sympy.Expr]
    ) -> Iterator[_Branch]:
        """Choose a case for each step that the residuals have, until none is left."""
        symbols = (
            s for residual in residuals.values() for s in sympy.ordered(residual.free_symbols)
        )
        symbol = next(
            (s for s in symbols if s in self.steps and self.steps[s].expr is not None), None
        )
        name = next((name for name in self.observed if name not in residuals), None)
        if symbol is None and name is None:
            yield from self._solved(branch, residuals)
            return
        step = self.steps[symbol or self.model.variables[name].symbol]
        for case in step.cases:
            formula = case.formula.expr if isinstance(case.formula, Linear) else case.formula
            formula = formula.xreplace(self.values | chosen)
            taken = branch._replace(cases=(*branch.cases, (step, case)))
            if symbol is None:
                yield from self._expanded(
                    taken, residuals | {name: self.values[step.child.symbol] - formula}, chosen
                )
            else:
                own, known = (
                    {key: e.xreplace({symbol: formula}) for key, e in old.items()}
                    for old in (residuals, chosen)
                )
                yield from self._expanded(taken, own, known | {symbol: formula})

    def _solved(self, branch: _Branch, residuals: dict[Name, sympy.Expr]) -> Iterator[_Branch]:
        """Gaussian elimination, from the latest variable back."""
        used = {s for residual in residuals.values() for s in _solvable(residual)}
        symbol = next((symbol for symbol in reversed(self.free) if symbol in used), None)
        if symbol is None:
            sizes = (abs(self.findings.points[name]) for name in residuals)
            if all(
                r.free_symbols or abs(r) <= _NEAR * float(size)
                for r, size in zip(residuals.values(), sizes, strict=True)
            ):
                yield branch._replace(masses=tuple(residuals))
            return
        pivot, holders = self.free[symbol], [n for n, r in residuals.items() if r.has(symbol)]
        found = {name: solutions(residuals[name], symbol.name) or () for name in holders}
        name = next((name for name in holders if len(found[name]) == 1), holders[0])
        value = found[name][0] if len(found[name]) == 1 else None
        if self.model[pivot].is_singular or (value is None and len(holders) > 1):
            raise _unsolvable(name)

        def given(symbol: sympy.Symbol, value: Any, without: Name = None) -> dict[Name, Any]:
            return {
                n: r.xreplace({symbol: value}) if r.has(symbol) else r
                for n, r in residuals.items()
                if n != without
            }

        solved = branch._replace(pivots=(*branch.pivots, (pivot, residuals[name])))
        yield from self._solved(solved, given(symbol, value, name))
        # The pivot may lie on an atom; or another variable may, and cancel it, as in x·0.
        for own in [symbol, *(s for s in self.free if s != symbol and residuals[name].has(s))]:
            for atom in self.model.variables[self.free[own]].atoms_as(True):  # type: ignore[union-attr]
                place, rest = (self.free[own], float(atom)), given(own, numbers.to_sympy(atom))
                if not rest[name].has(symbol):
                    yield from self._solved(branch._replace(atoms=(*branch.atoms, place)), rest)
                    branch = branch._replace(avoided=(*branch.avoided, place))

    def draw(
        self, size: int, rng: np.random.Generator, weigh: Callable[..., Floats]
    ) -> Rows | None:
        """`weigh` gives the log-likelihood of the other evidence. None if no branch can be met."""
        rows = None
        for masses in sorted({len(branch.masses) for branch in self.branches}, reverse=True):
            branches = [branch for branch in self.branches if len(branch.masses) == masses]
            counts = rng.multinomial(size, np.full(len(branches), 1 / len(branches)))
            parts = [
                self._draw(b, count, rng, weigh)
                for b, count in zip(branches, counts, strict=True)
                if count
            ]
            order = rng.permutation(size)
            columns = {
                name: np.concatenate([part[0][name] for part in parts])[order]
                for name in parts[0][0]
            }
            rows = (
                columns,
                np.concatenate([part[1] for part in parts])[order] + math.log(len(branches)),
            )
            if rows[1].max() > -math.inf:
                break
        return rows

    @np.errstate(divide="ignore", invalid="ignore")
    def _draw(self, branch: _Branch, size: int, rng: np.random.Generator, weigh: Callable) -> Rows:
        model, pivots = self.model, dict(branch.pivots)
        columns, logs = self.findings.columns(size), np.zeros(size)
        for name in (name for name in self._order(pivots) if name not in columns):
            columns[name] = model[name].draw(columns, size, rng)
            if name in pivots:
                columns[name], weights = self._pivot(name, pivots[name], columns, rng)
                logs += weights
        is_own = np.ones(size, bool)
        for name, atom in branch.atoms:
            is_own &= columns[name] == atom
        for name, atom in branch.avoided:
            is_own &= columns[name] != atom
        for step, (states, cell, _) in branch.cases:
            named = self._named(columns, {*cell.names, *step.discrete})
            is_own &= cell.contains(named)
            for name, code in zip(step.discrete, states, strict=True):
                is_own &= named[name] == code
        solved = [name for name in self.observed if name not in branch.masses]
        return columns, np.where(is_own, logs + weigh(columns, size, solved), -np.inf)

    def _pivot(
        self, name: Name, residual: sympy.Expr, columns: Columns, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """A root for each row, taken at random, and its log weight."""
        cpd, drawn, own = self.model[name], columns[name], str(name)
        known = self._named(columns, {symbol.name for symbol in residual.free_symbols} - {own})
        ends, size = cpd.child.ends(False), len(drawn)
        grid = between(np.quantile(drawn, np.linspace(0, 1, _GRID)), *ends)
        if solutions(residual, own) is None:
            typical = {other: np.median(x, keepdims=True) for other, x in known.items()}
            grid = separating(grid, all_turns(residual, own, typical, grid))
        grid = outward(grid, *ends)
        found = np.column_stack([roots(residual, own, known, size, grid), np.full(size, np.nan)])
        counts = (~np.isnan(found)).sum(axis=1)
        root = np.sort(found)[np.arange(size), (rng.random(size) * counts).astype(int)]
        root = np.where(np.isfinite(root), root, np.inf)
        slopes = formula_at(slope_of(residual, own), known | {own: root})
        logs = np.log(counts / abs(slopes)) + cpd.log_density({**columns, name: root})
        is_met = np.isfinite(logs)
        # A row of no weight keeps its forward draw, so that its children can be drawn.
        return np.where(is_met, root, drawn), np.where(is_met, logs, -np.inf)

    def _order(self, pivots: Mapping[Name, sympy.Expr]) -> list[Name]:
        """Parents first, and each pivot after what it is computed from."""
        graph = nx.DiGraph()
        graph.add_nodes_from(self.names)
        hidden = [name for name in self.names if name not in self.findings.points]
        graph.add_edges_from(
            (parent, name) for name in hidden for parent in self.model.parents[name]
        )
        for pivot, residual in pivots.items():
            sources = (
                self.steps[s].parents[0] if s in self.steps else s for s in residual.free_symbols
            )
            graph.add_edges_from(
                (name, pivot) for name in map(self.model.name, sources) if name != pivot
            )
        if not nx.is_directed_acyclic_graph(graph):
            raise _unsolvable(self.observed[0])
        position = {name: i for i, name in enumerate(self.names)}
        return list(nx.lexicographical_topological_sort(graph, position.__getitem__))

    def _named(self, columns: Mapping[Name, np.ndarray], names: set[str]) -> dict[str, Any]:
        """The columns of these variables by the text of their names, those of steps included."""
        known = {str(name): column for name, column in columns.items()}

        def column(name: str) -> np.ndarray:
            if name not in known:
                step = self.steps[sympy.Symbol(name)]
                given = {str(p.name): column(str(p.name)) for p in step.parents}
                discrete = {str(p.name): p for p in step.parents if isinstance(p, Discrete)}
                if step.expr is None:
                    known[name] = step.parents[0].rounded(*given.values())  # type: ignore[union-attr]
                else:
                    known[name] = formula_at(step.expr, given, discrete) * (
                        1.0 if isinstance(step.child, Continuous) else 1
                    )
            return known[name]

        return {name: column(name) for name in names}


def _solvable(residual: sympy.Expr) -> set[sympy.Symbol]:
    """The symbols in which a residual is smooth."""
    rough = (f for f in residual.atoms(sympy.Function) if not is_smooth(f))
    return residual.free_symbols.difference(*(f.free_symbols for f in rough))


def _unsolvable(name: Name) -> SymMoTBFError:
    return SymMoTBFError(
        f"the equation of {name!r} cannot be solved for an ancestor, so draws cannot meet its "
        "value; give a narrow Between in place of that"
    )
