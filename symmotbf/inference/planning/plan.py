"""A schedule as users inspect it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from symmotbf.algebra.variables import Name
from symmotbf.errors import abridged
from symmotbf.inference.planning.schedule import Schedule

_SHOWN = 12  # cliques, so that a plan fits a screen


@dataclass(frozen=True, repr=False)
class Plan:
    """What an exact query will do.

    Attributes
    ----------
    order
        The variables, in the order in which they are summed out.
    cliques
        The variables of each maximal table that is worked on, and its entries; largest first.
    cost
        The number of multiplications, roughly.
    memory
        The bytes that the intermediate tables take.
    """

    order: tuple[Name, ...]
    cliques: tuple[tuple[tuple[Name, ...], int], ...]
    cost: int
    memory: int

    @classmethod
    def of(cls, schedule: Schedule) -> Plan:
        names = schedule.problem.names
        cliques = []
        holders: dict[int, list[set[int]]] = {}
        for step in sorted(schedule.steps, key=lambda step: (-step.entries, -len(step.clique))):
            members = set(step.clique)
            rarest = min(members, key=lambda v: len(holders.get(v, ())), default=None)
            if rarest is not None and not any(members <= c for c in holders.get(rarest, ())):
                cliques.append((tuple({names[v]: 0 for v in sorted(members)}), step.entries))
                for variable in members:
                    holders.setdefault(variable, []).append(members)
        order = tuple({names[variable]: 0 for variable in schedule.order})
        return cls(order, tuple(cliques), schedule.cost, 8 * schedule.stored)

    @classmethod
    def joined(cls, plans: Sequence[Plan]) -> Plan:
        """The work of several plans, one after another."""
        cliques = sorted((c for plan in plans for c in plan.cliques), key=lambda c: -c[1])
        return cls(
            tuple({name: 0 for plan in plans for name in plan.order}),
            tuple(cliques),
            sum(plan.cost for plan in plans),
            sum(plan.memory for plan in plans),
        )

    def __repr__(self) -> str:
        order = abridged(self.order, 3 * _SHOWN, str)
        lines = [
            f"Plan of about {self.cost:,} multiplications and {self.memory:,} bytes",
            f"order: {order or 'nothing to sum out'}",
            f"{len(self.cliques)} cliques, by entries:",
            *(
                f"{size:>12,}  {', '.join(map(str, names))}"
                for names, size in self.cliques[:_SHOWN]
            ),
        ]
        return "\n".join(lines + ["         ..."] * (len(self.cliques) > _SHOWN))
