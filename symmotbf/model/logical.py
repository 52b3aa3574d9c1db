"""CPDs that follow a rule: the noisy-OR, and discrete functions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sympy

from symmotbf.algebra import numbers
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.potential import with_parameters
from symmotbf.algebra.variables import (
    Discrete,
    State,
    Variable,
    distinct,
    latex_text,
    name_of,
    unknown_name,
)
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.model.cpd import CPD, FormCPD, by_parent_states
from symmotbf.model.distributions import state_index
from symmotbf.model.validation import described

MAX_TABULATED_ROWS = 1 << 20
# Up to here, a noisy-OR's one table costs an engine less than a chain's extra variables.
_MAX_TABLE_PARENTS = 5


class AuxiliaryName(str):
    """The name of a variable that the library adds: it reads as text, but equals no user's name."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AuxiliaryName) and str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _probabilities(values: Sequence[Any], what: str) -> Form:
    """Users' probabilities along one axis, so that `exact` and `subs` are those of a form."""
    array, arithmetic = numbers.read_array(values, what)
    if array.ndim != 1:
        raise SymMoTBFError(f"{what} must be single numbers, not {values!r}")
    for value in array:
        if -1 in (numbers.sign(value), numbers.sign(1 - value)):
            raise SymMoTBFError(f"{what} must lie between 0 and 1, not {arithmetic.shown(value)}")
    return Form([Discrete("position", tuple(range(len(array))))], {}, array, arithmetic)


def _shown(form: Form) -> list[Any]:
    return [form.arithmetic.shown(value) for value in form.coefficients]


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


