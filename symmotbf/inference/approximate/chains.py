"""Many Markov chains over the hidden variables of a network, moved together.

Only the CPDs' `log_density` and `draw` are used. Every move leaves the target invariant; they
differ in the traps that they get out of.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from symmotbf.algebra.evaluation import Columns
from symmotbf.algebra.numbers import Bools, Floats, Ints
from symmotbf.algebra.variables import Discrete, Name
from symmotbf.inference.approximate.forward import draw_forward, weight_logs
from symmotbf.inference.evidence import Findings
from symmotbf.model.model import Model

# While annealing, breaking a piece of evidence is this much worse than its worst fit, in logs.
_PENALTY = 12.0
# The spread that one step of annealing adds to the chains' log weights, and the least step.
_STEP_SPREAD = 0.25
_LEAST_GROWTH = 1.03
_FIRST_STEP = 1e-9  # The least step from zero, where growth by a factor gives none.
# In logs for each standard deviation of the prior: steeper than any tail that floats can hold.
_GUIDE_SLOPE = 100.0
_TARGET_ACCEPTANCE = 0.4  # Near the 0.44 that is best for a random walk in one dimension.
# How many generations of descendants a block may take in.
_DEPTHS = (0, 1, 1, 2, math.inf)


class _LogFactor(NamedTuple):
    """The log of one factor of the joint density."""

    logs: Callable[[Columns], Floats]
    names: list[Name]
    child: Name | None  # the hidden variable whose CPD it is; None for evidence


def _guide(name: Name, hull: tuple[float, float], spread: float, columns: Columns) -> Floats:
    """Zero wherever the evidence holds; elsewhere a slope that leads annealing towards it."""
    return -_GUIDE_SLOPE * np.abs(columns[name] - np.clip(columns[name], *hull)) / (spread or 1.0)


class Chains:
    """Chains on the hidden ancestors of the evidence, which start as draws from the prior.

    Their target is the prior times the evidence's likelihood to the power `beta`.
    """

    def __init__(self, model: Model, findings: Findings, size: int, rng: np.random.Generator):
        self.model, self.size, self.rng = model, size, rng
        self.names = model.ancestors([*findings.points, *findings.weights])
        self.hidden = [name for name in self.names if name not in findings.points]
        given = {name: column.repeat(size) for name, column in findings.columns().items()}
        self.columns = draw_forward(model, self.names, given, size, rng)
        self._cpds = {name: model[name] for name in self.names}
        self._factors = [
            _LogFactor(cpd.log_density, [v.name for v in cpd.variables], None if n in given else n)
            for n, cpd in self._cpds.items()
        ] + [
            _LogFactor(partial(weight_logs, form.as_float()), [name], None)
            for name, form in findings.weights.items()
        ]
        self._factors += [
            _LogFactor(partial(_guide, name, hull, float(self.columns[name].std())), [name], None)
            for name, form in findings.weights.items()
            if form.bases and (hull := form.bases[name].hull(form.coefficients))
        ]
        self._touching: dict[Name, list[int]] = {name: [] for name in self.hidden}
        for position, factor in enumerate(self._factors):
            for name in self._touching.keys() & factor.names:
                self._touching[name].append(position)
        self._logs = [factor.logs(self.columns) for factor in self._factors]
        self._floors = {
            position: logs[np.isfinite(logs)].min(initial=0) - _PENALTY
            for position, logs in enumerate(self._logs)
            if self._factors[position].child is None
        }
        # A variable that its parents can fix exactly has no density to move by: it is drawn anew
        # whenever a parent moves.
        self._deterministic = [name for name in self.names if self._is_singular(name)]
        self._free = [name for name in self.hidden if name not in self._deterministic]
        self._steps = {
            name: float(self.columns[name].std()) or 1.0
            for name in self._free
            if not isinstance(model.variables[name], Discrete)
        }
        self._archive = self.columns
        self.beta = 0.0

    def _is_singular(self, name: Name) -> bool:
        """Whether two draws of a continuous variable can coincide off its atoms."""
        cpd, columns = self._cpds[name], dict(self.columns)
        if isinstance(cpd.child, Discrete) or not any(
            p.name in self._touching for p in cpd.parents
        ):
            return False
        discrete = [parent for parent in cpd.parents if isinstance(parent, Discrete)]
        for parent in discrete:
            if parent.name in self._touching:
                columns[parent.name] = self.rng.integers(len(parent.states), size=self.size)
        first, second = (cpd.draw(columns, self.size, self.rng) for _ in range(2))
        is_singular = np.any((first == second) & ~np.isin(first, cpd.child.atoms_as(False)))
        return bool(is_singular) and name in self._touching

    def fits(self) -> Bools:
        """Whether each chain is in a state that the evidence allows."""
        return (
            sum((self._logs[position] for position in self._floors), np.zeros(self.size)) > -np.inf
        )

    def _softened(self, position: int, logs: Floats) -> Floats:
        return np.where(logs > -np.inf, logs, self._floors[position])

    def _target(self, logs: Mapping[int, Floats]) -> Any:
        """The sum of some log factors, as the present target counts them."""
        if self.beta == 1:
            return sum(logs.values())
        return sum(
            self.beta * self._softened(position, one) if position in self._floors else one
            for position, one in logs.items()
        )

    def anneal(self) -> Floats:
        """Bring in the evidence by degrees, and return the chains' log importance weights.

        This is annealed importance sampling (Neal, 2001): raising `beta` by δ adds δ times the
        log-likelihood to a chain's log weight.
        """
        weights = np.zeros(self.size)
        while self.beta < 1:
            likelihood = np.zeros(self.size)
            for position in self._floors:
                likelihood += self._softened(position, self._logs[position])
            step = _STEP_SPREAD / max(float(likelihood.std()), _STEP_SPREAD)
            beta = min(1.0, max(self.beta + step, self.beta * _LEAST_GROWTH, _FIRST_STEP))
            weights += (beta - self.beta) * likelihood
            self.beta = beta
            if beta < 1:
                self.sweep(adapt=True)
        return np.where(self.fits(), weights, -np.inf)

    def restart(self, sources: Ints) -> None:
        """Put each chain in the state of its source."""
        self.columns = {name: column[sources] for name, column in self.columns.items()}
        self._logs = [logs[sources] for logs in self._logs]

    def sweep(self, adapt: bool = False) -> None:
        """Update each variable alone, then blocks of them, then all at once.

        Without `adapt` the moves are fixed, and the chains are independent of each other.
        """
        if not self.hidden:
            return
        if adapt:
            self._archive = dict(self.columns)
        for name in self.hidden:
            if name in self._steps:
                self._random_walk(name, adapt)
            elif name in self._deterministic:
                self._redraw({name})
            else:
                self._gibbs_step(name)
        budget = len(self.hidden) + 4
        while budget > 0:
            block = self._block()
            self._redraw(block)
            budget -= len(block) + 1
        self._redraw(self._touching)
        self._differential_move()

    def _gibbs_step(self, name: Name) -> None:
        """The Gibbs step: draw a discrete variable given all the others."""
        states, positions = len(self._cpds[name].child.states), self._touching[name]
        if any(self._factors[position].child in self._deterministic for position in positions):
            self._propose({name: self.rng.integers(states, size=self.size)})
            return
        blanket = {other for position in positions for other in self._factors[position].names}
        stacked = {other: np.concatenate([self.columns[other]] * states) for other in blanket}
        stacked[name] = np.arange(states).repeat(self.size)
        logs = {position: self._factors[position].logs(stacked) for position in positions}
        target = self._target(logs).reshape(states, self.size)
        cumulative = np.exp(target - target.max(axis=0)).cumsum(axis=0)
        codes = (cumulative <= self.rng.random(self.size) * cumulative[-1]).sum(axis=0)
        self.columns[name], chosen = codes, codes * self.size + np.arange(self.size)
        for position in positions:
            self._logs[position] = logs[position][chosen]

    def _random_walk(self, name: Name, adapt: bool) -> None:
        """A Metropolis step of a continuous variable, of a length that itself varies widely."""
        normal = self.rng.standard_normal((2, self.size))
        moved = self._shifted(name, self._steps[name] * np.exp(normal[0]) * normal[1])
        accepted = self._propose({name: moved})
        if adapt:
            self._steps[name] *= math.exp(2 * (accepted.mean() - _TARGET_ACCEPTANCE))

    def _shifted(self, name: Name, steps: np.ndarray) -> np.ndarray:
        """The values moved by `steps`, save where they are on an atom or would leave the domain."""
        variable, old = self._cpds[name].child, self.columns[name]
        if isinstance(variable, Discrete):
            return (old + steps) % len(variable.states)
        (low, high), new = variable.ends(False), old + steps
        is_free = (low <= new) & (new <= high)
        for atom in variable.atoms_as(False):
            is_free &= (old != atom) & (new != atom)
        return np.where(is_free, new, old)

    def _block(self) -> set[Name]:
        """A variable, or some parents of one, with a few generations of their descendants."""
        rng, factor = self.rng, self._factors[self.rng.integers(len(self._factors))]
        family = [name for name in factor.names if name in self._touching]
        block = {family[i] for i in rng.permutation(len(family))[: rng.geometric(0.5)]}
        newest, depth = block, _DEPTHS[rng.integers(len(_DEPTHS))]
        while newest and depth > 0:
            children = {self._factors[p].child for name in newest for p in self._touching[name]}
            newest, depth = children - block - {None}, depth - 1
            block = block | newest
        return block

    def _redraw(self, block: Collection[Name]) -> None:
        """Propose a block from its own CPDs, which carries deterministic children along."""
        if block:
            self._propose({}, block)

    def _differential_move(self) -> None:
        """Add the difference of two earlier states: along a ridge, or from one mode to another.

        This is the move of differential evolution Markov chains (ter Braak, 2006).
        """
        first, second = self.rng.integers(self.size, size=(2, self.size))
        is_whole = self.rng.random(self.size) < (0.5 if self._steps else 1)
        shares = np.where(is_whole, 1.0, 10 ** self.rng.uniform(-1.5, 0, self.size))
        proposal = {}
        for name in self._free:
            gaps = self._archive[name][first] - self._archive[name][second]
            proposal[name] = self._shifted(
                name, gaps * (shares if name in self._steps else is_whole)
            )
        # A step cut short in one variable could not be retraced by the opposite step.
        stuck = np.zeros(self.size, bool)
        for name in self._steps:
            gaps = self._archive[name][first] != self._archive[name][second]
            stuck |= gaps & (proposal[name] == self.columns[name])
        if proposal:
            self._propose({n: np.where(stuck, self.columns[n], new) for n, new in proposal.items()})

    def _propose(self, moved: Columns, block: Collection[Name] = ()) -> Bools:
        """The Metropolis–Hastings test of a symmetric move and of a new draw of `block`.

        The CPDs that are drawn from cancel in its ratio.
        """
        columns, proposal, drawn = {**self.columns, **moved}, dict(moved), set()
        for name in self.hidden if block else self._deterministic:
            cpd = self._cpds[name]
            follows = name in self._deterministic and any(p.name in proposal for p in cpd.parents)
            if name in block or follows:
                columns[name] = proposal[name] = cpd.draw(columns, self.size, self.rng)
                drawn.add(name)
        positions = sorted({position for name in proposal for position in self._touching[name]})
        logs = {position: self._factors[position].logs(columns) for position in positions}
        counted = [p for p in positions if self._factors[p].child not in drawn]
        new, old = (self._target({p: source[p] for p in counted}) for source in (logs, self._logs))
        accepted = new > old - self.rng.standard_exponential(self.size)
        for position in positions:
            # Rounding can put a draw just outside its own support.
            if self._factors[position].child in drawn:
                accepted &= logs[position] > -np.inf
        for name, column in proposal.items():
            self.columns[name] = np.where(accepted, column, self.columns[name])
        for position in positions:
            self._logs[position] = np.where(accepted, logs[position], self._logs[position])
        return accepted
