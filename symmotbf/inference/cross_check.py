"""One posterior by three independent routes, and whether they agree."""

from __future__ import annotations

import html
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from symmotbf.algebra.numbers import Floats
from symmotbf.algebra.variables import Discrete, Name, as_tuple
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.inference.approximate.sources import SourceSampling
from symmotbf.inference.engine import Engine
from symmotbf.inference.evidence import read_evidence
from symmotbf.inference.exact.engines import ShenoyShafer, VariableElimination
from symmotbf.model.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXACT_TOLERANCE = 1e-9  # exact routes differ only by rounding
FALSE_ALARM_RATE = 1e-4  # of a whole check, shared among its figures
LEAST_EFFECTIVE_SIZE = 100  # with less, the standard errors are themselves unreliable
_ALGEBRA, _TABLES, _SAMPLED = "algebra", "shenoy_shafer", "sampled"
_LEVELS = (0.1, 0.5, 0.9)  # the quantiles at which distribution functions are compared
# Moments are tested on cells between these quantiles, so that no tail can outweigh the rest.
_CELL_LEVELS = ndtr(np.linspace(-3, 3, 31))
_MOST_SLACK = 2e-3  # that translations are allowed in a probability, so that 1% is still caught
# The algebra is given up where a clique would pass this, so that a check stays quick.
_MAX_ALGEBRA_ENTRIES = 1 << 25
_Z_NOTE = (
    "z is not the gap over the standard error: it allows for translations' tolerances, and "
    "ignores how far the outer 0.1% of each tail reaches."
)