class NoisyOrCPD(CPD):
    r"""A binary child that each parent that is on may turn on, independently of the others.

    .. math:: P(\text{off} \mid x) = (1 - \ell) \prod_{i : x_i \text{ on}} (1 - a_i)

    A variable's second state is "on". Time and memory are linear in the number of parents.

    Parameters
    ----------
    activation
        Each :math:`a_i`: a list in the parents' order, a dict by name, or one value for all.
    leak
        :math:`\ell`, the probability that the child is on when every parent is off.
    """

    def __init__(
        self, child: Discrete, parents: Iterable[Discrete], *, activation: Any, leak: Any = 0
    ) -> None:
        super().__init__(child, parents)
        for variable in self.variables:
            if not isinstance(variable, Discrete) or len(variable.states) != 2:
                raise SymMoTBFError(f"a noisy-OR needs variables of two states, not {variable}")
        self._chances = _probabilities(
            [leak, *self._in_parent_order(activation)],
            f"the activations and leak of {child.name!r}",
        )

    def _in_parent_order(self, activation: Any) -> list[Any]:
        names = [parent.name for parent in self.parents]
        if isinstance(activation, Mapping | pd.Series):
            by_name = {name_of(key): value for key, value in activation.items()}
            if strangers := [name for name in by_name if name not in names]:
                raise unknown_name(strangers[0], names, "parent")
            activation = [by_name[name] for name in names if name in by_name]
        elif isinstance(activation, str) or not np.iterable(activation):
            activation = [activation] * len(names)
        if len(listed := list(activation)) != len(names):
            raise SymMoTBFError(
                f"{self.child.name!r} needs one activation for each of its {len(names)} parents, "
                f"not {len(listed)}"
            )
        return listed

    @property
    def activation(self) -> tuple[Any, ...]:
        """In the parents' order: floats, or SymPy values if the CPD is exact."""
        return tuple(_shown(self._chances)[1:])

    @property
    def leak(self) -> Any:
        return self.arithmetic.shown(self._chances.coefficients[0])

    @property
    def arithmetic(self) -> Arithmetic:  # type: ignore[override]
        return self._chances.arithmetic

    @property
    def parameters(self) -> frozenset[sympy.Symbol]:  # type: ignore[override]
        return self._chances.parameters

    @property
    def n_parameters(self) -> int:  # type: ignore[override]
        return len(self.parents) + 1

    def chances(self, arithmetic: Arithmetic = Arithmetic.FLOAT) -> np.ndarray:
        """The leak and then the activations, as that arithmetic holds them."""
        return self._chances.held_as(arithmetic).coefficients

    def factors(self) -> list[Form]:
        """A chain whose k-th link says whether the leak or one of the first k parents has fired.

        With few parents it is a single table.
        """
        leak, *activations = self._chances.coefficients
        start = [1 - leak, leak]
        if len(activations) <= _MAX_TABLE_PARENTS:
            return [self._link(self.variables, start, activations)]
        fired = [
            Discrete(AuxiliaryName(f"{self.child.name} (by cause {k})"), ("off", "on"))
            for k in range(1, len(activations))
        ] + [self.child]
        unchanged = [[numbers.convert(n, self._chances.exact) for n in r] for r in ((1, 0), (0, 1))]
        return [self._link([self.parents[0], fired[0]], start, activations[:1])] + [
            self._link([fired[k - 1], self.parents[k], fired[k]], unchanged, [activations[k]])
            for k in range(1, len(activations))
        ]

    def _link(self, family: Sequence[Variable], before: Any, activations: Sequence[Any]) -> Form:
        """The table of off and on, once more causes have had their chance; one axis for each."""
        table = numbers.array(before, self._chances.exact)
        for chance in activations:
            off, on = table[..., :1], table[..., 1:]
            fired = np.concatenate([off * (1 - chance), on + off * chance], axis=-1)
            table = np.stack([table, fired], axis=-2)
        return Form(family, {}, table, self.arithmetic)

    @cached_property
    def _log_failures(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log1p(-self.chances())

    def _log_off(self, columns: Columns, size: int) -> np.ndarray:
        logs = np.full(size, self._log_failures[0])
        for parent, log_failure in zip(self.parents, self._log_failures[1:], strict=True):
            logs += np.where(columns[parent.name], log_failure, 0.0)
        return logs

    def log_density(self, columns: Columns) -> np.ndarray:
        is_on = columns[self.child.name]
        log_off = self._log_off(columns, len(is_on))
        with np.errstate(divide="ignore"):
            return np.where(is_on, np.log(-np.expm1(log_off)), log_off)

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(size) < -np.expm1(self._log_off(columns, size))).astype(np.intp)

    def exact(self) -> CPD:
        return self._replaced(_chances=self._chances.held_as(Arithmetic.EXACT))

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> CPD:
        leak, *activation = _shown(with_parameters(self._chances, values))
        family: Any = self.variables
        return NoisyOrCPD(family[-1], family[:-1], activation=activation, leak=leak)

    def _text(self) -> str:
        causes = [described([parent], [1]) for parent in self.parents]
        chances = [_brief(value) for value in (*self.activation, self.leak)]
        lines = pd.Series(chances, [*causes, "leak"]).to_string()
        return f"the chance that each cause alone gives {described([self.child], [1])}:\n{lines}"

    def latex(self, digits: int = 4) -> str:
        """The probability that the child is off, as a product over its causes."""

        def event(variable: Any, code: int) -> str:
            return f"{variable.latex()} = {latex_text(variable.states[code])}"

        def failure(chance: Any) -> str:
            is_exact = self.arithmetic is Arithmetic.EXACT
            shown = 1 - chance if is_exact else sympy.nfloat(1 - chance, digits)
            return rf"\left({sympy.latex(shown)}\right)"

        terms = [
            f"{failure(chance)}^{{[{event(parent, 1)}]}}"
            for parent, chance in zip(self.parents, self.activation, strict=True)
        ]
        return rf"P({event(self.child, 0)}) = " + r" \, ".join([failure(self.leak), *terms])


class TabulatedFunction(dict):
    """A function's value for each tuple of arguments; it can be called as the function was."""

    def __call__(self, *states: State) -> State:
        return self[states]


