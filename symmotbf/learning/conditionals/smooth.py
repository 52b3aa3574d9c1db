"""From a fitted regression to a `SmoothCPD`, which holds its values at the inputs' knots.

Each continuous parent, and each partial sum of an index, is seen through knots: it is a
`Rounding`. `budget` chooses how many each gets.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Continuous
from symmotbf.learning.conditionals.calibration import (
    blending_bias,
    calibrated,
    reported,
    with_shares_kept,
)
from symmotbf.learning.conditionals.cliques import MAX_CLIQUE_ENTRIES
from symmotbf.learning.conditionals.conditional import Conditional, Outcome
from symmotbf.learning.conditionals.covariates import (
    Covariate,
    Predictors,
    States,
    Values,
    shortened,
)
from symmotbf.learning.conditionals.experts import ScaleFit
from symmotbf.learning.conditionals.knots import Spacing, reaching
from symmotbf.learning.conditionals.regressions import Sample
from symmotbf.learning.conditionals.resolution import (
    COARSE_LOSS,
    Rounding,
    Sensitivity,
    own_spacing,
)
from symmotbf.model.cpds.additive import Experts
from symmotbf.model.cpds.smooth import Index, Input, Limits, Link, SmoothCPD

TABLE_COST = 2  # of an entry of a CPD's own table, which must be made, in entries of a clique
_MANY_CELLS = 40  # an input that wants fewer can be given a few at little loss
_MAX_LINK_COMBINATIONS = 12  # of the states of discrete parents that are added in one link
_MAX_FITTED_KNOTS = 12  # whose values the sample of a `Sensitivity` is large enough to fit
_VISIBLE_ERRORS = 1.5  # standard errors of the child's mean; a smaller bias is left as it is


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
        excess = math.prod(counts) * others / (max(limit, MAX_CLIQUE_ENTRIES) // TABLE_COST)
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
        logits, experts = self._for_blending()
        mixtures = [Experts(m.scale, share, m.functions.tabulated(places)) for share, m in experts]
        classes = logits and logits.tabulated(places)
        counts = max(round(fit.n_parameters), 0), self.n_rows, limits, round(self.lost, 4)
        knots = self._child_knots()
        return SmoothCPD(fit.child, fit.parents, inputs, index, classes, knots, mixtures, *counts)

    def _for_blending(self) -> tuple[Predictors | None, list[tuple[float, ScaleFit]]]:
        """The logits and mixtures, moved to keep their means when blended between the knots."""
        fit = self.fit
        if not self.roundings:
            return fit.classes, fit.mixtures
        # The sums of a log index are rounded so as to keep the mean already.
        roundings = self.parents.values() if fit.summed and fit.summed.is_log else self.roundings
        blended = [side for rounding in roundings for side in rounding.sides()]
        rows = self.roundings[0].sensitivity.rows
        logits = fit.classes and with_shares_kept(fit.classes, rows, blended)
        return logits, self._with_means_kept(rows, blended)

    def _with_means_kept(self, rows: Sample, blended: list[Sample]) -> list[tuple[float, ScaleFit]]:
        """On a log scale a mean is convex, so a blend of two is too high.

        Where the knots miss bends, the values at them should also be those of least squares.
        """
        fit = self.fit
        if not (self.outcome and fit.mixtures[0][1].functions.parts):
            return fit.mixtures
        high = self.outcome.covariate.ends[1]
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
