"""Whole frames at once, each row with its own gaps.

A row's unobserved variables fall into parts that no CPD connects. Rows that share a part are
answered together, whatever else they lack. Discrete gaps need not split the rows at all: such a
variable stays hidden, with a weight for each row that is one-hot where it is observed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra import maps
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.potential import encoded_array
from symmotbf.algebra.variables import Name
from symmotbf.errors import ImpossibleEvidenceError, SymMoTBFError, TooLargeError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.gaussian.route import gaussian_route
from symmotbf.inference.question import Question
from symmotbf.inference.routes import route_for
from symmotbf.inference.rows import RowTables
from symmotbf.inference.schedule import eliminate, propagate
from symmotbf.inference.tabulation import NotTabular, Tabulation
from symmotbf.model.draws import Densities, sampler
from symmotbf.model.frames import gaps
from symmotbf.model.model import Model

_CHUNK_ENTRIES = 1 << 21
_MAX_CHUNK_ROWS = 1 << 13
# Above this cost for each row, planning for each pattern of discrete gaps is the cheaper way.
_MAX_SHARED_COST = 400_000


class Stack(NamedTuple):
    """One variable's posterior in each of some rows, as coefficients in a shared basis."""

    variable: Any
    basis: Basis | None
    rows: np.ndarray

    def probabilities(self) -> np.ndarray:
        return self.rows

    def means(self) -> np.ndarray:
        assert self.basis is not None
        return self.rows @ maps.moments(self.basis, self.variable.atoms_as(False), 1, 0.0)

    def intervals(self, levels: Sequence[float]) -> np.ndarray:
        assert self.basis is not None
        rows = np.arange(len(self.rows)).repeat(len(levels))
        densities = Densities(self.variable, self.basis, self.rows)
        return densities.quantiles(rows, np.tile(levels, len(self.rows))).reshape(-1, len(levels))

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        return sampler(self.variable, self.basis, self.rows).draw(np.arange(len(self.rows)), rng)


class _Single(NamedTuple):
    """The same as a `Stack`, for one row's posterior of any kind."""

    variable: Any
    posterior: Any

    def probabilities(self) -> np.ndarray:
        return self.posterior.to_numpy()[None]

    def means(self) -> float:
        return self.posterior.mean()

    def intervals(self, levels: Sequence[float]) -> np.ndarray:
        return self.posterior.icdf(levels)

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        return encoded_array(self.variable, self.posterior.sample(1, rng))


class Part(NamedTuple):
    """Hidden variables that CPDs connect, those CPDs, and the rows in which they form a part."""

    hidden: frozenset[Name]
    names: tuple[Name, ...]
    rows: np.ndarray


Receiver = Callable[[np.ndarray, Any], None]  # gets row numbers and their `Stack`