class DeterministicCPD(FormCPD):
    """A discrete child that is a function of discrete parents, save for some noise.

    Parameters
    ----------
    function
        Takes the parents' states, in order, and returns the child's; or a dict keyed by tuples of
        the parents' states. For a binary child that has no such states, False and True stand for
        the first and the second. It is tabulated at once, for up to 2**20 combinations.
    noise
        The probability that the child takes another state, each of those being equally likely.
    """

    def __init__(
        self,
        child: Discrete,
        function: Callable[..., State] | Mapping[Any, State],
        parents: Iterable[Discrete],
        noise: Any = 0,
    ) -> None:
        family: Any = _discrete_family(child, parents)
        self._codes = _tabulated(function, child, family[:-1])
        self._noise = _probabilities([noise], f"the noise of {child.name!r}")
        if len(child.states) == 1 and self._noise.coefficients[0]:
            raise SymMoTBFError(f"{child.name!r} has one state, so it cannot have noise")
        super().__init__(_noisy_table(family, self._codes, self._noise))

    @property
    def function(self) -> TabulatedFunction:
        """The child's state for each tuple of the parents' states."""
        *parents, child = (variable.states for variable in self.form.variables)  # type: ignore[union-attr]
        values = (child[code] for code in self._codes.flat)
        return TabulatedFunction(zip(itertools.product(*parents), values, strict=True))

    @property
    def noise(self) -> Any:
        return _shown(self._noise)[0]

    @property
    def n_parameters(self) -> int:  # type: ignore[override]
        return int(self.noise != 0)

    def _with_noise(self, noise: Form) -> CPD:
        return self._replaced(_noise=noise, form=_noisy_table(self.variables, self._codes, noise))

    def exact(self) -> CPD:
        return self._with_noise(self._noise.held_as(Arithmetic.EXACT))

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> CPD:
        filled = _shown(with_parameters(self._noise, values))
        return self._with_noise(_probabilities(filled, f"the noise of {self.child.name!r}"))

    def _text(self) -> str:
        index = state_index(self.parents) if self.parents else [""]
        table = pd.DataFrame({self.child.name: list(self.function.values())}, index)
        noise = f"\nwith noise {_brief(self.noise)}" if self.noise != 0 else ""
        return table.to_string(max_rows=64) + noise


def _discrete_family(child: Discrete, parents: Iterable[Discrete]) -> tuple[Variable, ...]:
    variables = distinct([*distinct(parents, "a CPD's parents"), child], "a CPD's variables")
    for variable in variables:
        if not isinstance(variable, Discrete):
            raise SymMoTBFError(
                f"a deterministic CPD needs discrete variables, and {variable.name!r} is "
                "continuous; use ThresholdCPD or ExpressionCPD"
            )
    return variables


def _tabulated(function: Any, child: Discrete, parents: Sequence[Discrete]) -> np.ndarray:
    """The code of the function's value, with an axis for each parent."""
    what, shape = f"the function of {child.name!r}", [len(parent.states) for parent in parents]
    if (rows := math.prod(shape)) > MAX_TABULATED_ROWS:
        raise TooLargeError(
            f"{what} has {rows:,} combinations of arguments, and the limit is "
            f"{MAX_TABULATED_ROWS:,}; build it from functions of fewer parents, or use NoisyOrCPD"
        )
    check_size([*parents, child], [rows, len(child.states)], exact=True)

    def code(value: Any) -> int:
        is_truth = isinstance(value, bool | np.bool_) and value not in child.codes
        return int(value) if is_truth and len(child.states) == 2 else child.code(value)

    if isinstance(function, Mapping):
        codes = {key: code(value) for key, value in function.items()}
        return np.array(by_parent_states(codes, parents, what), np.intp)
    if not callable(function):
        raise SymMoTBFError(f"{what} must be callable, or a dict, not {function!r}")
    table = []
    for states in itertools.product(*(parent.states for parent in parents)):
        try:
            table.append(code(function(*states)))
        except Exception as error:
            raise SymMoTBFError(f"{what} fails on the states {states}: {error}") from error
    return np.array(table, np.intp).reshape(shape)


def _noisy_table(family: Sequence[Any], codes: np.ndarray, noise: Form) -> Form:
    (chance,), size = noise.coefficients, len(family[-1].states)
    entries = numbers.array([chance / max(size - 1, 1), 1 - chance], noise.exact)
    is_value = codes[..., None] == np.arange(size)
    return Form(family, {}, entries[is_value.astype(np.intp)], noise.arithmetic)
