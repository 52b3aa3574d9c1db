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
from scipy.special import ndtri

from symmotbf.algebra.numbers import Bools
from symmotbf.algebra.variables import Discrete, Name, as_tuple
from symmotbf.errors import SymMoTBFError, TooLargeError
from symmotbf.inference.approximate.forward import ForwardSampling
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
# The algebra is given up where a clique would pass this, so that a check stays quick.
_MAX_ALGEBRA_ENTRIES = 1 << 25


@dataclass(frozen=True, repr=False, eq=False)
class CrossCheck:
    """The report of `cross_check`.

    Attributes
    ----------
    table
        A row for each figure: its value by each route, the gap between the exact routes, the
        sample's standard error and its distance in those, and the seconds that each route took.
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
        from symmotbf.display import plots

        return plots.plot_cross_check(self.posteriors[_TABLES], self.posteriors[_SAMPLED], **style)

    def _figures(self) -> pd.DataFrame:
        is_time = self.table.columns.str.endswith("seconds")
        return self.table.loc[:, ~is_time].dropna(axis=1, how="all")

    def _notes(self) -> list[str]:
        times = ", ".join(f"{route} {seconds:.3g} s" for route, seconds in self.seconds.items())
        verdict = (
            "The routes agree." if self.agrees else f"No agreement: {'; '.join(self.problems)}."
        )
        return [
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
    correction, raises a false alarm about once in 10,000 checks.
    """
    engines: dict[str, Engine] = {
        _TABLES: ShenoyShafer(network),
        _ALGEBRA: VariableElimination(
            network, "algebra", min(network.max_entries, _MAX_ALGEBRA_ENTRIES)
        ),
        _SAMPLED: ForwardSampling(network, size, rng),
    }
    findings = read_evidence(network, evidence)
    if findings.symbols or network.parameters:
        raise SymMoTBFError("a cross-check samples, so it needs numbers: use subs() first")
    hidden = [name for name in network if name not in findings.points]
    names = hidden if targets is None else list({network.name(t): 0 for t in as_tuple(targets)})
    if not names:
        raise SymMoTBFError("there is nothing to check: name a target that is not observed")
    findings = engines[_TABLES].with_targets(findings, names)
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

    rows = {
        (name, label): row
        for name in names
        for label, row in _compared({route: found[name] for route, found in posteriors.items()})
    }
    table = pd.DataFrame(
        list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["target", "figure"])
    )
    table = table.assign(**{f"{route}_seconds": value for route, value in seconds.items()})
    z_bound = float(-ndtri(FALSE_ALARM_RATE / (2 * len(table))))
    effective_size = posteriors[_SAMPLED][names[0]].effective_size
    return CrossCheck(table, posteriors, seconds, effective_size, z_bound, skipped)


def _compared(posteriors: dict[str, Any]) -> Iterator[tuple[str, dict[str, float]]]:
    """Each figure of one target, by every route."""
    exact, sampled = posteriors[_TABLES], posteriors[_SAMPLED]
    variable, size = sampled.variable, sampled.effective_size
    draws = sampled.encoded()

    def row(figure: Callable[..., float], error: float, unit: float = 1.0) -> dict[str, float]:
        values = {route: float(figure(posterior)) for route, posterior in posteriors.items()}
        algebra, tables, sample = (values.get(r, math.nan) for r in (_ALGEBRA, _TABLES, _SAMPLED))
        noise = 4 * np.spacing(abs(tables))  # all that a float can hold of a mean far from zero
        return {
            _ALGEBRA: algebra,
            _TABLES: tables,
            _SAMPLED: sample,
            "exact_gap": np.maximum(abs(algebra - tables) - noise * (unit != 1), 0) / unit,
            "standard_error": error,
            "z": (sample - tables) / max(error, noise, EXACT_TOLERANCE * unit),
        }

    def share(figure: Callable[..., float], happened: Bools) -> dict[str, float]:
        # A rare event may not have been drawn, so its error is also taken from the exact answer.
        p = min(max(float(figure(exact)), 0.0), 1.0)
        expected = math.sqrt((p * (1 - p) + 1 / size) / size)
        return row(figure, max(sampled.average(happened)[1], expected))

    if isinstance(variable, Discrete):
        for code, state in enumerate(variable.states):
            yield f"P({state!r})", share(lambda d, state=state: d[state], draws == code)
        return
    mean, spread = float(exact.mean()), float(exact.std())
    unit = spread or 1.0
    error = max(sampled.average(draws)[1], spread / math.sqrt(size))
    yield "mean", row(lambda d: d.mean(), error, unit)
    # The delta method: the error of a standard deviation is that of the variance over 2σ.
    squares = sampled.average((draws - mean) ** 2)[1] / (2 * unit)
    yield "std", row(lambda d: d.std(), max(squares, spread / math.sqrt(2 * size)), unit)
    for x in sorted({_shortened(float(exact.icdf(level)), unit) for level in _LEVELS}):
        is_below = draws <= variable.largest_seen_as(x)
        yield f"cdf({x:.15g})", share(lambda d, x=x: d.cdf(x), is_below)


def _shortened(x: float, unit: float) -> float:
    """A value to about a hundredth of `unit`, for a short label."""
    return round(x, 2 - math.floor(math.log10(unit)))
