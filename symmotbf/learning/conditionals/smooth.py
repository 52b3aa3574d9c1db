"""From fitted regressions to `SmoothCPD`s: knots for every variable, within a budget for cliques.

Each continuous parent, and each partial sum of an index, is seen through knots: it is a
`Rounding`. Each starts with as many knots as are of use.
While a clique is too large, the rounding that loses least for the entries it saves gets fewer. A
parent is never dropped: with a single cell it still has its whole linear effect.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous, Discrete, Name, Variable
from symmotbf.inference.exact.tables.interpolation import needs_hat_variable
from symmotbf.learning.conditionals.calibration import blending_bias, calibrated, reported
from symmotbf.learning.conditionals.cliques import (
    FREE_ENTRIES,
    MAX_CLIQUE_ENTRIES,
    cliques_of,
    price,
)
from symmotbf.learning.conditionals.conditional import Conditional, Outcome
from symmotbf.learning.conditionals.covariates import Covariate, States, Values, shortened
from symmotbf.learning.conditionals.experts import ScaleFit
from symmotbf.learning.conditionals.knots import Spacing, by_importance, placed_knots, reaching
from symmotbf.learning.conditionals.resolution import (
    COARSE_LOSS,
    Rounding,
    Sensitivity,
    own_spacing,
)
from symmotbf.model.cpds.additive import Experts
from symmotbf.model.cpds.smooth import Index, Input, Limits, Link, SmoothCPD

_TABLE_COST = 2  # of an entry of a CPD's own table, which must be made, in entries of a clique
_MANY_CELLS = 40  # an input that wants fewer can be given a few at little loss
_MAX_LINK_COMBINATIONS = 12  # of the states of discrete parents that are added in one link
_MAX_REFITS = 2
_MAX_FITTED_KNOTS = 12  # whose values the sample of a `Sensitivity` is large enough to fit
_VISIBLE_ERRORS = 1.5  # standard errors of the child's mean; a smaller bias is left as it is
_MOST_SHRINKING = 2  # of a clique, before the plan is made again


class Draft:
    """A fitted family on its way to a CPD, with a `Rounding` for each of its continuous inputs."""

    def __init__(
        self,
        fit_on: Callable[[Sequence[Covariate]], Conditional],
        covariates: Sequence[Covariate],
        outcome: Outcome | None,
        n_rows: int,
        limit: int,
    ) -> None:
        self._fit_on, self.outcome, self.n_rows, self._limit = fit_on, outcome, n_rows, limit
        self.fit = fit_on(covariates)
        self.lost = 0.0  # to the budget, in nats a row
        self.start_over()

    def start_over(self) -> None:
        """Have no knots yet."""
        fit, outcome, limit = self.fit, self.outcome, self._limit
        self.knots: Floats | None = None  # the child's
        self.parents: dict[int, Rounding] = {}
        self.links: list[tuple[list[int], Rounding]] = []
        if any(isinstance(own, Values) for own in fit.covariates.values()):
            self._add_roundings(Sensitivity(fit))
        self.spacings = {rounding: rounding.spacing() for rounding in self.roundings}
        self.own = outcome and self._attainable(own_spacing(fit, outcome), outcome.covariate, limit)

    def straighten(self) -> bool:
        """Fit again without the bends that the chosen knots miss. Whether there were any.

        A wavy curve that is read at a few knots can be wrong everywhere between them.
        """
        old = [self.fit.covariates[at] for at in range(len(self.fit.parents))]
        new = list(old)
        for at, rounding in self.parents.items():
            if rounding.misses_bends:
                new[at] = rounding.covariate.within(rounding.chosen.n_knots - 1)
        if new == old:
            return False
        self.fit = self._fit_on(new)
        return True

    def _attainable(self, own: Spacing, child: Values, limit: int) -> Spacing:
        """The child's spacing, widened as its strong inputs' must be for its table to fit."""
        counts, others = [own.graded(*child.ends).cells[-1]], 1.0
        for item in self.factors[-1]:
            if rounding := item if isinstance(item, Rounding) else self.parents.get(item):
                cells = self.spacings[rounding].graded(*rounding.covariate.ends).cells[-1]
                counts += [cells] * int(cells > _MANY_CELLS)
                others *= 1 if cells > _MANY_CELLS else 3
            elif isinstance(item, int) and isinstance(states := self.fit.covariates[item], States):
                others *= states.size
        excess = math.prod(counts) * others / (max(limit, MAX_CLIQUE_ENTRIES) // _TABLE_COST)
        return own._replace(widths=own.widths * max(excess, 1) ** (1 / len(counts)))

    def _add_roundings(self, sensitivity: Sensitivity) -> None:
        fit, index = self.fit, len(self.fit.parents)
        effects = fit.summed.effects if fit.summed else {}
        for at in range(index):
            if isinstance(own := fit.covariates[at], Values):
                values, moved = fit.columns[at][sensitivity.sample], index if at in effects else at
                self.parents[at] = Rounding(sensitivity, moved, values, own, effects.get(at))
        sums, ends = np.zeros(sensitivity.rows.size), np.zeros(2)
        for group in _in_links(list(effects), fit):
            for at in group:
                sums = sums + effects[at].at(sensitivity.rows.positions)[0]
                ends += effects[at].tables[0].min() - 1e-9, effects[at].tables[0].max() + 1e-9
            own = Values(Continuous("sum", *ends), sums, tuple(ends))
            self.links.append((group, Rounding(sensitivity, index, sums, own)))

    @property
    def roundings(self) -> list[Rounding]:
        return [*self.parents.values(), *(rounding for _, rounding in self.links)]

    @property
    def factors(self) -> list[list[int | Rounding]]:
        """The inputs of each link and, last, of the child's table: parents, and partial sums."""
        sums: list[list[Rounding]] = [[], *([rounding] for _, rounding in self.links)]
        links: list[list[int | Rounding]] = [
            [*sums[n], *group, rounding] for n, (group, rounding) in enumerate(self.links)
        ]
        return [*links, [*(at for at in self.fit.main if at < len(self.fit.parents)), *sums[-1]]]

    @property
    def loss(self) -> float:
        """What its roundings cost, in nats a row."""
        return self.roundings[0].sensitivity.total() if self.roundings else 0.0

    def cpd(self, limits: Limits) -> SmoothCPD:
        fit, inputs = self.fit, []
        places: dict[int, np.ndarray] = {}
        for at in range(len(fit.parents)):
            if isinstance(own := fit.covariates[at], States):
                inputs.append(Input(own.typical))
                places[at] = np.arange(own.size)
            elif isinstance(own, Values):
                inputs.append(Input(own.typical, seen := self.parents[at].chosen.knots, own.atoms))
                places[at] = np.append(own.on_grid(seen), own.locate(np.array(own.atoms)))
        index = None
        if fit.summed and isinstance(last := fit.covariates[len(fit.parents)], Values):
            effects = {at: shortened(b.at(places))[0] for at, b in fit.summed.effects.items()}
            links = [
                Link(tuple(g), tuple(effects[at] for at in g), r.chosen.knots)
                for g, r in self.links
            ]
            before = [r for r in self.roundings[:-1] if r.at == len(fit.parents)]
            index = Index(tuple(links), fit.summed.is_log, sum(r.chosen.variance for r in before))
            places[len(fit.parents)] = last.on_grid(links[-1].knots)
        mixtures = [
            Experts(m.scale, share, m.functions.tabulated(places))
            for share, m in self._for_blending()
        ]
        classes = fit.classes and fit.classes.tabulated(places)
        counts = max(round(fit.n_parameters), 0), self.n_rows, limits, round(self.lost, 4)
        knots = self._child_knots()
        return SmoothCPD(fit.child, fit.parents, inputs, index, classes, knots, mixtures, *counts)

    def _for_blending(self) -> list[tuple[float, ScaleFit]]:
        """The mixtures, moved so that they keep their means when blended between the knots.

        On a log scale a mean is convex, so a blend of two is too high; and where the knots miss
        bends, the values at them should be those of least squares.
        """
        fit = self.fit
        if not (self.outcome and self.roundings and fit.mixtures[0][1].functions.parts):
            return fit.mixtures
        rows, high = self.roundings[0].sensitivity.rows, self.outcome.covariate.ends[1]
        # The sums of a log index are rounded so as to keep the mean already.
        roundings = self.parents.values() if fit.summed and fit.summed.is_log else self.roundings
        blended = [side for rounding in roundings for side in rounding.sides()]
        bias = sum(share * blending_bias(m, rows, high, blended) for share, m in fit.mixtures)
        error = np.std(self.outcome.values[fit.which]) / math.sqrt(self.n_rows or 1)
        bent = [r for at, r in self.parents.items() if at in fit.main and r.misses_bends]
        hats = [r.hats() for r in bent if r.chosen.n_knots <= _MAX_FITTED_KNOTS]
        if abs(bias) <= _VISIBLE_ERRORS * error and not hats:
            return fit.mixtures

        def moved(mixture: ScaleFit) -> ScaleFit:
            blocks, means = reported(fit.main, mixture.scale), mixture.moments(rows, high)[0]
            return calibrated(mixture, blocks + hats, rows, means, high, blended)

        return [(share, moved(mixture)) for share, mixture in fit.mixtures]

    def _child_knots(self) -> Floats | None:
        """At coarse knots of the parents a mean may lie far out; cut off, it would bias effects."""
        if self.knots is None or self.outcome is None or self.loss < COARSE_LOSS:
            return self.knots
        reach = self.roundings[0].sensitivity.reach(self.knots[-1])
        if reach is None or (self.knots[0] <= reach[0] and reach[1] <= self.knots[-1]):
            return self.knots
        beyond = np.add(reach, np.array([-0.25, 0.25]) * np.ptp(reach))
        return reaching(self.knots, *beyond.clip(*self.outcome.covariate.variable.ends(False)))


def _in_links(parents: list[int], fit: Conditional) -> list[list[int]]:
    """The parents that each link adds: two at first, and later several only if they are small."""
    links, room = [parents[:2]] if parents else [], 0.0
    for at in parents[2:]:
        size = own.size if isinstance(own := fit.covariates[at], States) else math.inf
        if size > room:
            links.append([])
            room = _MAX_LINK_COMBINATIONS
        links[-1].append(at)
        room /= size
    return links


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
    most = max(max_entries, MAX_CLIQUE_ENTRIES) // _TABLE_COST
    return [
        *(_Clique([axes[at] for at in sorted(clique)], max_entries, 1) for clique in cliques),
        *(_Clique(own, most, _TABLE_COST) for own in stored),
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
