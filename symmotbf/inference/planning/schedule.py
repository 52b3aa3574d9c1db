"""The order of work: which factors to multiply and what to sum out, step by step.

A schedule is made from scopes and sizes, and knows nothing of what a factor is. Its *slots* are the
input factors and then the result of each step.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from symmotbf.algebra.variables import Name
from symmotbf.errors import TooLargeError, abridged, counted
from symmotbf.inference.planning.ordering import elimination_order

Scope: TypeAlias = tuple[int, ...]

_STORED_PER_CLIQUE_ENTRY = 4  # all the messages of a plan may take so many largest cliques
_PARTNERS_TRIED = 8  # finding the best pair to multiply is quadratic, so only among the last few


class Request(NamedTuple):
    """The marginal on `scope`; or, `without` a factor, the message that comes to that factor."""

    scope: Scope
    without: int | None = None


@dataclass
class Problem:
    """Factors to multiply, and the marginals that are wanted of their product."""

    max_entries: int
    names: list[Name] = field(default_factory=list)  # of the variables, for messages
    sizes: list[int] = field(default_factory=list)
    scopes: list[Scope] = field(default_factory=list)
    # The variable over which each factor sums to one, if there is one.
    heads: list[int | None] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    # Up to this many entries, one step on three factors is quicker than two steps on two.
    small: int = 0
    runs: int = 1  # of the plan: many repay a longer search for its order

    def add_variable(self, name: Name, size: int) -> int:
        self.names.append(name)
        self.sizes.append(size)
        return len(self.sizes) - 1

    def add_factor(self, scope: Scope, head: int | None = None) -> int:
        self.scopes.append(scope)
        self.heads.append(head)
        return len(self.scopes) - 1

    def entries(self, scope: Collection[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def too_large(self, clique: Collection[int], more: str = "") -> TooLargeError:
        names = abridged((self.names[variable] for variable in sorted(clique)), 40)
        return TooLargeError(
            f"exact inference needs a clique of {counted(self.entries(clique))} entries over "
            f"{names}{more}, and max_entries is "
            f"{self.max_entries:,}. Observe one of these variables, ask for fewer at once, "
            "raise max_entries, or use ForwardSampling, GibbsSampling or LoopyBeliefPropagation"
        )


class Step(NamedTuple):
    """Multiply the `inputs`, which span `clique`, and sum down to the scope of the next slot."""

    inputs: Sequence[int]
    clique: Collection[int]
    entries: int


class Node:
    """A node of the join tree: the variables that it spans, and the slot of its inward message.

    The slot is None where the message is known to be constant, as one from barren variables is.
    """

    __slots__ = ("head", "outward", "parent", "slot", "span")

    def __init__(self, span: Collection[int], slot: int | None, head: int | None = None) -> None:
        self.span, self.slot, self.head = span, slot, head
        self.parent: Node | None = None
        self.outward: list[Node] | None = None  # the message from the rest of the tree


class Schedule:
    """Steps that leave each request in a slot of `results`, up to a constant factor.

    The slots in `totals` hold the sums over the connected parts of the graph; `eliminate` leaves
    out the parts that its result covers. A schedule that has a `refusal` stops at the clique that
    passed the limit, and cannot be run.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.scopes = list(problem.scopes)
        self.steps: list[Step] = []
        self.results: list[Any] = []  # None where a result is constant
        self.totals: list[int] = []
        self.order: list[int] = []
        self.refusal: TooLargeError | None = None
        self.entries = problem.entries
        self._children: dict[Node, Sequence[Node]] = {}

    @property
    def cost(self) -> int:
        """The number of multiplications, roughly."""
        return sum([step.entries for step in self.steps])

    @property
    def stored(self) -> int:
        """The number of entries in the results of all steps."""
        return sum(map(self.entries, self.scopes[len(self.problem.scopes) :]))

    def spent(self) -> dict[int, list[int]]:
        """For the slot of each step, the slots that nothing needs once it is filled."""
        steps = dict(enumerate(self.steps, len(self.problem.scopes)))
        last_uses = {slot: output for output, step in steps.items() for slot in step.inputs}
        kept = {*self.results, *self.totals}
        return {
            output: [slot for slot in step.inputs if last_uses[slot] == output and slot not in kept]
            for output, step in steps.items()
        }

    def finished(self) -> Schedule:
        """The schedule, once its last step is in and its memory is counted."""
        self._children = {}
        room = _STORED_PER_CLIQUE_ENTRY * self.problem.max_entries
        if not self.refusal and self.cost > room and self.stored > room:
            largest = max(self.steps, key=lambda step: step.entries)
            in_all = f", with {self.stored:,} entries in all"
            self.refusal = self.problem.too_large(largest.clique, in_all)
        return self

    def checked(self) -> Schedule:
        """The schedule, for a caller that has no other way if it is refused."""
        if self.refusal:
            raise self.refusal
        return self

    def leaves(self) -> list[Node]:
        """A node for each factor."""
        problem = self.problem
        return list(map(Node, problem.scopes, range(len(problem.scopes)), problem.heads))

    def multiply(self, nodes: Sequence[Node], kept: Collection[int]) -> int | None:
        """The slot of the product of the nodes' messages, summed down to `kept`."""
        scopes, sizes = self.scopes, self.problem.sizes
        # Planning spends most of its time here, and plain loops are quicker than comprehensions.
        inputs, clique, scope, entries = [], [], [], 1
        for node in nodes:
            if node.slot is not None:
                inputs.append(node.slot)
                for variable in scopes[node.slot]:
                    if variable not in clique:
                        clique.append(variable)
                        entries *= sizes[variable]
                        if variable in kept:
                            scope.append(variable)
        if not inputs:
            return None
        if len(inputs) == 1 and len(scope) == len(clique):
            return inputs[0]
        if entries > self.problem.max_entries and not self.refusal:
            self.refusal = self.problem.too_large(clique)
        self.steps.append(Step(tuple(inputs), tuple(clique), entries))
        scopes.append(tuple(scope))
        return len(scopes) - 1

    def _product(self, nodes: Sequence[Node], kept: Collection[int]) -> Node:
        slot = self.multiply(nodes, kept)
        return Node(() if slot is None else self.scopes[slot], slot)

    def _parent(self, nodes: Sequence[Node], kept: Collection[int]) -> Node:
        varying = [node for node in nodes if node.slot is not None]
        head = varying[0].head if len(varying) == 1 else None
        parent = Node({v for node in nodes for v in node.span if v in kept}, None)
        if head is None or head in kept:
            parent.slot, parent.head = self.multiply(varying, kept), head
        for node in nodes:
            node.parent = parent
        self._children[parent] = nodes
        return parent

    def _combine(
        self, nodes: Sequence[Node], kept: Collection[int], join: Callable[..., Node]
    ) -> Node:
        """Join nodes two or three at a time, small ones first, summing out as early as possible."""
        if len(nodes) <= 2:
            return join(nodes, kept)
        clique = {variable for node in nodes for variable in node.span}
        arity = 3 if self.entries(clique) <= self.problem.small else 2
        if len(nodes) <= arity:
            return join(nodes, kept)

        def size(node: Node) -> int:
            return self.entries(node.span)

        queue = deque(sorted(nodes, key=size))
        while len(queue) > max(arity, _PARTNERS_TRIED if arity == 2 else 0):
            queue.append(join([queue.popleft() for _ in range(arity)], clique))
        rest = list(queue)
        while len(rest) > arity:
            rest.remove(first := min(rest, key=size))
            rest.remove(second := min(rest, key=lambda n: self.entries({*first.span, *n.span})))
            rest.append(join([first, second], set(kept).union(*(node.span for node in rest))))
        return join(rest, kept)

    def collect(
        self, leaves: Sequence[Node], kept: Collection[int], as_tree: bool = False
    ) -> tuple[list[Node], list[Node]]:
        """The inward pass. Returns the nodes that span kept variables, and those of all buckets.

        With `as_tree` the nodes are linked, for an outward pass.
        """
        join = self._parent if as_tree else self._product
        problem = self.problem
        holders: list[dict[Node, None]] = [{} for _ in problem.sizes]
        for node in leaves:
            for variable in node.span:
                holders[variable][node] = None
        self.totals += [node.slot for node in leaves if not node.span and node.slot is not None]
        spans = [node.span for node in leaves]
        buckets = []
        order = elimination_order(spans, problem.sizes, kept, problem.max_entries, problem.runs)
        for variable in order:
            if self.refusal:
                break
            if not (bucket := list(holders[variable])):
                continue
            # Whatever occurs nowhere else is summed out in the same step.
            staying = set()
            for node in bucket:
                for other in node.span:
                    del (others := holders[other])[node]
                    if others or other in kept:
                        staying.add(other)
                    else:
                        staying.discard(other)
                        self.order.append(other)
            buckets.append(message := self._combine(bucket, staying, join))
            for other in staying:
                holders[other][message] = None
            if not staying and message.slot is not None:
                self.totals.append(message.slot)
        return list({node: None for variable in kept for node in holders[variable]}), buckets

    def around(self, node: Node) -> list[Node]:
        """The messages that, multiplied, are all of the tree but what lies below a node."""
        path, above = [], node.parent
        while above is not None and above.outward is None:
            path.append(above)
            above = above.parent
        for above in reversed(path):
            above.outward = [self.product(self._neighbours(above), above.span)]
        return self._neighbours(node)

    def _neighbours(self, node: Node) -> list[Node]:
        if node.parent is None:
            return []
        assert node.parent.outward is not None
        return node.parent.outward + [
            other for other in self._children[node.parent] if other is not node
        ]

    def outward(self, node: Node) -> list[Node]:
        """The message that comes to a node in the outward pass."""
        if node.outward is None:
            node.outward = [self.product(self.around(node), node.span)]
        return node.outward

    def product(self, nodes: Sequence[Node], kept: Collection[int]) -> Node:
        return self._combine([n for n in nodes if n.slot is not None], kept, self._product)

    def answer(self, nodes: Sequence[Node], request: Request) -> None:
        self.results.append(self.product(nodes, request.scope).slot)


