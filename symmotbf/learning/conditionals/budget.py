"""Knots for every variable of a network, within a budget for cliques.

Each `Rounding` starts with as many knots as are of use. While a clique is too large, the one that
loses least for the entries it saves gets fewer. A parent is never dropped: with a single cell it
still has its whole linear effect.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Discrete, Name, Variable
from symmotbf.inference.exact.tables.interpolation import needs_hat_variable
from symmotbf.learning.conditionals.cliques import (
    FREE_ENTRIES,
    MAX_CLIQUE_ENTRIES,
    cliques_of,
    price,
)
from symmotbf.learning.conditionals.knots import Spacing, by_importance, placed_knots, reaching
from symmotbf.learning.conditionals.resolution import Rounding
from symmotbf.learning.conditionals.smooth import TABLE_COST, Draft
from symmotbf.model.cpds.smooth import Limits, SmoothCPD

_MOST_SHRINKING = 2  # of a clique, before the plan is made again
_MAX_REFITS = 2  # of families whose knots miss their bends; each frees knots for the others


def place_knots(drafts: Sequence[Draft], max_intervals: int | None) -> None:
    """Give each child its knots, and each rounding its choice of them."""
    arcs: dict[Name, list[tuple[Rounding, Spacing]]] = defaultdict(list)
    for draft in drafts:
        for at, rounding in draft.parents.items():
            arcs[draft.fit.parents[at].name].append((rounding, draft.spacings[rounding]))
        for _, rounding in draft.links:
            own, spacing = rounding.covariate, draft.spacings[rounding]
            bounds = own.variable.ends(False)
            knots = reaching(placed_knots([spacing], own.ends, bounds), *bounds)
            rounding.offer(knots, by_importance(knots, [spacing]), math.inf)
    children = {draft.fit.child.name: draft for draft in drafts if draft.outcome}
    for name in children.keys() | arcs.keys():
        child = children.get(name)
        own = child.outcome.covariate if child and child.outcome else arcs[name][0][0].covariate
        needs = [spacing for _, spacing in arcs[name]]
        bounds = own.variable.ends(False)
        knots = placed_knots(
            [*needs, *([child.own] if child and child.own else [])], own.ends, bounds
        )
        if child and child.outcome:
            values = child.outcome.values
            child.knots = reaching(knots, *np.where(np.isinf(bounds), _range(values), bounds))
        if needs:
            order = by_importance(knots, needs)
            for rounding, _ in arcs[name]:
                rounding.offer(knots, order, max_intervals or math.inf)


def _range(values: Floats) -> list[float]:
    return [np.nanmin(values), np.nanmax(values)]


class _Dimension(NamedTuple):
    """A variable of the plan. Its size is fixed, or follows the finest of some roundings."""

    roundings: Sequence[Rounding]
    extra: int  # its states, or its atoms

    @property
    def size(self) -> int:
        cells = max((rounding.chosen.n_knots - 1 for rounding in self.roundings), default=0)
        cells += 2 * (len({rounding.chosen.is_inner for rounding in self.roundings}) > 1)
        return len(self.roundings) * cells + bool(self.roundings) + self.extra

    def cheapest_step(self) -> tuple[float, list[Rounding]]:
        """The roundings to coarsen to make it smaller, and their loss for each e-fold saved."""
        most = max((rounding.chosen.n_knots for rounding in self.roundings), default=2)
        if most == 2:
            return math.inf, []
        finest = [rounding for rounding in self.roundings if rounding.chosen.n_knots == most]
        loss = sum(r.sensitivity.total([r]) - r.sensitivity.total() for r in finest)
        return round(
            loss / math.log(most / finest[0].levels[finest[0].level - 1].n_knots), 9
        ), finest


def _plan(
    drafts: Sequence[Draft], tables: Sequence[Sequence[Variable]]
) -> tuple[list[_Dimension], list[list[int]], list[list[_Dimension]]]:
    """The variables and scopes that inference will meet, and the axes of the CPDs' own tables."""
    arcs: dict[Name, list[Rounding]] = defaultdict(list)
    for draft in drafts:
        for at, rounding in draft.parents.items():
            arcs[draft.fit.parents[at].name].append(rounding)
    axes: dict[Hashable, _Dimension] = {}
    ids: dict[Hashable, int] = {}

    def of(key: Hashable, roundings: Sequence[Rounding] = (), extra: int = 0) -> int:
        axes.setdefault(key, _Dimension(roundings, extra))
        return ids.setdefault(key, len(ids))

    def of_variable(variable: Variable) -> int:
        if isinstance(variable, Discrete):
            return of(variable, (), len(variable.states))
        own = arcs.get(variable.name, [])
        return of(variable, own, len(own[0].covariate.atoms) + 1 if own else 1)

    scopes, stored = [list(map(of_variable, family)) for family in tables], []
    for draft in drafts:
        for inputs in (factors := draft.factors):
            is_last = inputs is factors[-1]
            scope, own_axes = [of_variable(draft.fit.child)] * is_last, []
            for item in inputs:
                if isinstance(item, Rounding):
                    scope.append(of(item, [item]))
                    own_axes.append(axes[item])
                    continue
                scope.append(of_variable(parent := draft.fit.parents[item]))
                own_axes.append(axes[parent])
                if arc := draft.parents.get(item):
                    own_axes[-1] = hats = _Dimension([arc], len(arc.covariate.atoms))
                    if needs_hat_variable(hats.size, axes[parent].size, len(inputs) + is_last):
                        scopes.append([scope[-1], of(arc, *hats)])
                        scope[-1] = ids[arc]
            child = (
                axes[draft.fit.child] if draft.knots is None else _Dimension((), len(draft.knots))
            )
            scopes.append(scope)
            stored.append([*own_axes, *[child] * is_last])
    return list(axes.values()), scopes, stored


