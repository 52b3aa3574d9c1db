"""Continuous and discrete variables."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import sympy
from sympy.logic.boolalg import BooleanAtom

from symmotbf.algebra import numbers
from symmotbf.algebra.latex import latex_name, latex_text
from symmotbf.algebra.states import State, candidates, plain, position, positions
from symmotbf.errors import SymMoTBFError, abridged

Name: TypeAlias = Any  # a str, or an int as a frame's column label may be
# A count past an open variable's last by more than this many times its states is taken for a code.
_OPEN_REACH = 3


class Label(sympy.AtomicExpr):
    """A state that is not a number, as SymPy sees it: unequal to every other label and number."""

    __slots__ = ("peers", "state")
    is_commutative = True
    is_number = False
    state: State
    peers: frozenset[State]  # the variable's states, which `subs` turns from text into symbols

    def __new__(cls, state: State, peers: frozenset[State] = frozenset()) -> Label:
        label = super().__new__(cls)
        label.state, label.peers = state, peers
        return label

    def __getnewargs__(self) -> tuple:
        return self.state, self.peers

    def _hashable_content(self) -> tuple[str]:
        return (repr(self.state),)

    def _eval_Eq(self, other: sympy.Basic) -> sympy.Basic | None:
        if isinstance(other, Label):
            return sympy.true if self == other else sympy.false
        if isinstance(other, BooleanAtom) or other.is_number:
            # `subs` has made this of a Boolean, or of text such as "0.48".
            value = bool(other) if isinstance(other, BooleanAtom) else other
            states = (self.state, *self.peers - {self.state})
            return sympy.true if candidates(states, value) == [0] else sympy.false
        if isinstance(other, sympy.Symbol) and other.name in self.peers:
            return sympy.true if other.name == self.state else sympy.false
        return None

    def _sympystr(self, printer: Any) -> str:
        return repr(self.state)

    _pythoncode = _numpycode = _lambdacode = _mpmathcode = _sympystr

    def _ccode(self, printer: Any) -> str:
        if isinstance(self.state, bool):
            return str(int(self.state))
        return json.dumps(self.state, ensure_ascii=False)

    def _latex(self, printer: Any) -> str:
        return latex_text(self.state)


def is_whole_number(value: object) -> bool:
    value = plain(value)
    return type(value) is int or (type(value) is float and value.is_integer())


def _checked_name(name: Name) -> Name:
    name = name.name if isinstance(name, sympy.Symbol) else plain(name)
    if not isinstance(name, str | int):
        raise SymMoTBFError(f"a variable's name must be text or an integer, not {name!r}")
    return name


class _Named:
    name: Name

    @cached_property
    def symbol(self) -> sympy.Symbol:
        """The variable in SymPy expressions."""
        return sympy.Symbol(str(self.name))

    def _sympy_(self) -> sympy.Symbol:
        return self.symbol

    def latex(self) -> str:
        """The name for use in a formula."""
        return latex_name(self.name)


@dataclass(frozen=True, eq=False, repr=False)
class Continuous(_Named):
    """A real variable on [low, high].

    Its measure is length plus a count at each of `atoms`: there a potential's value is a mass,
    which integrals add. With a `step`, such as 1 for a count, it is seen only as the nearest
    multiple of that, in probabilities, intervals, quantiles and draws. If it `is_learned`,
    its bounds came from data, and new data may move them.
    """

    name: Name
    low: Any = -math.inf
    high: Any = math.inf
    atoms: tuple[Any, ...] = ()
    step: int = 0
    is_learned: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        name = _checked_name(self.name)
        if not isinstance(self.atoms, Iterable):
            raise SymMoTBFError(f"the atoms of {name!r} must be a list, not {self.atoms!r}")
        low, high, *atoms = (
            _python_number(value, f"a bound or atom of {name!r}")
            for value in (self.low, self.high, *self.atoms)
        )
        if type(self.step) is not int or self.step < 0:
            raise SymMoTBFError(f"the step of {name!r} must be a whole number, not {self.step!r}")
        if not low < high:
            raise SymMoTBFError(f"{name!r} needs low < high, not low={low} and high={high}")
        for atom in atoms:
            if not float(low) <= float(atom) <= float(high) or math.isinf(atom):
                raise SymMoTBFError(f"the atom {atom} of {name!r} is outside [{low}, {high}]")
        vars(self).update(name=name, low=low, high=high, atoms=tuple(sorted(set(atoms))))

    @cached_property
    def _key(self) -> tuple:
        return self.name, *map(float, (self.low, self.high, *self.atoms))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Continuous) and self._key == other._key and self.step == other.step

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        atoms = f", atoms={self.atoms}" if self.atoms else ""
        whole = f", step={self.step}" if self.step else ""
        return f"Continuous({self.name!r}, {self.low}, {self.high}{atoms}{whole})"

    @property
    def has_floats(self) -> bool:
        return any(map(numbers.is_float, (self.low, self.high, *self.atoms)))

    @cached_property
    def twins(self) -> dict[float, float]:
        """The atoms and ends, by the other float that a float32 column makes of each."""
        points = self._key[1:]
        pairs = ((numbers.single_twin(point), point) for point in points)
        return {twin: point for twin, point in pairs if twin is not None and twin not in points}

    def ends(self, exact: bool) -> tuple[numbers.Number, numbers.Number]:
        return numbers.convert(self.low, exact), numbers.convert(self.high, exact)

    def atoms_as(self, exact: bool) -> tuple[numbers.Number, ...]:
        return tuple(numbers.convert(atom, exact) for atom in self.atoms)

    @property
    def is_whole(self) -> bool:
        return self.step > 0

    def rounded(self, values: Any) -> Any:
        """Values as they are seen: the nearest multiples of any `step`, within the domain."""
        if not (step := self.step):
            return values
        low, high = np.divide(self.ends(False), step)
        return np.clip(np.floor(values / step + 0.5), np.ceil(low), np.floor(high)) * step + 0.0

    def largest_seen_as(self, values: Any) -> Any:
        """The upper end of all that is seen as at most these values."""
        return (np.floor(values / self.step) + 0.5) * self.step if self.step else values

    def exact(self) -> Continuous:
        """The same variable with rational bounds and atoms."""
        low, high = self.ends(True)
        return replace(self, low=low, high=high, atoms=self.atoms_as(True))


def _python_number(value: Any, what: str) -> int | Fraction | float:
    number = numbers.real(value, what)
    if isinstance(number, float):
        return number
    fraction = Fraction(int(number.numerator), int(number.denominator))
    return fraction.numerator if fraction.denominator == 1 else fraction


@dataclass(frozen=True, repr=False)
class Discrete(_Named):
    """A variable with finitely many states, which are labels and never positions.

    If it `is_open`, its states are rising counts, and as evidence any higher count is the last.
    """

    name: Name
    states: tuple[State, ...]
    is_open: bool = field(default=False, compare=False)
    codes: Mapping[State, int] = field(init=False, compare=False)  # each state's position

    def __post_init__(self) -> None:
        name = _checked_name(self.name)
        if isinstance(self.states, str | set | frozenset) or not isinstance(self.states, Iterable):
            raise SymMoTBFError(f"the states of {name!r} must be a list, not {self.states!r}")
        states = tuple(map(plain, self.states))
        if not states:
            raise SymMoTBFError(f"{name!r} needs at least one state")
        for state in states:
            if not isinstance(state, str | int | float | pd.Interval) or state != state:
                raise SymMoTBFError(
                    f"a state of {name!r} must be text, a number, a Boolean or an interval, "
                    f"not {state!r}"
                )
        if len(set(states)) < len(states):
            repeated = Counter(states).most_common(1)[0][0]
            raise SymMoTBFError(f"{name!r} has the state {repeated!r} more than once")
        if self.is_open and not all(isinstance(state, int | float) for state in states):
            raise SymMoTBFError(f"{name!r} is open, so its states must be counts")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "states", states)
        object.__setattr__(self, "codes", positions(states))

    has_floats = False

    def __repr__(self) -> str:
        return f"Discrete({self.name!r}, {list(self.states)})"

    @cached_property
    def is_numeric(self) -> bool:
        return all(isinstance(state, int | float) for state in self.states)

    def find(self, value: Any) -> int | None:
        """The position of the state that a value stands for, if there is one."""
        value = value.state if isinstance(value, Label) else value
        if type(value) in (str, int) and value in self.codes:  # by far the most common
            return self.codes[value]
        code = position(self.states, value, repr(self.name))
        if code is None and self.is_open and is_whole_number(value):
            is_near = 0 < value - self.states[-1] <= _OPEN_REACH * len(self.states)
            return len(self.states) - 1 if is_near else None
        return code

    def code(self, state: State) -> int:
        """The position of a state along this variable's axes."""
        if (code := self.find(state)) is None:
            raise self.unknown(state)
        return code

    def unknown(self, value: Any) -> SymMoTBFError:
        known = abridged(self.states)
        return SymMoTBFError(
            f"{plain(value)!r} is not a state of {self.name!r}, whose states are {known}"
        )

    def equals(self, state: State) -> sympy.Eq:
        """The SymPy condition that the variable is in `state`."""
        return sympy.Eq(self.symbol, self.values[self.code(state)], evaluate=False)

    @cached_property
    def values(self) -> tuple[sympy.Expr, ...]:
        """The states as SymPy sees them."""
        states = [str(s) if isinstance(s, pd.Interval) else s for s in self.states]
        peers = frozenset(states) - {str(self.name)}
        return tuple(
            Label(s, peers) if isinstance(s, str | bool) else numbers.expression(s, "a state")
            for s in states
        )

    def exact(self) -> Discrete:
        return self