Scheduler: TypeAlias = Callable[[Problem], Schedule]


def eliminate(problem: Problem) -> Schedule:
    """Variable elimination: sum out all but the one request's variables, if there is one."""
    schedule = Schedule(problem)
    (request,) = problem.requests or [Request(())]
    leaves = [leaf for leaf in schedule.leaves() if leaf.slot != request.without]
    remaining, _ = schedule.collect(leaves, request.scope)
    if problem.requests and not schedule.refusal:
        schedule.answer(remaining, request)
    return schedule.finished()


def propagate(problem: Problem) -> Schedule:
    """Shenoy–Shafer: messages go inward through a join tree, then outward to each request."""
    schedule = Schedule(problem)
    leaves, requests = schedule.leaves(), problem.requests
    joints = {s: Node(s, None) for s, without in requests if len(s) != 1 and without is None}
    _, buckets = schedule.collect([*leaves, *joints.values()], (), as_tree=True)
    if schedule.refusal:
        return schedule

    # A marginal is read where it is cheapest: from the smallest message that has its variable.
    homes: dict[int, Node] = {}
    for nodes in (leaves, buckets):
        for node in sorted(nodes, key=lambda node: -schedule.entries(node.span)):
            homes.update(dict.fromkeys(node.span, node))
    for request in requests:
        if request.without is not None:
            schedule.answer(schedule.around(leaves[request.without]), request)
            continue
        home = joints.get(request.scope) or homes[request.scope[0]]
        is_input = home.slot is not None and home.slot < len(leaves)
        schedule.answer([home, *(schedule.around if is_input else schedule.outward)(home)], request)
    return schedule.finished()


def multiply_all(problem: Problem) -> Schedule:
    """The plain reference: form the whole joint, and sum it down for each request."""
    schedule = Schedule(problem)
    everything = range(len(problem.sizes))
    whole = [Node(everything, schedule.multiply(schedule.leaves(), everything))]
    total = schedule.multiply(whole, ())
    schedule.totals += [] if total is None else [total]
    for request in problem.requests:
        schedule.answer(whole, request)
    return schedule.finished()
