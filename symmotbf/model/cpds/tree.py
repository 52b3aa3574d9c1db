"""A tree-CPD: splits on the parents make boxes, with one distribution of the child in each leaf.

The leaves of a continuous child share one basis, so they are the rows of one array.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from symmotbf.algebra import numbers, printing
from symmotbf.algebra.basis import Basis
from symmotbf.algebra.evaluation import Columns, logs_at, real_logs
from symmotbf.algebra.form import Form, check_size
from symmotbf.algebra.numbers import Arithmetic
from symmotbf.algebra.pieces import Piece, Span, closed_form
from symmotbf.algebra.variables import Continuous, Discrete, Variable
from symmotbf.display.protocols import Sizes
from symmotbf.display.reports import document
from symmotbf.model.cpd import CPD, frozen, n_pieces
from symmotbf.model.cpds.form_cpd import LeafCPD
from symmotbf.model.distributions import distribution_of
from symmotbf.model.validation import exactly_normalized

# Up to this many boxes, a row's leaf is looked up in a table instead of by walking the tree.
_MAX_LOOKUP_BOXES = 1 << 18
_MAX_WRITTEN_PIECES = 400  # a learned tree can have thousands, which nobody would read


class Split(NamedTuple):
    """A row goes left if its parent is below the cut, or in the set of state codes."""

    parent: int
    test: float | frozenset[int]
    left: Node
    right: Node

    def goes_left(self, values: np.ndarray) -> np.ndarray:
        test = self.test
        return np.isin(values, list(test)) if isinstance(test, frozenset) else values < test

    def sides(self, extent: Any) -> tuple[Any, Any]:
        """The parts of a `Span`, or of state codes, that go left and right; None if empty."""
        if isinstance(test := self.test, frozenset):
            left, right = (tuple(c for c in extent if (c in test) == s) for s in (True, False))
            return left or None, right or None
        if not extent.low < test < extent.high:
            return (None, extent) if test <= extent.low else (extent, None)
        return extent._replace(high=float(test), has_high=False), extent._replace(low=float(test))


Node: TypeAlias = Split | int  # an int is a row of the leaves


class TreeCPD(LeafCPD):
    """A CPD whose parents act only by choosing a box.

    Parameters
    ----------
    tree
        The splits, on parents by position. Several boxes may share a leaf.
    leaves
        A normalised row for each leaf: probabilities, or coefficients in `basis`.
    n_parameters, n_rows
        The number of free parameters, and of the rows of data that they were learned from.
    """

    n_rows: int

    def __init__(
        self,
        child: Variable,
        parents: Iterable[Variable],
        tree: Node,
        leaves: np.ndarray,
        basis: Basis | None,
        n_parameters: int,
        n_rows: int,
    ) -> None:
        super().__init__(child, parents)
        self.tree, self.leaves, self.basis = tree, np.array(leaves), basis  # a copy of its own
        self.n_parameters, self.n_rows = n_parameters, n_rows

    @property
    def arithmetic(self) -> Arithmetic:  # type: ignore[override]
        return Arithmetic.of(self.leaves.dtype != object, False)

    @cached_property
    def _stack(self) -> Form:
        """The leaves as one form, whose first variable says which leaf."""
        return Form.stack(self.child, self.basis, self.leaves, self.arithmetic)

    @cached_property
    def leaf_stack(self) -> Form:
        return frozen(self._stack.as_float())

    def with_leaves(self, leaves: np.ndarray) -> Self:
        return self.replaced(leaves=leaves, basis=self.leaf_stack.bases.get(self.child.name))

    @property
    def partition(self) -> Node:
        return self.tree

    @cached_property
    def sizes(self) -> Sizes:
        boxes = sum(1 for _ in self.boxes())
        return Sizes(boxes, n_pieces(self.child, self.basis), boxes * self.leaves.shape[1])

    def cuts_along(self, parent: Continuous) -> list[float]:
        return list(self._steps[self.parents.index(parent)].cuts[1:-1])

    def leaf(self, row: int) -> Any:
        """One leaf's distribution."""
        return distribution_of(self._stack.restricted(self._stack.names[0], row))

    @property
    def whole_box(self) -> tuple[Any, ...]:
        """The box of all the parents' values."""
        return tuple(
            tuple(range(len(p.states)))
            if isinstance(p, Discrete)
            else Span(*p.ends(False), True, True)
            for p in self.parents
        )

    def boxes(self) -> Iterator[tuple[tuple[Any, ...], int]]:
        """Each box, as a `Span` or a tuple of state codes for each parent, with its leaf."""
        pending: list[tuple[Node, tuple]] = [(self.tree, self.whole_box)]
        while pending:
            node, box = pending.pop()
            if not isinstance(node, Split):
                yield box, node
                continue
            sides = node.sides(box[node.parent])
            for branch, side in zip((node.right, node.left), sides[::-1], strict=True):
                if side is not None:
                    pending.append((branch, (*box[: node.parent], side, *box[node.parent + 1 :])))

    @cached_property
    def _steps(self) -> dict[int, Basis]:
        """For each continuous parent, by position, the cells between the cuts in use."""
        cuts: dict[int, set[float]] = {
            i: set() for i, parent in enumerate(self.parents) if not isinstance(parent, Discrete)
        }
        for box, _ in self.boxes():
            for position, found in cuts.items():
                found.update(box[position][:2])
        return {i: Basis.steps(sorted(found), (), False) for i, found in cuts.items()}

    @cached_property
    def _shape(self) -> list[int]:
        return [
            len(parent.states) if isinstance(parent, Discrete) else self._steps[i].size
            for i, parent in enumerate(self.parents)
        ]

    @cached_property
    def _lookup(self) -> np.ndarray:
        """The leaf for each combination of the parents' cells and states."""
        lookup = np.empty(self._shape, np.intp)
        # Axes are parents. Continuous ones go first, since a box is a slice of their cells but
        # any set of a discrete parent's states. `places` gives each cut's position along its axis.
        places = {i: {cut: c for c, cut in enumerate(b.cuts)} for i, b in self._steps.items()}
        discrete = [i for i in range(len(self.parents)) if i not in places]
        by_kind = lookup.transpose([*places, *discrete])
        for box, leaf in self.boxes():
            cells = (slice(at[box[i].low], at[box[i].high]) for i, at in places.items())
            by_kind[(*cells, *np.ix_(*(box[i] for i in discrete)))] = leaf
        return lookup

    def leaves_of(self, columns: Columns, size: int) -> np.ndarray:
        found = np.zeros(size, np.intp)  # each row's leaf from a walk, or else its box
        if math.prod(self._shape) > _MAX_LOOKUP_BOXES:
            self._walk(self.tree, np.arange(size), columns, found)
            return found
        for position, (parent, width) in enumerate(zip(self.parents, self._shape, strict=True)):
            if width > 1:
                column = columns[parent.name]
                found *= width
                found += (
                    self._steps[position].cells_of(column) if position in self._steps else column
                )
        return self._lookup.take(found)

    def _walk(self, node: Node, rows: np.ndarray, columns: Columns, leaves: np.ndarray) -> None:
        if not isinstance(node, Split):
            leaves[rows] = node
        elif rows.size:
            left = node.goes_left(columns[self.parents[node.parent].name][rows])
            self._walk(node.left, rows[left], columns, leaves)
            self._walk(node.right, rows[~left], columns, leaves)

    def log_density(self, columns: Columns) -> np.ndarray:
        child = columns[self.child.name]
        leaf, name = self._stack.names
        return real_logs(
            logs_at(self.leaf_stack, {leaf: self.leaves_of(columns, len(child)), name: child})
        )

    def factors(self) -> list[Form]:
        exact = self._stack.exact
        check_size(self.variables, [*self._shape, self.leaves.shape[1]], exact)
        bases = dict(self._stack.bases)
        for position, steps in self._steps.items():
            parent: Any = self.parents[position]
            low, high = parent.ends(exact)
            inner = (numbers.convert(cut, exact) for cut in steps.cuts[1:-1])
            bases[parent.name] = Basis.steps([low, *inner, high], (), exact)
        return [Form(self.variables, bases, self.leaves[self._lookup], self.arithmetic)]

    def exact(self) -> CPD:
        stack = exactly_normalized(self._stack.held_as(Arithmetic.EXACT))
        return self.replaced(
            child=self.child.exact(),
            parents=tuple(parent.exact() for parent in self.parents),
            leaves=stack.coefficients,
            basis=stack.bases.get(self.child.name),
        )

    def _written(self, write: Callable[..., str], digits: int) -> str:
        """The closed form, leaf by leaf, and cut short."""
        boxes, pieces = list(self.boxes()), []
        for shown, (box, leaf) in enumerate(boxes, 1):
            pieces += [
                Piece(box + p.box, p.formula) for p in closed_form(self.leaf(leaf).form, digits)
            ]
            if len(pieces) >= _MAX_WRITTEN_PIECES and shown < len(boxes):
                return write(pieces, self.variables, f"{len(boxes) - shown:,} more boxes")
        return write(pieces, self.variables)

    def _text(self) -> str:
        return self._written(printing.to_text, 4)

    def latex(self, digits: int = 4) -> str:
        """The first boxes' densities in LaTeX; `leaf` and `boxes` give any of the others."""
        return self._written(printing.to_latex, digits)

    def latex_lines(self, digits: int, complete: bool) -> list[str]:
        if not self.parents:
            return super().latex_lines(digits, complete)
        return document.tree_lines(self, digits, complete)
