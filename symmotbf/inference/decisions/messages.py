"""Expected utilities of tables, by partial propagation in one join tree.

A message is a pair: a probability $p$, and $p$ times an expected utility. Pairs
multiply as $(p, u)(q, v) = (pq, pv + uq)$. A message is kept until a policy or a utility
behind it changes, so settling the decisions in turn costs about one pass over the tree (Lauritzen
and Nilsson, 2001).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence, Set
from contextlib import suppress
from itertools import filterfalse
from typing import Any

import numpy as np

from symmotbf.algebra import numbers
from symmotbf.algebra.form import Form, unified
from symmotbf.algebra.numbers import Ints, Number
from symmotbf.algebra.splines import factored
from symmotbf.algebra.variables import Name
from symmotbf.errors import TooLargeError
from symmotbf.inference.decisions.utilities import given
from symmotbf.inference.evidence import Findings
from symmotbf.inference.exact.arrays import SMALL, Compiled, arranged
from symmotbf.inference.exact.digits import check_digits
from symmotbf.inference.exact.tables.rows import LEAST_TRUSTED
from symmotbf.inference.planning.schedule import Problem, Request, propagate
from symmotbf.model.cpds.translated import is_translation
from symmotbf.model.model import Model

Pair = tuple[Any, Any]  # the second is None where no utility counts


class UtilityMessages:
    """The join tree of some tables in one arithmetic, with the messages that still hold.

    The `forms` are the utilities, a uniform policy for each of the `decisions`, and the chances.
    """

    def __init__(
        self, forms: Sequence[Form], n_utilities: int, decisions: Sequence[Name], max_entries: int
    ) -> None:
        self._forms, self._n_utilities = forms, n_utilities
        problem = Problem(max_entries, small=SMALL)
        sizes = {n: k for f in forms for n, k in zip(f.names, f.coefficients.shape, strict=True)}
        ids = {name: problem.add_variable(name, size) for name, size in sizes.items()}
        for form in forms:
            problem.add_factor(tuple(ids[name] for name in form.names))
        self._slots = {name: slot for slot, name in enumerate(decisions, n_utilities)}
        problem.requests = [Request(problem.scopes[s], without=s) for s in self._slots.values()]
        self._schedule = schedule = propagate(problem).checked()
        if forms[0].exact:
            check_digits(schedule, [form.coefficients for form in forms])
        self._results = dict(zip(decisions, schedule.results, strict=True))
        self._compiled = Compiled(schedule, [None] * len(forms))
        self._readers: dict[int, list[int]] = defaultdict(list)
        self._one = numbers.convert(1, forms[0].exact)
        self._pairs: dict[int, Pair] = {s: (f.coefficients, None) for s, f in enumerate(forms)}
        for slot, utility in enumerate(forms[:n_utilities]):
            self._pairs[slot] = np.full_like(utility.coefficients, self._one), None
        self._counted: Set[int] = frozenset()

    @property
    def is_trusted(self) -> bool:
        """Whether the evidence is possible, and its probability is within the range of floats."""
        totals = (self._pair(slot)[0] for slot in self._schedule.totals)
        return all(LEAST_TRUSTED < float(total) < math.inf for total in totals)

    def follow(self, name: Name, actions: Ints) -> None:
        """Give a decision this policy."""
        slot = self._slots[name]
        is_taken = actions[..., None] == np.arange(self._forms[slot].coefficients.shape[-1])
        self._replace(slot, (np.where(is_taken, self._one, 0 * self._one), None))

    def table(self, name: Name, utilities: Set[int]) -> Form:
        """What each entry of a decision's policy would add to these utilities, up to a factor."""
        self._count(utilities)
        policy, slot = self._forms[self._slots[name]], self._results[name]
        if slot is None or (gains := self._pair(slot)[1]) is None:
            return policy
        scope = self._schedule.scopes[self._slots[name]]
        gains = arranged(gains, self._compiled.layouts[slot], scope)
        return policy.with_coefficients(np.broadcast_to(gains, policy.coefficients.shape))

    def expectation(self) -> Number:
        """The expected sum of all the utilities, as users get numbers."""
        self._count(set(range(self._n_utilities)))
        parts = map(self._pair, self._schedule.totals)
        total = sum((u / p for p, u in parts if u is not None), 0 * self._one)
        return self._forms[0].arithmetic.shown(total)

    def _count(self, utilities: Set[int]) -> None:
        """Leave the other utilities out, or large ones would round away what is at stake."""
        for slot in utilities ^ self._counted:
            values = self._forms[slot].coefficients if slot in utilities else None
            self._replace(slot, (self._pairs[slot][0], values))
        self._counted = utilities

    def _replace(self, slot: int, pair: Pair) -> None:
        self._pairs[slot], stale = pair, self._readers.pop(slot, [])
        while stale:
            self._pairs.pop(slot := stale.pop(), None)
            stale += self._readers.pop(slot, [])

    def _pair(self, wanted: int) -> Pair:
        """A slot's message, after any that it needs; by a stack, since the tree can be deep."""
        pairs, pending = self._pairs, [wanted]
        while pending:
            if (slot := pending.pop()) in pairs:
                continue
            step = slot - len(self._forms)
            inputs = self._schedule.steps[step].inputs
            if missing := [other for other in inputs if other not in pairs]:
                pending += [slot, *missing]
                continue
            contract, chances = self._compiled.calls[step][1], [pairs[other][0] for other in inputs]
            gains = None
            for at, other in enumerate(inputs):
                self._readers[other].append(slot)
                if (utility := pairs[other][1]) is not None:
                    term = contract(*chances[:at], utility, *chances[at + 1 :])
                    gains = term if gains is None else gains + term
            pairs[slot] = contract(*chances), gains
        return pairs[wanted]


def messages_for(
    model: Model, findings: Findings, decisions: Sequence[Name], utilities: Sequence[Form]
) -> UtilityMessages | None:
    """None where the evidence leaves more than small tables of numbers: that is for the engines.

    In `model` all policies are uniform; `decisions` are those that the evidence leaves open.
    """
    families = {name for decision in decisions for name in model.family(decision)}
    findings = findings.weighting(model, list(families.intersection(findings.points)))
    of_utilities = (name for utility in utilities for name in utility.names)
    chances = list(findings.weights.values())
    names = model.ancestors([*decisions, *of_utilities, *findings.points, *findings.weights])
    for name in filterfalse(set(decisions).__contains__, names):
        if is_translation(model[name]) or not (factors := model.factors(name, findings.arithmetic)):
            return None
        chances += [form for factor in factors for form in factored(factor)]
    policies = [model[name].form.held_as(findings.arithmetic) for name in decisions]
    forms = [given(form, findings) for form in (*utilities, *policies, *chances)]
    if findings.symbols or not decisions or any(form.bases or form.parameters for form in forms):
        return None
    with suppress(TooLargeError):
        messages = UtilityMessages(unified(forms), len(utilities), decisions, model.max_entries)
        return messages if messages.is_trusted else None
    return None
