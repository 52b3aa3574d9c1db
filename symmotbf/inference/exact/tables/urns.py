"""Posterior draws of a variable on which children depend through hat functions.

Interpolation points are not values to draw. But a child that depends on x through hats sees only
one end of x's cell: the upper with probability u, where u is how far x lies into the cell. Given
that k of its m children see the upper end, which of them do is a draw without replacement from an
urn. So the cell, the count and the urn's later contents are discrete variables with tables that
are not negative. Once they are drawn, x has its own density times `u**k * (1 - u)**(m - k)`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats, Ints
from symmotbf.algebra.splines import split_off
from symmotbf.algebra.variables import AuxiliaryName, Discrete, Name
from symmotbf.inference.exact.tables.interpolation import Points
from symmotbf.model.draws import Densities


class Urn(NamedTuple):
    """What is needed to draw a variable, given its `region`, `n_upper` and its parents."""

    points: Points
    region: Discrete
    n_upper: Discrete
    density: Form

    def _messages(self) -> Ints:
        """The function of `points.messages` for each region and count; -1 if there is none."""
        starts, counts = np.array(self.points.messages.starts), np.arange(len(self.n_upper.states))
        return np.where(counts < np.diff(starts)[:, None], starts[:-1, None] + counts, -1)

    def own_factor(self) -> Form:
        """The probability of each region and count, given the parents."""
        *parents, child = self.density.variables
        moments = np.pad(self.points.moments, [(0, 0), (0, 1)])[:, self._messages()]
        table = np.tensordot(self.density.coefficients, moments, 1)
        bases = {name: basis for name, basis in self.density.bases.items() if name != child.name}
        return Form([*parents, self.region, self.n_upper], bases, np.maximum(table, 0))

    def draw(self, density: Form, states: Columns, rng: np.random.Generator) -> Floats:
        """A value for each row of `states`. The `density` has its parents on their grids."""
        functions, messages, products = self.points.products
        drawn = self._messages()[states[self.region.name], states[self.n_upper.name]]
        if not drawn.size:
            return np.zeros(0)
        # Only the few own functions that overlap a row's message can be its source.
        order, counts = np.argsort(messages, kind="stable"), np.bincount(messages)
        places = np.arange(counts.max())[:, None]
        pairs = order.take((counts.cumsum() - counts) + places, mode="clip")
        moments = self.points.moments[functions[pairs], np.arange(len(counts))] * (places < counts)
        for name in [name for name in density.names[:-1] if name in density.bases]:
            density = density.restricted(name, float(states[name][0]))  # it is observed
        parents = tuple(states[name] for name in density.names[:-1])
        shares = density.coefficients[(*parents, functions[pairs][:, drawn])] * moments[:, drawn]
        totals = shares.cumsum(axis=0)
        place = (totals[:-1] <= rng.random(len(drawn)) * totals[-1]).sum(axis=0)
        which, used = pd.factorize(pairs[place, drawn])
        shapes = Densities(self.points.variable, self.points.fine, products[used].toarray())
        return shapes.draw(which, rng)


def with_urns(forms: list[Form], grids: dict[Name, Points]) -> tuple[list[Form], list[Urn]]:
    """The factors with each of these variables replaced by an urn, and the urns."""
    kept = []
    hats_of: dict[Name, list[Form]] = {name: [] for name in grids}
    for form in forms:
        for name in [name for name in form.names[:-1] if name in grids]:
            form, hats = split_off(form, name)
            hats_of[name].append(hats)
        kept.append(form)
    forms, urns = [], []
    for form in kept:
        if (name := form.names[-1]) not in grids:
            forms.append(form)
            continue
        points = grids[name]
        region = _auxiliary(f"{name} (cell)", points.messages.n_regions)
        urn = Urn(points, region, _auxiliary(f"{name} (urn)", len(hats_of[name]) + 1), form)
        forms += [Form([region], {}, np.ones(len(region.states))), urn.own_factor()]
        forms += _emptied(urn, hats_of[name])
        urns.append(urn)
    return forms, urns


def _emptied(urn: Urn, children: list[Form]) -> list[Form]:
    """For each child in turn: what is left in the urn, and the hat function that the child sees.

    A child that is level in a region takes nothing there.
    """
    forms, before, name = [], urn.n_upper, urn.points.variable.name
    left = np.diff(urn.points.messages.starts) - 1
    for turn, hats in enumerate(children):
        after = _auxiliary(f"{name} (urn after {turn + 1})", len(before.states) - 1)
        ends = urn.points.ends(hats.bases[name])
        takes = urn.points.is_sloped(hats.bases[name])
        counts, rest = np.arange(len(before.states)), np.arange(len(after.states))
        upper = np.minimum(counts / np.maximum(left, 1)[:, None], 1) * takes[:, None]
        is_lower, is_upper = (counts[:, None] - taken == rest for taken in (0, 1))
        table = np.einsum("rc,ca,rh->rcah", 1 - upper, is_lower, ends[0])
        table += np.einsum("rc,ca,rh->rcah", upper, is_upper, ends[1])
        forms.append(Form([after], {}, np.ones(len(rest))))
        forms.append(Form([urn.region, before, after, hats.variables[-1]], {}, table))
        before, left = after, left - takes
    return forms


def _auxiliary(name: str, size: int) -> Discrete:
    return Discrete(AuxiliaryName(name), tuple(range(size)))
