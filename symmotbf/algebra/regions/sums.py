"""Sums of terms on regions: the factors that elimination works on when boundaries are slanted.

A term holds in one state of the discrete variables and on one polyhedron. Its value is a function
times a Dirac delta for each of its equations: z = x + y is δ(z − x − y), and an atom is δ(x − a).
A variable is integrated out by substitution if an equation has it, and otherwise by the function.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from symmotbf.algebra.regions.linear import Linear, Rational, linear_of
from symmotbf.algebra.regions.polyhedra import Polyhedron, meetings


class Equation(NamedTuple):
    """δ(residual). The residual is a `Linear`, or any other formula in SymPy.

    Evidence on an equation's child leaves δ(value − formula), which has a positive `rank`. It is
    never rescaled, and is the last choice for a substitution. So if it runs out of variables and
    still holds, to within `slack`, the evidence has met an atom, and the term's value is its mass.
    """

    residual: Any
    rank: int = 0
    slack: float = 0.0

    @property
    def is_linear(self) -> bool:
        return type(self.residual) is Linear

    @property
    def names(self) -> list[str]:
        if self.is_linear:
            return self.residual.names
        return sorted(symbol.name for symbol in self.residual.free_symbols)

    def substituted(self, name: str, value: Linear) -> Equation:
        if self.is_linear:
            return Equation(self.residual.substituted(name, value), self.rank, self.slack)
        formula = self.residual.xreplace({sympy.Symbol(name): value.expr})
        return self._replace(residual=linear_of(formula) or formula)


MET = Equation(Linear(()), -1)  # evidence that has met an atom


class Term(NamedTuple):
    states: tuple[int, ...]
    cell: Polyhedron
    equations: tuple[Equation, ...]
    function: Any  # an ExpPolynomial, or what has its arithmetic, `substituted` and `integrated`

    @property
    def masses(self) -> int:
        """How many observations it gives a mass, any of which outranks a density."""
        return self.equations.count(MET)

    @property
    def continuous(self) -> set[str]:
        return self.cell.names.union(self.function.names, *(e.names for e in self.equations))

    def substituted(self, name: str, value: Linear) -> Term | None:
        if (cell := self.cell.substituted(name, value)) is None:
            return None
        equations = tuple([equation.substituted(name, value) for equation in self.equations])
        return Term(self.states, cell, equations, self.function.substituted(name, value))

    def solved(self, name: str) -> tuple[Linear, Term | None] | None:
        """If an equation has the variable: its value by that, and the integral over it."""
        for position, equation in enumerate(self.equations):
            if equation.is_linear and (slope := equation.residual.slope(name)):
                others = self.equations[:position] + self.equations[position + 1 :]
                rest = Term(
                    self.states, self.cell, others, self.function.scaled(1 / mpq(abs(slope)))
                )
                value = equation.residual.solved(name)
                return value, _settled(rest.substituted(name, value))
        return None


def _settled(term: Term | None) -> Term | None:
    """The term with its equations in order of rank, and the values that they fix filled in."""
    if term is None or not term.equations:
        return term
    states, cell, equations, function = term
    done: list[Equation] = []
    pending = sorted(equations, key=lambda equation: equation.rank)
    while pending:
        equation = pending.pop(0)
        if not (names := equation.names):
            if not equation.is_linear or abs(equation.residual.offset) > equation.slack:
                return None
            equation = MET
        elif len(names) == 1 and equation.is_linear:
            name, value = names[0], equation.residual.solved(names[0])
            if (part := cell.substituted(name, value)) is None:
                return None
            cell, function = part, function.substituted(name, value)
            if not equation.rank:
                function = function.scaled(1 / mpq(abs(equation.residual.slope(name))))
                equation = atom(name, value.offset)
                changed = [other for other in done if name in other.names]
                done = [other for other in done if other not in changed]
                pending = [other.substituted(name, value) for other in changed + pending]
        done.append(equation)
    done.sort(key=lambda equation: (equation.rank, equation.names))
    return Term(states, cell, tuple(done), function)


def atom(name: str, value: Rational) -> Equation:
    return Equation(Linear(((name, 1),), -value))


class RegionSum:
    """Terms, which may overlap. `states` in each follow the names in `discrete`."""

    __slots__ = ("discrete", "terms")

    def __init__(self, discrete: tuple[str, ...], terms: Iterable[Term | None]) -> None:
        self.discrete = discrete
        merged: dict[tuple, Term] = {}
        for term in terms:
            if term is not None and term.function:
                known = merged.setdefault(term[:3], term)
                if known is not term:
                    merged[term[:3]] = term._replace(function=known.function + term.function)
        self.terms = [term for term in merged.values() if term.function]

    @property
    def continuous(self) -> set[str]:
        """The continuous variables that it depends on."""
        return set().union(*(term.continuous for term in self.terms))

    @property
    def words(self) -> int:
        """The machine words that exact coefficients take, roughly."""
        return sum([term.function.size for term in self.terms])

    def mapped(self, change: Callable[[Any], Any]) -> RegionSum:
        """With each term's function changed."""
        return RegionSum(
            self.discrete, (t._replace(function=change(t.function)) for t in self.terms)
        )

    def __mul__(self, other: RegionSum) -> RegionSum:
        shared = [
            (i, other.discrete.index(n)) for i, n in enumerate(self.discrete) if n in other.discrete
        ]
        new = [j for j, name in enumerate(other.discrete) if name not in self.discrete]
        groups: dict[tuple, tuple[list[Term], list[Term]]] = defaultdict(lambda: ([], []))
        for side, terms in enumerate((self.terms, other.terms)):
            for term in terms:
                groups[tuple([term.states[axes[side]] for axes in shared])][side].append(term)

        def products() -> Iterator[Term | None]:
            for left, right in groups.values():
                partners = meetings([a.cell for a in left], [b.cell for b in right])
                for a, positions in zip(left, partners, strict=True):
                    for b in map(right.__getitem__, positions):
                        if cell := a.cell & b.cell:
                            states = a.states + tuple([b.states[j] for j in new])
                            equations = a.equations + b.equations
                            yield _settled(Term(states, cell, equations, a.function * b.function))

        return RegionSum(self.discrete + tuple(other.discrete[j] for j in new), products())

    def restricted(self, values: Mapping[str, Rational]) -> RegionSum:
        """With variables fixed at numbers, or at the states with these codes."""
        codes = {axis: values[name] for axis, name in enumerate(self.discrete) if name in values}
        numbers = {n: Linear((), x) for n, x in values.items() if n not in self.discrete}

        def fixed(term: Term | None) -> Term | None:
            for name, value in numbers.items():
                term = term and term.substituted(name, value)
            return _settled(term)

        terms = (t for t in self.terms if all(t.states[axis] == c for axis, c in codes.items()))
        return RegionSum(self.discrete, map(fixed, terms)).summed(values)

    def summed(self, names: Iterable[str]) -> RegionSum:
        """With those of the named variables that are discrete summed out."""
        kept = [axis for axis, name in enumerate(self.discrete) if name not in names]
        if len(kept) == len(self.discrete):
            return self
        terms = (t._replace(states=tuple([t.states[axis] for axis in kept])) for t in self.terms)
        return RegionSum(tuple(self.discrete[axis] for axis in kept), terms)

    def integrated(self, names: list[str]) -> RegionSum:
        """With continuous variables integrated out against length."""
        if not names:
            return self
        return RegionSum(
            self.discrete, (t for term in self.terms for t in _integrated(term, names))
        )


def _integrated(term: Term | None, names: list[str]) -> Iterator[Term]:
    """Substitutions come first, since they make no new regions."""
    if term is None or not term.function:
        return
    for name in names:
        if solved := term.solved(name):
            yield from _integrated(solved[1], [other for other in names if other != name])
            return
    if not names:
        yield term
        return
    for cell, function in term.function.integrated(names[0], term.cell):
        yield from _integrated(Term(term.states, cell, term.equations, function), names[1:])
