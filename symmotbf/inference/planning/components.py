"""Which variables a collection of scopes connects."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

Member = TypeVar("Member", bound=Hashable)


def part_numbers(scopes: Iterable[Sequence[Member]]) -> dict[Member, int]:
    """The connected part of each variable. Parts are numbered as they first occur."""
    # Frames call this for every pattern of gaps, and networkx's UnionFind is five times slower.
    leaders: dict[Member, Member] = {}

    def leader(member: Member) -> Member:
        while (above := leaders.setdefault(member, member)) != member:
            leaders[member] = leaders[above]
            member = above
        return member

    for scope in filter(None, scopes):
        first = leader(scope[0])
        for other in scope[1:]:
            leaders[leader(other)] = first
    numbers: dict[Member, int] = {}
    return {member: numbers.setdefault(leader(member), len(numbers)) for member in leaders}


def is_forest(scopes: Sequence[Sequence[Member]]) -> bool:
    """Whether the graph that joins each scope to its variables has no loop."""
    parts = part_numbers(scopes)
    joins = sum(len(scope) - 1 for scope in scopes if scope)
    return joins == len(parts) - len(set(parts.values()))