Variable: TypeAlias = Continuous | Discrete


def distinct(variables: Iterable[Any], what: str) -> tuple[Variable, ...]:
    """The variables as a tuple, refusing anything else and any name that is used twice."""
    listed = as_tuple(variables)
    for variable in listed:
        if not isinstance(variable, Continuous | Discrete):
            raise SymMoTBFError(
                f"{what} must be Continuous or Discrete variables, not {variable!r}"
            )
    texts = [str(variable.name) for variable in listed]
    if len(set(texts)) < len(texts):
        raise SymMoTBFError(f"{what} have the name {Counter(texts).most_common(1)[0][0]!r} twice")
    return listed


def as_numbers(variable: Discrete) -> list[numbers.Number]:
    """The states as exact numbers."""
    if not variable.is_numeric:
        raise SymMoTBFError(
            f"{variable.name!r} is used as a number, but its states are not numbers; "
            "write conditions on it with its equals() method"
        )
    return [numbers.convert(numbers.real(state, "a state"), True) for state in variable.states]


def as_tuple(items: Any) -> tuple:
    """Several things, or one thing given on its own."""
    if type(items) is tuple:
        return items
    if isinstance(items, str) or not isinstance(items, Iterable):
        return (items,)
    return tuple(items)


def name_of(key: Any) -> Name:
    """The name that a user means by a name, a variable or its symbol."""
    return key.name if isinstance(key, Continuous | Discrete | sympy.Symbol) else key


def unknown_name(name: Name, known: Iterable[Name], kind: str = "variable") -> SymMoTBFError:
    listed = abridged(known)
    return SymMoTBFError(f"there is no {kind} {name!r}; the {kind}s are: {listed or 'none'}")


class AuxiliaryName(str):
    """The name of a variable that the library adds: it reads as text, but equals no user's name."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AuxiliaryName) and str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__
