"""Leaving a local maximum by arc reversals that single moves cannot make without a steep loss.

To reverse x → y, both ends take all the parents of either, as in Shachter's arc reversal, and each
then drops those that do not pay. A few reversals in a row undo the extra arcs that a greedy search
adds after it has pointed one the wrong way.
"""

from __future__ import annotations

import heapq
import math
from functools import partial

from symmotbf.learning.data.graphs import Parents
from symmotbf.learning.structure.constraints import Constraints
from symmotbf.learning.structure.scores import LEAST_GAIN, TIE_DIGITS, Score

_MAX_VISITS = 5  # of DAGs, in the search around one column
_SLACK = 3  # the most that a step on the way may lose, in units of log(rows)


class ReversalSearch:
    """Looks for short sequences of reversals that raise the score."""

    def __init__(self, score: Score, constraints: Constraints) -> None:
        self._local, self.constraints = partial(score.local, is_greedy=True), constraints
        self._may_have = [frozenset(own.nonzero()[0].tolist()) for own in constraints.allowed.T]
        self._slack = _SLACK * math.log(len(score.rows))
        self._pruned: dict[tuple[int, frozenset[int]], frozenset[int]] = {}

    def sweep(self, parents: Parents) -> Parents:
        """The DAG after every gain that is found by starting at each column in turn."""
        for child in range(len(parents)):
            while better := self._better(tuple(parents), child):
                parents = better
        return parents

    def _better(self, start: Parents, first: int) -> Parents | None:
        """Search best first: reverse an arc into `first`, and then arcs that touch the last one."""
        queue, seen = [(0.0, 0, start, {first})], {start}
        for _ in range(_MAX_VISITS):
            if not queue:
                break
            loss, _, parents, ends = heapq.heappop(queue)
            arcs = [(parent, child) for child in sorted(ends) for parent in sorted(parents[child])]
            if parents is not start:
                arcs += [(p, c) for c, own in enumerate(parents) for p in sorted(own & ends)]
            for arc in arcs:
                after = self._reversed(parents, *arc)
                if after is None or after in seen:
                    continue
                seen.add(after)
                local = self._local
                lost = loss + sum(local(at, parents[at]) - local(at, after[at]) for at in arc)
                if lost < -LEAST_GAIN:
                    if not self.constraints.oversized(after):
                        return after
                elif lost < self._slack:
                    heapq.heappush(queue, (round(lost, TIE_DIGITS), len(seen), after, set(arc)))
        return None

    def _reversed(self, parents: Parents, parent: int, child: int) -> Parents | None:
        if parent in self.constraints.required[child] or _has_detour(parents, parent, child):
            return None
        after, shared = list(parents), parents[parent] | parents[child] - {parent}
        after[parent], after[child] = (
            self._prune(parent, shared | {child}),
            self._prune(child, shared),
        )
        fits = max(len(after[parent]), len(after[child])) <= self.constraints.max_parents
        return tuple(after) if fits else None

    def _prune(self, child: int, offered: frozenset[int]) -> frozenset[int]:
        """What is left of the allowed parents when the least useful go, one at a time."""
        own = offered & self._may_have[child]
        if (child, own) not in self._pruned:
            fewer = [own - {parent} for parent in sorted(own - self.constraints.required[child])]
            best = max([own, *fewer], key=lambda some: round(self._local(child, some), TIE_DIGITS))
            self._pruned[child, own] = own if best is own else self._prune(child, best)
        return self._pruned[child, own]


def _has_detour(parents: Parents, parent: int, child: int) -> bool:
    """Whether a directed path other than their arc joins the two."""
    pending = list(parents[child] - {parent})
    seen = set(pending)
    while pending and parent not in seen:
        new = parents[pending.pop()] - seen
        seen |= new
        pending += new
    return parent in seen