@dataclass(frozen=True, repr=False, eq=False)
class CrossCheck:
    """The report of `cross_check`.

    Attributes
    ----------
    table
        A row for each figure: its value by each route, the gap between the exact routes, the
        sample's standard error, its distance `z` as a normal deviate, and each route's seconds.
    posteriors
        For each route, the posterior of each target.
    z_bound
        How many standard errors a sampled figure may be off, given the number of figures.
    skipped
        Why the algebra was not run, if it was not.
    """

    table: pd.DataFrame
    posteriors: Mapping[str, Mapping[Name, Any]]
    seconds: Mapping[str, float]
    effective_size: float
    z_bound: float
    skipped: str | None = None

    @property
    def problems(self) -> list[str]:
        """What keeps the routes from agreeing."""
        table, found = self.table, []
        if not self.skipped and not (table["exact_gap"] <= EXACT_TOLERANCE).all():
            found.append(f"the exact routes differ by {table['exact_gap'].max():.2g}")
        if self.effective_size < LEAST_EFFECTIVE_SIZE:
            found.append(f"an effective size of {self.effective_size:.0f} is too small to judge by")
        elif not (table["z"].abs() <= self.z_bound).all():
            found.append(f"the sample is {table['z'].abs().max():.1f} standard errors off")
        return found

    @property
    def agrees(self) -> bool:
        return not self.problems

    def plot(self, **style: Any) -> Figure:
        """Draw each exact posterior over its weighted sample, and return the figure."""
        from symmotbf.display.plots.panels import plot_cross_check

        return plot_cross_check(self.posteriors[_TABLES], self.posteriors[_SAMPLED], **style)

    def _figures(self) -> pd.DataFrame:
        is_time = self.table.columns.str.endswith("seconds")
        return self.table.loc[:, ~is_time].dropna(axis=1, how="all")

    def _notes(self) -> list[str]:
        times = ", ".join(f"{route} {seconds:.3g} s" for route, seconds in self.seconds.items())
        verdict = (
            "The routes agree." if self.agrees else f"No agreement: {'; '.join(self.problems)}."
        )
        gaps = (self.table[_SAMPLED] - self.table[_TABLES]).abs() / self.table["standard_error"]
        is_excused = ((gaps > self.z_bound) & (self.table["z"].abs() <= self.z_bound)).any()
        return [
            *([_Z_NOTE] if is_excused else []),
            f"Effective size {self.effective_size:,.0f}; z bound {self.z_bound:.1f}; {times}.",
            *([f"The algebra was not run: {self.skipped}."] if self.skipped else []),
            verdict,
        ]

    def __repr__(self) -> str:
        short = dict.fromkeys(("exact_gap", "standard_error"), "{:.2g}".format)
        short["z"] = "{:.2f}".format
        table = self._figures().to_string(formatters=short, float_format="{:.7g}".format)
        return "\n".join([table, *self._notes()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        return self._figures().to_html(max_rows=40) + notes


def cross_check(
    network: Model,
    targets: object = None,
    evidence: Any = None,
    size: int = 100_000,
    rng: Any = None,
) -> CrossCheck:
    """Compare elimination in the algebra, Shenoy–Shafer on tables, and weighted forward samples.

    The figures are each state's probability, and a continuous target's mean, standard deviation
    and distribution function at three quantiles. Exact routes must be within 1e-9, in units of the
    standard deviation for moments. Samples must be within a z bound that, by Bonferroni's
    correction, raises a false alarm at most about once in 10,000 checks. Each z is that of a
    likelihood ratio on bounded values, so it holds for rare states and heavy tails. Translated
    CPDs are sampled from their sources.
    """
    engines: dict[str, Engine] = {
        _TABLES: ShenoyShafer(network),
        _ALGEBRA: VariableElimination(
            network, "algebra", min(network.max_entries, _MAX_ALGEBRA_ENTRIES)
        ),
    }
    findings = read_evidence(network, evidence)
    if findings.symbols or network.parameters:
        raise SymMoTBFError("a cross-check samples, so it needs numbers: use subs() first")
    hidden = [name for name in network if name not in findings.points]
    groups = (engines[_TABLES]._targets(t, findings.points) for t in as_tuple(targets))
    names = hidden if targets is None else list({name: 0 for group in groups for name in group})
    if not names:
        raise SymMoTBFError("there is nothing to check: name a target that is not observed")
    findings = engines[_TABLES].with_targets(findings, names)
    sampler = SourceSampling(network, size, rng)
    posteriors, seconds, skipped = {}, {}, None
    for route, engine in engines.items():
        start = time.perf_counter()
        try:
            answers = engine.posteriors(tuple(zip(names)), findings)
        except TooLargeError as error:
            if route != _ALGEBRA:
                raise
            skipped = str(error).split(". ")[0]
            continue
        posteriors[route] = dict(zip(names, answers, strict=True))
        seconds[route] = time.perf_counter() - start

    start, sample = time.perf_counter(), sampler.draw(names, findings)
    if sample.log_evidence == -math.inf:
        raise findings.impossible(network)
    posteriors[_SAMPLED] = {name: sampler.posterior([name], sample) for name in names}
    unseen = sampler.unseen_weight(sample, findings)
    seconds[_SAMPLED] = time.perf_counter() - start

    cpds = map(network.__getitem__, sample.columns)
    slack = min(sum(cpd.tolerance for cpd in cpds if getattr(cpd, "source", None)), _MOST_SLACK)
    rows = {
        (name, label): row
        for name in names
        for label, row in _compared({r: d[name] for r, d in posteriors.items()}, unseen, slack)
    }
    table = pd.DataFrame(
        list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["target", "figure"])
    )
    table = table.assign(**{f"{route}_seconds": value for route, value in seconds.items()})
    z_bound = float(-ndtri(FALSE_ALARM_RATE / (2 * len(table))))
    # A sample is no larger, in effect, than it would be with the heavy draw that it missed.
    effective_size = min(posteriors[_SAMPLED][names[0]].effective_size, max(unseen, 1e-9) ** -2)
    return CrossCheck(table, posteriors, seconds, effective_size, z_bound, skipped)


def _compared(
    posteriors: dict[str, Any], unseen: float, slack: float
) -> Iterator[tuple[str, dict[str, float]]]:
    """Each figure of one target, by every route."""
    exact, sampled = posteriors[_TABLES], posteriors[_SAMPLED]
    variable, size = sampled.variable, sampled.effective_size
    draws, heaviest = sampled.encoded(), sampled.weights.max() + unseen

    def z(values: Floats, expected: float) -> float:
        """For values from 0 to 1, against the nearest mean that the slack allows."""
        reach = slack + EXACT_TOLERANCE
        mean = np.clip(sampled.weights @ values, expected - reach, expected + reach)
        return _deviate(values, mean, sampled.weights / heaviest)

    def row(
        figure: Callable[..., float], error: float, z: float, unit: float = 1.0
    ) -> dict[str, float]:
        values = {route: float(figure(posterior)) for route, posterior in posteriors.items()}
        algebra, tables, sample = (values.get(r, math.nan) for r in (_ALGEBRA, _TABLES, _SAMPLED))
        noise = 4 * np.spacing(abs(tables))  # all that a float can hold of a mean far from zero
        return {
            _ALGEBRA: algebra,
            _TABLES: tables,
            _SAMPLED: sample,
            "exact_gap": np.maximum(abs(algebra - tables) - noise * (unit != 1), 0) / unit,
            "standard_error": error,
            "z": z,
        }

    def share(figure: Callable[..., float], happened: np.ndarray) -> dict[str, float]:
        # A rare event may not have been drawn, so its error is also taken from the exact answer.
        p = min(max(float(figure(exact)), 0.0), 1.0)
        expected = math.sqrt((p * (1 - p) + 1 / size) / size)
        return row(figure, max(sampled.average(happened)[1], expected), z(happened, p))

    if isinstance(variable, Discrete):
        for code, state in enumerate(variable.states):
            yield f"P({state!r})", share(lambda d, state=state: d[state], draws == code)
        return
    mean, spread = float(exact.mean()), float(exact.std())
    quantiles = np.asarray(exact.icdf(_CELL_LEVELS), float)
    unit = spread or 1.0
    width = min(unit, quantiles[-7] - quantiles[6] or unit)  # of the bulk, whatever the tails
    # No edge is on a quantile, since rounding could put an atom there on either side of it.
    margin = 1e-6 * width + 1e-12 * abs(quantiles).max()
    edges = np.unique([quantiles[0] - margin, *(quantiles + margin)])
    masses = np.diff(exact.cdf(edges), prepend=0, append=1)
    cells = np.searchsorted(variable.largest_seen_as(edges), draws)
    places = np.append(edges, edges[-1] + margin) - edges[0]

    def z_by_cell(values: Floats) -> float:
        values = values / values.max()
        return z(values[cells], masses @ values)

    error = max(sampled.average(draws)[1], spread / math.sqrt(size))
    yield "mean", row(lambda d: d.mean(), error, z_by_cell(places), unit)
    # The delta method: the error of a standard deviation is that of the variance over 2σ.
    squares = sampled.average((draws - mean) ** 2)[1] / (2 * unit)
    error = max(squares, spread / math.sqrt(2 * size))
    yield "std", row(lambda d: d.std(), error, z_by_cell((places - masses @ places) ** 2), unit)
    for x in sorted({_shortened(float(exact.icdf(level)), width) for level in _LEVELS}):
        is_below = draws <= variable.largest_seen_as(x)
        yield f"cdf({x:.15g})", share(lambda d, x=x: d.cdf(x), is_below)


def _deviate(values: Floats, mean: float, weights: Floats) -> float:
    r"""How far weighted values in [0, 1] are from a mean, as a normal deviate.

    It is the signed root of the empirical likelihood ratio (Owen, 1988), once the most telling
    draw is swapped for one of the greatest possible weight, 1, at the opposite end. For a share of
    equal weights, the normal tail then bounds the binomial one (Zubkov and Serov, 2013).

    $$z^2 = 2 \max_\lambda \sum_i \log(1 + \lambda w_i (x_i - \mu))$$
    """
    excesses = weights * (values - mean)
    if not (room := mean if excesses.sum() > 0 else mean - 1):
        return 0.0
    excesses /= room  # The least that a draw could have is now -1.
    others = np.delete(excesses, excesses.argmax())
    if others.sum() <= 1 + EXACT_TOLERANCE:
        return 0.0

    def slope(bet: float) -> float:
        return (1 - bet) * np.sum(others / (1 + bet * others)) - 1

    bet = brentq(slope, 0, 1 - 0.5 / len(excesses), rtol=1e-3)
    ratio = np.log1p(bet * others).sum() + math.log1p(-bet)
    return math.copysign(math.sqrt(2 * max(ratio, 0)), room)


def _shortened(x: float, unit: float) -> float:
    """A value to about a hundredth of `unit`, for a short label."""
    return round(x, 2 - math.floor(math.log10(unit)))