def spend_budget(
    drafts: Sequence[Draft], tables: Sequence[Sequence[Variable]], max_entries: int
) -> None:
    """Coarsen the roundings until every clique is within the limit, and is worth its price."""
    roundings = [rounding for draft in drafts for rounding in draft.roundings]
    before = [draft.loss for draft in drafts]
    while roundings and _coarsened(cliques := _cliques(drafts, tables, max_entries), max_entries):
        pass
    # An early step may have been for a clique that later ones made small.
    while roundings and _refined(roundings, cliques, max_entries):
        pass
    for draft, loss in zip(drafts, before, strict=True):
        draft.lost = max(draft.loss - loss, draft.lost)


class _Clique(NamedTuple):
    """A clique or a CPD's own table: its most entries, and what one costs."""

    axes: list[_Dimension]
    limit: int
    weight: int


def _cliques(
    drafts: Sequence[Draft], tables: Sequence[Sequence[Variable]], max_entries: int
) -> list[_Clique]:
    axes, scopes, stored = _plan(drafts, tables)
    cliques = cliques_of(scopes, [axis.size for axis in axes], 0)
    most = max(max_entries, MAX_CLIQUE_ENTRIES) // TABLE_COST
    return [
        *(_Clique([axes[at] for at in sorted(clique)], max_entries, 1) for clique in cliques),
        *(_Clique(own, most, TABLE_COST) for own in stored),
    ]


def _coarsened(cliques: Sequence[_Clique], max_entries: int) -> bool:
    """Shrink each clique a little, if it is too large or too dear. Whether any was."""
    goals = [
        max(_entries(axes) // _MOST_SHRINKING, min(most, FREE_ENTRIES)) for axes, most, _ in cliques
    ]
    has_shrunk = False
    for (axes, limit, weight), goal in zip(cliques, goals, strict=True):
        while (entries := _entries(axes)) > goal:
            loss, step = min((axis.cheapest_step() for axis in axes), key=lambda s: s[0])
            if not step or (entries <= limit and loss >= price(entries * weight, max_entries)):
                break
            for rounding in step:
                rounding.level -= 1
            has_shrunk = True
    return has_shrunk


def _refined(roundings: Sequence[Rounding], cliques: Sequence[_Clique], max_entries: int) -> bool:
    """Give roundings more knots where they fit and are worth their price. Whether any got them."""
    has_grown = False
    for rounding in (r for r in roundings if r.level + 1 < len(r.levels)):
        own = [c for c in cliques if any(rounding in axis.roundings for axis in c.axes)]
        start, loss = rounding.level, rounding.sensitivity.total()
        before = [_entries(clique.axes) for clique in own]
        for level in range(start + 1, min(start + 4, len(rounding.levels))):
            rounding.level = level
            changes = [(c, old, _entries(c.axes)) for c, old in zip(own, before, strict=True)]
            cost = sum(price(c.weight * (new - old), max_entries) for c, old, new in changes)
            is_within = all(new <= max(clique.limit, old) for clique, old, new in changes)
            if is_within and loss - rounding.sensitivity.total() > cost + 1e-9:
                has_grown = True
                break
        else:
            rounding.level = start
    return has_grown


def _entries(axes: Sequence[_Dimension]) -> int:
    return math.prod(axis.size for axis in axes)


def finished(
    drafts: Sequence[Draft],
    tables: Sequence[Sequence[Variable]],
    max_entries: int,
    max_intervals: int | None,
) -> Mapping[Name, SmoothCPD]:
    """The CPDs of these drafts, in a network that also has tables over these variables."""
    for refits_left in range(_MAX_REFITS, -1, -1):
        place_knots(drafts, max_intervals)
        spend_budget(drafts, tables, max_entries)
        if not (refits_left and sum(draft.straighten() for draft in drafts)):
            break
        for draft in drafts:
            draft.start_over()
    return {draft.fit.child.name: draft.cpd(Limits(max_entries, max_intervals)) for draft in drafts}
