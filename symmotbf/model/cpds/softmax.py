"""Discrete children of continuous parents: the softmax and the perceptron."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.printing import Notation
from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.algebra.vectors import Vector
from symmotbf.checks import chosen
from symmotbf.errors import SymMoTBFError
from symmotbf.model.cpds.arguments import by_parent_states, check_shape
from symmotbf.model.cpds.parametric import ParametricCPD, applied, written_array

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": np.tanh,
    "logistic": expit,
    "relu": lambda values: np.maximum(values, 0),
}


class LogitCPD(ParametricCPD):
    """Affine layers of the continuous parents, the last of which gives the states' logits."""

    child: Discrete
    layers: tuple[tuple[np.ndarray, np.ndarray], ...]
    activation = "tanh"
    is_positive = True

    def __init__(self, child: Discrete, parents: Iterable[Variable | Vector]) -> None:
        super().__init__(child, parents)
        if not isinstance(child, Discrete):
            raise SymMoTBFError(f"{type(self).__name__} needs a discrete child, not {child}")

    @property
    def n_parameters(self) -> int:  # type: ignore[override]
        # Adding the same to every logit changes nothing, so one state's numbers are not free.
        *hidden, last = (weights.size + biases.size for weights, biases in self.layers)
        return sum(hidden) + last - last // len(self.child.states)

    def log_probabilities(self, columns: Columns, size: int) -> np.ndarray:
        """The log probability of each state (first axis) at each row of the parents' columns."""
        states = self._states(columns)
        values = np.array([columns[parent.name] for parent in self.continuous_parents], float)
        values = values.reshape(len(self.continuous_parents), size)
        with np.errstate(over="ignore", invalid="ignore"):
            for depth, (weights, biases) in enumerate(self.layers):
                values = ACTIVATIONS[self.activation](values) if depth else values
                if states:
                    values = np.einsum("roi,ir->or", weights[states], values) + biases[states].T
                else:
                    values = weights @ values + biases[:, None]
            values -= values.max(axis=0)
            values -= np.log(np.exp(values).sum(axis=0))
        return np.where(np.isnan(values), -np.inf, values)  # as at an infinite parent

    def log_density(self, columns: Columns) -> np.ndarray:
        codes = columns[self.child.name]
        return self.log_probabilities(columns, len(codes))[codes, np.arange(len(codes))]

    def draw(self, columns: Columns, size: int, rng: np.random.Generator) -> np.ndarray:
        cumulative = np.exp(self.log_probabilities(columns, size)[:-1]).cumsum(axis=0)
        return (rng.random(size) >= cumulative).sum(axis=0, dtype=np.intp)

    def _formula(self, index: tuple[int, ...], notation: Notation, digits: int) -> str:
        (weights, biases), *later = ((w[index], b[index]) for w, b in self.layers)
        formula = self._linears(biases, weights, notation, digits)
        for weights, biases in later:
            offsets, matrix = (written_array(a, notation, digits) for a in (biases, weights))
            inputs = applied(self.activation, formula, notation)
            formula = f"{offsets} + {matrix}{notation.times}{inputs}"
        return applied("softmax", formula, notation)


class SoftmaxCPD(LogitCPD, kind="softmax", fields=["intercept", "weights"]):
    r"""Multinomial logistic regression, $P(k) \propto \exp(a_{sk} + w_{sk} \cdot x)$.

    Here `x` holds the continuous parents and `s` the states of the discrete ones. Each argument is
    an array whose leading axes are the discrete parents, or a dict keyed by tuples of their states.

    Parameters
    ----------
    intercept
        The last axis is the child's states.
    weights
        The last axes are the child's states and the continuous parents.
    """

    def __init__(
        self,
        child: Discrete,
        intercept: object,
        weights: object = None,
        parents: Iterable[Variable | Vector] = (),
    ) -> None:
        super().__init__(child, parents)
        shape = len(child.states), len(self.continuous_parents)
        self.intercept = self._read(intercept, shape[:1], "intercept")
        self.weights = self._read(weights, shape, "weights")
        self.layers = ((self.weights, self.intercept),)


class MLPCPD(LogitCPD):
    r"""A perceptron, $P = \operatorname{softmax}(b_n + W_n f(\dots f(b_1 + W_1 x)))$.

    Here `x` holds the continuous parents; each combination of the discrete parents' states has a
    perceptron of its own.

    Parameters
    ----------
    layers
        A list of pairs `(weights, biases)`, with last axes (output, input) and (output,), and
        leading axes for the discrete parents; or a dict of such lists, keyed by tuples of their
        states. The last layer has an output for each of the child's states.
    activation
        The function f between layers: "tanh", "logistic" or "relu".
    """

    def __init__(
        self,
        child: Discrete,
        layers: object,
        parents: Iterable[Variable | Vector],
        activation: str = "tanh",
    ) -> None:
        super().__init__(child, parents)
        chosen(ACTIVATIONS, activation, "activation")
        self.activation = activation
        pairs, width = [], len(self.continuous_parents)
        for depth, pair in enumerate(self._pairs(layers), 1):
            what = f"layer {depth} of {child.name!r}"
            # The weights have one more axis than the biases, so either may come first.
            biases, weights = sorted((self._floats(array, what) for array in pair), key=np.ndim)
            shape = (biases.shape or (1,))[-1], width
            check_shape(biases, self.parents, shape[:1], f"the biases in {what}")
            check_shape(weights, self.parents, shape, f"the weights (output, input) in {what}")
            pairs.append((weights, biases))
            width = shape[0]
        if width != len(child.states):
            raise SymMoTBFError(
                f"the last layer has {width} outputs for the {len(child.states)} states "
                f"of {child.name!r}"
            )
        self.layers = tuple(pairs)

    def _pairs(self, layers: Any) -> Sequence[Sequence[object]]:
        """Each layer's two arguments, whichever way the parents' states were given."""
        what = f"the layers of {self.child.name!r}"
        if isinstance(layers, Mapping):
            by_parent_states(layers, self.parents, what)
            lists = {key: self._pairs(value) for key, value in layers.items()}
            if len(depths := set(map(len, lists.values()))) > 1:
                raise SymMoTBFError(f"{what} must be equally many in every state")
            return [
                [{key: pairs[depth][side] for key, pairs in lists.items()} for side in (0, 1)]
                for depth in range(depths.pop())
            ]
        is_list = isinstance(layers, Sequence) and layers
        if not (is_list and all(isinstance(pair, Sequence) and len(pair) == 2 for pair in layers)):
            raise SymMoTBFError(f"{what} must be a list of (weights, biases) pairs")
        return layers
