"""The normal form of a potential: an array of coefficients with an axis for each variable.

A discrete axis runs over states, and a continuous one over the functions of a `Basis`. Every
operation is written once, for floats and for exact numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from symmotbf.algebra import constants, maps, numbers
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.conversion import converted_basis
from symmotbf.algebra.numbers import Arithmetic, Number
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.errors import SymMoTBFError, TooLargeError, counted

MAX_FLOAT_ENTRIES = 1 << 26  # 512 MiB.
MAX_EXACT_ENTRIES = 1 << 22  # Fewer, since each is a Python object.
MAX_AXES = 64  # NumPy's limit.
# Shares of the terms' size. A sum's terms may carry the rounding of many earlier steps.
_ROUNDING, _LOST_IN_A_SUM = 1e-14, 1e-11
_NO_PARAMETERS: frozenset[sympy.Symbol] = frozenset()


def check_size(variables: Sequence[Variable], shape: Iterable[int], exact: bool) -> None:
    """Refuse an array past the limits, before it is allocated."""
    entries, limit = math.prod(shape), MAX_EXACT_ENTRIES if exact else MAX_FLOAT_ENTRIES
    if entries > limit or len(variables) > MAX_AXES:
        raise TooLargeError(
            f"a potential over {', '.join(repr(v.name) for v in variables)} would have "
            f"{counted(entries)} coefficients; the limits are {limit:,} and {MAX_AXES} variables"
        )


def divergence(name: Name) -> SymMoTBFError:
    return SymMoTBFError(
        f"the integral over {name!r} diverges: a term does not decay on an unbounded piece"
    )


class Form:
    """Coefficients over the product of each variable's states or basis functions."""

    __slots__ = ("_names", "_parameters", "arithmetic", "bases", "coefficients", "variables")

    def __init__(
        self,
        variables: Iterable[Variable],
        bases: Mapping[Name, Basis],
        coefficients: Any,
        arithmetic: Arithmetic = Arithmetic.FLOAT,
    ) -> None:
        self.variables = tuple(variables)
        self.bases = bases
        self.coefficients: np.ndarray = np.asarray(
            coefficients, dtype=object if arithmetic is not Arithmetic.FLOAT else None
        )
        self.arithmetic = arithmetic
        self._parameters: frozenset[sympy.Symbol] | None = None
        self._names: list[Name] | None = None

    @classmethod
    def constant(cls, value: Number) -> Form:
        exact = not isinstance(value, float)
        return cls((), {}, value, Arithmetic.EXACT if exact else Arithmetic.FLOAT)

    @classmethod
    def of_states(cls, variable: Discrete, codes: Sequence[int]) -> Form:
        """One at the states with these codes, and zero at the others."""
        values = numbers.zeros(len(variable.states), exact=True)
        values[list(codes)] = numbers.convert(1, True)
        return cls([variable], {}, values, Arithmetic.EXACT)

    @classmethod
    def stack(
        cls,
        variable: Variable,
        basis: Basis | None,
        rows: np.ndarray,
        arithmetic: Arithmetic = Arithmetic.FLOAT,
    ) -> Form:
        """Several functions of one variable as one form, whose first variable says which."""
        which = Discrete(f"leaf of {variable.name}", tuple(range(len(rows))))
        bases = {} if basis is None else {variable.name: basis}
        return cls([which, variable], bases, rows, arithmetic)

    @classmethod
    def indicator(
        cls, variable: Continuous, low: Number, high: Number, closed: bool = True
    ) -> Form:
        """One from `low` up to `high`, which is included if `closed`, and zero elsewhere."""
        exact = not (variable.has_floats or numbers.is_float(low) or numbers.is_float(high))
        start, end = variable.ends(exact)
        low, high = numbers.convert(low, exact), numbers.convert(high, exact)
        cuts = sorted({start, end, *(cut for cut in (low, high) if start < cut < end)})
        constant = ((numbers.convert(0, exact), 0),)
        terms = tuple(constant if low <= cut < high else () for cut in cuts[:-1])
        ends = {cut for cut in (low, high) if start <= cut <= end and abs(cut) != math.inf}
        plain = Basis(tuple(cuts), terms, (), exact)
        inside = {x: low <= x < high or (closed and low <= x == high) for x in sorted(ends)}
        points = tuple(x for x in inside if inside[x] != bool(terms[plain.cell_at(x)]))
        values = [1] * plain.size + [int(inside[x]) for x in points]
        return cls(
            [variable],
            {variable.name: replace(plain, points=points)},
            numbers.array([numbers.convert(value, exact) for value in values], exact),
            Arithmetic.of(not exact, False),
        )

    @property
    def exact(self) -> bool:
        return self.arithmetic is not Arithmetic.FLOAT

    @property
    def names(self) -> list[Name]:
        if self._names is None:
            self._names = [variable.name for variable in self.variables]
        return self._names

    @property
    def parameters(self) -> frozenset[sympy.Symbol]:
        if not self.exact:
            return _NO_PARAMETERS
        if self._parameters is None:
            rates = [rate for b in self.bases.values() for cell in b.terms for rate, _ in cell]
            values = [*self.coefficients.ravel(), *rates]
            self._parameters = frozenset().union(*(getattr(v, "free_symbols", ()) for v in values))
        return self._parameters

    @property
    def acts_by_boxes(self) -> bool:
        """Whether all variables but the last do no more than choose a box."""
        return all(b.is_stepwise for name, b in self.bases.items() if name != self.names[-1])

    def axis(self, name: Name) -> int:
        return self.names.index(name)

    def variable(self, name: Name) -> Any:
        return self.variables[self.axis(name)]

    def with_coefficients(self, coefficients: Any) -> Form:
        return Form(self.variables, self.bases, coefficients, self.arithmetic)

    def mapped(self, name: Name, basis: Basis, linear: maps.LinearMap) -> Form:
        """The result of a linear map from one variable's basis to another."""
        coefficients = linear(self.coefficients, self.axis(name))
        return Form(self.variables, {**self.bases, name: basis}, coefficients, self.arithmetic)

    def embedded(self, name: Name, basis: Basis) -> Form:
        """The same function in a finer basis."""
        if basis == self.bases[name]:
            return self
        return self.mapped(name, basis, maps.embedding(self.bases[name], basis))

    def _without(self, name: Name, coefficients: Any) -> Form:
        variables = [variable for variable in self.variables if variable.name != name]
        bases = {other: basis for other, basis in self.bases.items() if other != name}
        return Form(variables, bases, coefficients, self.arithmetic)

    def aligned(self, names: Sequence[Name]) -> np.ndarray:
        """The coefficients with axes in the order of `names`, of length one where absent."""
        own = self.names
        array = self.coefficients.transpose([own.index(name) for name in names if name in own])
        return array[(*(slice(None) if name in own else None for name in names), ...)]

    def ordered(self, names: Sequence[Name]) -> Form:
        variables = [self.variable(name) for name in names]
        return Form(variables, self.bases, self.aligned(names), self.arithmetic)

    def spanning(self, variables: Sequence[Variable]) -> Form:
        """The same function as one of all these variables, in their order."""
        names = [variable.name for variable in variables]
        bases = {
            v.name: self.bases.get(v.name) or Basis.steps(v.ends(self.exact), (), self.exact)
            for v in variables
            if isinstance(v, Continuous)
        }
        shape = shape_of(variables, bases)
        check_size(variables, shape, self.exact)
        return Form(variables, bases, np.broadcast_to(self.aligned(names), shape), self.arithmetic)

    def renamed(self, names: Mapping[Name, Name]) -> Form:
        variables = [replace(v, name=names.get(v.name, v.name)) for v in self.variables]
        bases = {names.get(name, name): basis for name, basis in self.bases.items()}
        return Form(variables, bases, self.coefficients, self.arithmetic)

    def __mul__(self, other: Form) -> Form:
        if not isinstance(other, Form):
            return NotImplemented
        a, b = unified([self, other])
        variables = joint_variables([a, b])
        names = [variable.name for variable in variables]
        pairs = {n: maps.product(a.bases[n], b.bases[n]) for n in a.bases if n in b.bases}
        bases = {**a.bases, **b.bases, **{name: pair.basis for name, pair in pairs.items()}}
        widths = zip(names, shape_of(variables, bases), strict=True)
        check_size(
            variables, (len(pairs[n].first) if n in pairs else w for n, w in widths), a.exact
        )

        left, right = a.aligned(names), b.aligned(names)
        for name, pair in pairs.items():
            axis = names.index(name)
            left = pair.left(left, axis).take(pair.first, axis)
            right = pair.right(right, axis).take(pair.second, axis)
        coefficients = left * right
        for name, pair in pairs.items():
            coefficients = pair.collect(coefficients, names.index(name))
        return Form(variables, bases, coefficients, a.arithmetic)

    def summed_product(self, other: Form, names: Iterable[Name]) -> Form:
        """`(self * other).marginalized(names)`, without forming the product along those axes.

        That is smaller, and keeps the digits that one factor's cancellation would cost the other.
        """
        if not isinstance(other, Form):
            return other.summed_product(self, names)
        a, b = unified([self, other])
        for name in (names := list(names)):
            if name in a.bases and name in b.bases:
                if a.bases[name].size < b.bases[name].size:
                    a, b = b, a
                left, right = a.bases[name], b.bases[name]
                if right.size and not maps.product(left, right).basis.divergent:
                    integrals = a.coefficients
                    for linear in maps.pairing(left, right, a.variable(name).atoms_as(a.exact)):
                        integrals = linear(integrals, a.axis(name))
                    a, b = a._as_states(name, integrals), b._as_states(name, b.coefficients)
        shared = [name for name in names if name in a.names and name in b.names]
        a, b = (
            f.marginalized(n for n in f.names if n in names and n not in shared) for f in (a, b)
        )
        return (a * b).marginalized(shared)

    def _as_states(self, name: Name, coefficients: np.ndarray) -> Form:
        """These coefficients, with one axis taken as discrete."""
        index = Discrete(name, tuple(range(coefficients.shape[self.axis(name)])))
        variables = [index if variable.name == name else variable for variable in self.variables]
        bases = {other: basis for other, basis in self.bases.items() if other != name}
        return Form(variables, bases, coefficients, self.arithmetic)

    def __add__(self, other: Form) -> Form:
        if not isinstance(other, Form):
            return NotImplemented
        a, b = common_basis([self, other])
        total = a.with_coefficients(a.coefficients + b.coefficients)
        if total.exact or not any(basis.divergent for basis in total.bases.values()):
            return total
        sizes = _LOST_IN_A_SUM * abs(a.coefficients)
        return total._settled(np.where(abs(total.coefficients) <= sizes, 0, total.coefficients))

    def _settled(self, limits: np.ndarray) -> Form:
        """The form with `limits` as the coefficients of its terms that do not decay in a tail.

        Any rounding left in those would make an integral diverge. Unused ones are dropped.
        """
        array, bases = self.coefficients.copy(), dict(self.bases)
        for name, basis in bases.items():
            index: tuple = (*[slice(None)] * self.axis(name), basis.divergent)
            array[index] = limits[index]
        for name, basis in self.bases.items():
            is_used = (
                np.moveaxis(array != 0, self.axis(name), 0).reshape(basis.size, -1).any(axis=1)
            )
            bases[name], kept = basis.without_divergent(is_used)
            array = array.take(kept, self.axis(name))
        return Form(self.variables, bases, array, self.arithmetic)

    def __neg__(self) -> Form:
        return self.with_coefficients(-self.coefficients)

    def contracted(self, name: Name, weights: np.ndarray, span: Any = slice(None)) -> Form:
        """Drop an axis by a weighted sum over some of its entries."""
        entries = np.moveaxis(self.coefficients, self.axis(name), -1)[..., span]
        if not weights.size:
            return self._without(name, numbers.zeros(entries.shape[:-1], self.exact))
        return self._without(name, entries @ weights)

    def marginalized(self, names: Iterable[Name]) -> Form:
        """Sum or integrate out the named variables."""
        form = self
        for name in sorted(names, key=lambda name: name in self.bases):
            if name in form.bases:
                form = form.contracted(name, form.measure(name))
            else:
                form = form._without(name, form.coefficients.sum(form.axis(name)))
        return form

    def measure(self, name: Name) -> np.ndarray:
        """The integral of each function along an axis, provided that those in use converge."""
        basis = self.bases[name]
        if basis.divergent and np.count_nonzero(
            self.coefficients.take(basis.divergent, self.axis(name))
        ):
            raise divergence(name)
        return basis.measure(self.variable(name).atoms_as(self.exact))

    def integrated(self, name: Name, low: Number, high: Number) -> Form:
        """Integrate out a continuous variable over the closed interval from `low` to `high`."""
        has_floats = self.variable(name).has_floats or any(map(numbers.is_float, (low, high)))
        form = self.beside_floats() if has_floats else self
        basis, atoms = form.bases[name], form.variable(name).atoms_as(form.exact)
        low, high = (numbers.convert(end, form.exact) for end in (low, high))
        masses = [form.restricted(name, atom) for atom in atoms if low <= atom <= high]
        low, high = (min(max(end, basis.cuts[0]), basis.cuts[-1]) for end in (low, high))
        tails = [basis.cell_at(end) for end in (low, high) if abs(end) == math.inf and low < high]
        reached = [function for function in basis.divergent if basis.regions[function] in tails]
        if np.count_nonzero(form.coefficients.take(reached, form.axis(name))):
            raise divergence(name)
        return sum(masses, form.contracted(name, basis.integrals_between(low, high)))

    def expectation(self, name: Name, order: int, origin: Number = 0) -> Form:
        """Integrate out a continuous variable against `(x - origin)**order`."""
        self.measure(name)
        atoms = self.variable(name).atoms_as(self.exact)
        return self.contracted(name, maps.moments(self.bases[name], atoms, order, origin))

    def total(self) -> Number:
        return self.marginalized(self.names).coefficients[()]

    def restricted(self, name: Name, value: Number) -> Form:
        """Fix a variable at a number, or at the state with this code."""
        if name not in self.bases:
            return self._without(name, self.coefficients.take(value, self.axis(name)))
        form = self.beside_floats() if numbers.is_float(value) else self
        span, values = form.bases[name].values_at(numbers.convert(value, form.exact))
        return form.contracted(name, values, span)

    def derivative(self, name: Name) -> Form:
        return self.mapped(name, *maps.derivative(self.bases[name]))

    def antiderivative(self, name: Name, from_right: bool = False) -> Form:
        """The integral up to and including each value, or over all that lies beyond it."""
        basis, axis, variable = self.bases[name], self.axis(name), self.variable(name)
        cells = np.arange(len(basis.terms))
        functions = np.arange(basis.starts[len(cells)])
        by_cell = maps.LinearMap(
            len(cells), basis.regions[functions], functions, basis.integrals[functions]
        )
        masses = np.moveaxis(by_cell(self.coefficients, axis), axis, 0)[:: -1 if from_right else 1]
        before = np.cumsum(np.concatenate([0 * masses[:1], masses[:-1]]), axis=0)
        target, within, level = maps.integral(basis, from_right)
        result = self.mapped(name, target, within)
        steps = level(np.moveaxis(before[:: -1 if from_right else 1], 0, axis), axis)
        result += result.with_coefficients(steps)
        for atom in variable.atoms_as(self.exact):
            ends = (-math.inf, atom, False) if from_right else (atom, math.inf)
            result += self.restricted(name, atom) * Form.indicator(variable, *ends)
        if self.exact or not result.bases[name].divergent:
            return result
        # A density's total is one, and a centred function's is zero, but for rounding.
        noise = _ROUNDING * np.expand_dims(abs(masses).sum(axis=0), axis)
        limits, whole = result.coefficients, result.coefficients.round()
        return result._settled(np.where(abs(limits - whole) <= noise, whole, limits))

    def held_as(self, arithmetic: Arithmetic) -> Form:
        """The same function in another arithmetic; floats become the decimals that they show."""
        if arithmetic is self.arithmetic:
            return self
        if arithmetic.held_exactly == self.exact:
            return Form(self.variables, self.bases, self.coefficients, arithmetic)
        form = self._converted(arithmetic, lambda v: numbers.convert(v, arithmetic.held_exactly))
        if arithmetic is Arithmetic.EXACT:
            form.variables = tuple(variable.exact() for variable in form.variables)
        return form

    def as_float(self) -> Form:
        return self.held_as(Arithmetic.FLOAT)

    def as_wide(self) -> Form:
        """An exact form as a float one whose coefficients are `mpfr`, and so cannot underflow."""
        return self._converted(Arithmetic.FLOAT, float, wide=True)

    def beside_floats(self) -> Form:
        """The form as it is held once a float has joined it."""
        return self.held_as(Arithmetic.of(True, bool(self.parameters)))

    def substituted(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> Form:
        """Fill in parameters, exactly."""
        return self._converted(self.arithmetic, lambda value: constants.substitute(value, values))

    def _converted(
        self, arithmetic: Arithmetic, convert: Callable[[Number], Number], wide: bool = False
    ) -> Form:
        """Convert every coefficient and rate, keeping the numbers exact until the end."""
        exact = arithmetic.held_exactly
        array = numbers.elementwise(convert, self.coefficients) if exact else self.coefficients
        bases = {}
        for name, basis in self.bases.items():
            bases[name], linear = converted_basis(self.variable(name), basis, exact, convert)
            array = linear(array, self.axis(name))
        array = (
            numbers.elementwise(constants.to_wide, array) if wide else numbers.array(array, exact)
        )
        form = Form(self.variables, bases, array, arithmetic)
        for name, basis in bases.items():  # rates that have become equal share a block
            form = form.embedded(name, maps.union(basis))
        return form


def shape_of(variables: Iterable[Variable], bases: Mapping[Name, Basis]) -> tuple[int, ...]:
    return tuple(
        len(v.states) if isinstance(v, Discrete) else bases[v.name].size for v in variables
    )


def joint_variables(forms: Iterable[Form]) -> list[Variable]:
    """The variables of all the forms, which must agree on what each name stands for."""
    variables: dict[Name, Variable] = {}
    for form in forms:
        for variable in form.variables:
            known = variables.setdefault(variable.name, variable)
            if known is not variable and known != variable:
                raise SymMoTBFError(f"one name stands for two variables: {known} and {variable}")
    return list(variables.values())


def common_arithmetic(forms: Sequence[Any]) -> Arithmetic:
    """The arithmetic of a result: one float makes it float."""
    has_floats = any(form.arithmetic is not Arithmetic.EXACT for form in forms)
    return Arithmetic.of(has_floats, has_floats and any(form.parameters for form in forms))


def unified(forms: Sequence[Form]) -> Sequence[Form]:
    if all(form.arithmetic is forms[0].arithmetic for form in forms):
        return forms
    arithmetic = common_arithmetic(forms)
    return [form.held_as(arithmetic) for form in forms]


def common_basis(forms: Sequence[Form]) -> list[Form]:
    """The forms over the same variables and bases, so that their coefficients line up."""
    variables = joint_variables(forms)
    spanning = [form.spanning(variables) for form in unified(forms)]
    distinct = {name: [*{f.bases[name]: 0 for f in spanning}] for name in spanning[0].bases}
    bases = {name: maps.union(*own) if own[1:] else own[0] for name, own in distinct.items()}
    check_size(variables, shape_of(variables, bases), spanning[0].exact)
    for name, basis in bases.items():
        spanning = [form.embedded(name, basis) for form in spanning]
    return spanning
