"""A learned CPD as a person would state it: how each parent acts, and the shape around that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.latex import latex_text
from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.printing import LATEX, TEXT, Notation
from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.display.formulas import written, written_normal

# Beyond these, a parent's states, a child's states and the components are abridged.
_MAX_VALUES, _MAX_STATES, _MAX_COMPONENTS = 8, 4, 8
_STRAIGHT = 0.02  # a curve this close to a line, as a share of its rise, is stated as a slope
_VISIBLE = 0.1  # of an interaction, as a share of the deviation of its parents' whole effect


class Curve(NamedTuple):
    """The child's mean, or its states' probabilities, at some encoded values of one parent."""

    parent: Variable
    values: np.ndarray
    responses: Floats


class Component(NamedTuple):
    """A normal on the named scale; or, with no deviation, an atom."""

    share: float
    location: float
    deviation: float = 0.0
    scale: str = "raw"
    shift: float = 0.0  # within a logarithm


class Description(NamedTuple):
    """The response at the `centre`, a typical row of the parents; and the curves through it."""

    child: Variable
    centre: Columns
    response: Floats
    curves: Sequence[Curve]
    interactions: Sequence[Sequence[Variable]] = ()
    shape: Sequence[Component] = ()


def described(
    child: Variable,
    parents: Sequence[Variable],
    typical: Sequence[np.ndarray],
    responses: Callable[[Columns], Floats],
) -> Description:
    """The curves through the middle one of each parent's `typical` encoded values."""
    centre = {
        parent.name: x[len(x) // 2, None].astype(np.intp if isinstance(parent, Discrete) else float)
        for parent, x in zip(parents, typical, strict=True)
    }
    curves = []
    for parent, usual in zip(parents, typical, strict=True):
        x = np.arange(len(parent.states)) if isinstance(parent, Discrete) else usual
        rows = {name: value.repeat(len(x)) for name, value in centre.items()}
        curves.append(Curve(parent, x, responses(rows | {parent.name: x})))
    return Description(child, centre, responses(centre)[0], curves)


def interact(
    curves: Sequence[Curve], centre: Columns, responses: Callable[[Columns], Floats]
) -> bool:
    """Whether the joint effect of these parents departs visibly from a sum of lesser ones."""
    axes = np.meshgrid(*(curve.values for curve in curves), indexing="ij")
    rows = {name: value.repeat(axes[0].size) for name, value in centre.items()}
    rows |= {curve.parent.name: x.ravel() for curve, x in zip(curves, axes, strict=True)}
    whole = responses(rows).reshape(axes[0].size, -1)
    joint = whole.reshape(*axes[0].shape, -1)
    for axis in range(len(curves)):
        joint = joint - joint.mean(axis=axis, keepdims=True)
    return bool(joint.std() > _VISIBLE * (whole - whole.mean(axis=0)).std())


def as_text(description: Description) -> str:
    return "\n".join("  " * depth + line for depth, line in _Writer(description, TEXT, 4).lines())


def latex_lines(description: Description, digits: int) -> list[tuple[int, str]]:
    """Each line, with its depth of indentation."""
    return list(_Writer(description, LATEX, digits).lines())


def as_latex(description: Description, digits: int) -> str:
    lines = (r"\quad " * depth + line for depth, line in latex_lines(description, digits))
    return r"\begin{array}{l} " + r" \\ ".join(lines) + r" \end{array}"


class _Writer:
    def __init__(self, description: Description, notation: Notation, digits: int) -> None:
        self.description, self.notation, self.digits = description, notation, digits
        self.comma = r",\; " if notation is LATEX else ", "
        child = description.child
        self.codes = []  # of the child's states that are shown
        if isinstance(child, Discrete):
            likeliest = np.argsort(-description.response, kind="stable")[:_MAX_STATES]
            self.codes = [1] if len(child.states) == 2 else sorted(likeliest.tolist())

    def words(self, text: str) -> str:
        return rf"\text{{{text}}}" if self.notation is LATEX else text

    def number(self, value: float) -> str:
        return written(value, self.notation, self.digits)

    def value(self, variable: Variable, value: float) -> str:
        if not isinstance(variable, Discrete):
            return self.number(value)
        state = variable.states[int(value)]
        return latex_text(state) if self.notation is LATEX else str(state)

    def response(self, response: Floats) -> str:
        if not self.codes:
            return self.number(float(response))
        shares = [
            written(response[code], self.notation, min(self.digits, 3)) for code in self.codes
        ]
        return shares[0] if len(shares) == 1 else f"({self.comma.join(shares)})"

    def lines(self) -> Iterator[tuple[int, str]]:
        child, centre, response, curves, interactions, shape = self.description
        name, words = self.notation.name, self.words
        states = self.comma.join(self.value(child, code) for code in self.codes)
        what = f"P({name(child)} = {states})" if self.codes else f"E[{name(child)}]"
        at = (
            f"{name(c.parent)} = {self.value(c.parent, centre[c.parent.name][0])}" for c in curves
        )
        where = words(" at ") + self.comma.join(at) if curves else ""
        yield 0, f"{what} = {self.response(response)}{where}"
        if curves:
            yield 0, words("as one parent moves from there:")
        for curve in curves:
            yield 1, name(curve.parent) + words(": ") + self.curve(curve)
        for parents in interactions:
            yield 1, words(" and ").join(map(name, parents)) + words(" interact")
        if shape:
            yield 0, words("its shape there:" if curves else "its shape:")
        for component in shape[:_MAX_COMPONENTS]:
            share = written(component.share, self.notation, 2)
            yield 1, share + words(" of ") + self.component(component)
        if len(shape) > _MAX_COMPONENTS:
            yield 1, words(f"and {len(shape) - _MAX_COMPONENTS} smaller parts")

    def curve(self, curve: Curve) -> str:
        parent, values, responses = curve
        if not self.codes and not isinstance(parent, Discrete) and values[-1] > values[0]:
            slope = (rise := responses[-1] - responses[0]) / (values[-1] - values[0])
            if np.ptp(responses - slope * (values - values[0])) <= _STRAIGHT * abs(rise):
                return "+" * int(slope > 0) + self.number(slope) + self.words(" for each unit")
        shown = np.unique(values, return_index=True)[1]
        if (more := len(shown) - _MAX_VALUES) > 0:  # the lowest and the highest say most
            order = np.argsort(responses[:, self.codes[0]] if self.codes else responses)
            shown = np.delete(order, np.arange(more) + _MAX_VALUES // 2)
        pairs = (
            self.response(responses[at]) + self.words(" at ") + self.value(parent, values[at])
            for at in shown
        )
        return self.comma.join(pairs) + self.words(f", and {more} between") * (more > 0)

    def component(self, component: Component) -> str:
        _, location, deviation, scale, shift = component
        name = self.notation.name(self.description.child)
        if not deviation:
            return f"{name} = {self.number(location)}"
        if scale == "log":
            log = r"\log" if self.notation is LATEX else "log"
            name = f"{log}({name}{f' + {self.number(shift)}' * bool(shift)})"
        elif scale == "normal":
            name = self.words("normal score") + f"({name})"
        normal = written_normal(self.number(location), self.number(deviation**2), self.notation)
        return name + (r" \sim " if self.notation is LATEX else " ~ ") + normal