class Batch:
    """Encoded columns with gaps, against one model. An absent column is all gaps."""

    def __init__(self, model: Model, columns: Columns, size: int) -> None:
        if model.parameters:
            names = ", ".join(map(str, model.parameters))
            raise SymMoTBFError(f"a frame needs a network of numbers; use subs() for {names}")
        self.model, self.size = model, size
        self.columns = dict(columns)
        for name, cpd in model.inputs.items():
            if cpd.value is not None:
                held = cpd.draw({}, size, np.random.default_rng(0))
                given = self.columns.get(name, held)
                self.columns[name] = np.where(gaps(given), held, given)
        self._gaps = {name: gaps(column) for name, column in self.columns.items()}
        self._families = {name: [v.name for v in model[name].variables] for name in model.order}

    def log_densities(
        self, targets: Sequence[Name] = (), receive: Receiver | None = None
    ) -> np.ndarray:
        """Each row's log density; and, to `receive`, the posteriors of the targets where hidden.

        With a single target only `-inf` is meaningful. Rows that are `-inf` may have been received.
        """
        logs = np.zeros(self.size)
        present = [name for name, missing in self._gaps.items() if not missing.all()]
        names = self.model.ancestors([*present, *targets])
        self._solve(names, np.arange(self.size), True, (targets, receive), logs)
        return logs

    def _solve(
        self, names: Sequence[Name], rows: np.ndarray, share: bool, wanted: tuple, logs: np.ndarray
    ) -> None:
        """Add the CPDs of `names` to the rows' logs."""
        missing = self.missing({v for name in names for v in self._families[name]}, rows)
        codes = self.model.codes
        shared = {n for n, gap in missing.items() if share and n in codes and gap is not True}
        missing |= dict.fromkeys(shared, True)
        for name in names:
            self._add_complete(name, rows, missing, logs)
        for part in self.parts(names, rows, missing, {*shared, *wanted[0]}):
            try:
                self._answer(part, shared & part.hidden, *wanted, logs)
            except _WorthSplitting:
                self._solve(part.names, part.rows, False, wanted, logs)

    def missing(self, names: Collection[Name], rows: np.ndarray) -> dict[Name, Any]:
        """For each variable with gaps in these rows: where, or True if in all of them."""
        missing: dict[Name, Any] = {}
        for name in names:
            gap = self._gaps[name][rows] if name in self._gaps else np.ones(1, bool)
            if gap.any():
                missing[name] = True if gap.all() else gap
        return missing

    def _add_complete(self, name: Name, rows: np.ndarray, missing: dict, logs: np.ndarray) -> None:
        family = self._families[name]
        lacks = [missing[variable] for variable in family if variable in missing]
        if not any(gap is True for gap in lacks):
            rows = rows[~np.any(lacks, axis=0)] if lacks else rows
            where = slice(None) if len(rows) == self.size else rows
            columns = {variable: self.columns[variable][where] for variable in family}
            logs[where] += self.model[name].log_density(columns)

    def parts(
        self,
        names: Sequence[Name],
        rows: np.ndarray,
        missing: dict[Name, Any],
        kept: Collection[Name],
    ) -> Iterator[Part]:
        """The parts of all the rows. Hidden variables matter if `kept`, or above any that matter."""
        always = {name for name, gap in missing.items() if gap is True}
        sometimes = [name for name in self.model.order if name in missing and name not in always]
        patterns: dict[bytes, list[int]] = defaultdict(list)
        if sometimes:
            table = np.column_stack([missing[name] for name in sometimes])
            for row, pattern in zip(rows.tolist(), map(bytes, table.view(np.uint8)), strict=True):
                patterns[pattern].append(row)
        found: dict[tuple, list] = defaultdict(list)
        for pattern, members in patterns.items() if sometimes else [(b"", rows)]:
            hidden = always.union(name for name, gap in zip(sometimes, pattern, strict=True) if gap)
            for key in self._components(names, hidden, kept):
                found[key].append(members)
        return (Part(*key, np.concatenate(members)) for key, members in found.items())

    def _components(
        self, names: Sequence[Name], hidden: set[Name], kept: Collection[Name]
    ) -> list[tuple]:
        needed, touching = set(kept), []
        for name in reversed(names):
            if name in needed or name not in hidden:
                if inside := hidden.intersection(self._families[name]):
                    needed |= inside
                    touching.append((name, inside))
        component: dict[Name, set[Name]] = {}
        for _, inside in touching:
            largest, *others = sorted(
                {id(c): c for v in inside if (c := component.get(v))}.values(),
                key=len,
                reverse=True,
            ) or [set()]
            joining = inside.union(*others) - largest
            largest |= joining
            component.update(dict.fromkeys(joining, largest))
        members: dict[int, tuple[set[Name], list[Name]]] = {}
        for name, inside in reversed(touching):
            group = component[next(iter(inside))]
            members.setdefault(id(group), (group, []))[1].append(name)
        return [(frozenset(group), tuple(cpds)) for group, cpds in members.values()]

    def question(
        self, part: Part, shared: Collection[Name], groups: Sequence[tuple[Name, ...]]
    ) -> Question:
        """The question that all of a part's rows pose, with stand-ins for their values."""
        model = self.model
        variables = {v: None for name in part.names for v in self._families[name]}
        points = {name: 0 for name in variables if name not in part.hidden}
        weights = {
            name: Form([model.variables[name]], {}, 0.0) for name in variables if name in shared
        }
        scheduler = propagate if len(groups) > 1 else eliminate
        findings = Findings(Arithmetic.FLOAT, points, weights)
        return Question(model, part.names, findings, groups, scheduler, model.max_entries)

    def evidence(self, question: Question, rows: np.ndarray) -> tuple[Columns, Columns]:
        """The rows' observed columns, and their weights on the variables with gaps."""
        weights = {}
        for name, form in question.findings.weights.items():
            states = len(form.variables[0].states)  # type: ignore[union-attr]
            table = np.column_stack([np.identity(states), np.ones(states)])
            weights[name] = table.take(self.columns[name][rows], axis=1)  # GAP is the last column
        return {name: self.columns[name][rows] for name in question.findings.points}, weights

    def _answer(
        self, part: Part, shared: set[Name], targets: Sequence[Name], receive: Any, logs: np.ndarray
    ) -> None:
        groups = [(name,) for name in targets if name in part.hidden]
        question = self.question(part, shared, groups)
        if not question.is_motbf:
            if shared:
                raise _WorthSplitting
            self._as_gaussians(question, part.rows, receive, logs)
            return
        try:
            tabulation = Tabulation(question, small=0)
            schedule = question.scheduler(tabulation.problem)
        except (NotTabular, TooLargeError):
            if shared:
                raise _WorthSplitting from None
            self._one_by_one(question, part.rows, receive, logs)
            return
        if shared and schedule.cost > _MAX_SHARED_COST:
            raise _WorthSplitting
        tables = RowTables(tabulation, schedule)
        for rows in chunks(part.rows, tables.width):
            answers = tables.run(*self.evidence(question, rows), len(rows))
            logs[rows] += answers.log_totals
            for (variables, bases, _), posteriors in zip(
                tabulation.outputs, answers.posteriors, strict=True
            ):
                is_possible = ~np.isnan(posteriors[:, 0])
                logs[rows[~is_possible]] = -np.inf
                if is_possible.any():
                    stack = Stack(
                        variables[0], bases.get(variables[0].name), posteriors[is_possible]
                    )
                    receive(rows[is_possible], stack)

    def _as_gaussians(
        self, question: Question, part: np.ndarray, receive: Any, logs: np.ndarray
    ) -> None:
        route = gaussian_route(question)
        for rows in chunks(part, route.width):
            answers = route.run(self.evidence(question, rows)[0], len(rows), question.findings)
            logs[rows] += answers.log_totals
            is_possible = answers.log_totals > -np.inf
            for mixtures in answers.posteriors if is_possible.any() else ():
                receive(rows[is_possible], mixtures.among(is_possible))

    def _one_by_one(
        self, question: Question, rows: np.ndarray, receive: Any, logs: np.ndarray
    ) -> None:
        route = route_for(question, "auto")
        for row in rows:
            points = {name: self.columns[name][row].item() for name in question.findings.points}
            findings = Findings(Arithmetic.FLOAT, points)
            if not question.groups:
                value, log_scale = route.total(findings)
                logs[row] += np.log(value) + log_scale if value > 0 else -np.inf
                continue
            try:
                posteriors = route.posteriors(findings)
            except ImpossibleEvidenceError:
                logs[row] = -np.inf
                continue
            for (name,), posterior in zip(question.groups, posteriors, strict=True):
                receive(np.array([row]), _Single(self.model.variables[name], posterior))


class _WorthSplitting(Exception):
    """A part is better answered for each pattern of discrete gaps on its own."""


def chunks(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """The rows, few enough at a time to bound memory at `width` entries for each."""
    step = min(_MAX_CHUNK_ROWS, max(1, _CHUNK_ENTRIES // width))
    return (rows[start : start + step] for start in range(0, len(rows), step))
