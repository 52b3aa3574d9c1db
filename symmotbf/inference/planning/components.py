"""Which variables a collection of scopes connects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from symmotbf.algebra.variables import Name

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


def hidden_components(
    parents: Mapping[Name, Sequence[Name]],
    names: list[Name],
    hidden: frozenset[Name],
    kept: Collection[Name],
) -> list[tuple[frozenset[Name], tuple[Name, ...]]]:
    """The connected sets of hidden variables that matter, each with its CPDs.

    `names` are the CPDs that have a hidden variable, parents first.
    """
    needed: set[Name] = set()
    scopes: dict[Name, list[Name]] = {}
    for name in reversed(names):
        if name in needed or name in kept or name not in hidden:
            scopes[name] = [v for v in (*parents[name], name) if v in hidden]
            needed.update(scopes[name])
    part_of = part_numbers(scopes.values())
    groups: dict[int, list[Name]] = defaultdict(list)
    for name, scope in reversed(scopes.items()):
        groups[part_of[scope[0]]].append(name)
    return [(hidden.intersection(cpds), tuple(cpds)) for cpds in groups.values()]
