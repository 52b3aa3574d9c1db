"""A continuous variable's posterior, from the message that comes to its own factor.

With w[p, r] the message for the parents' states p and the cell r, and f[p] the own density, the
posterior on cell r is the sum over p of w[p, r] * f[p](x).
"""

from __future__ import annotations

import numpy as np

from symmotbf.algebra.evaluation import Columns, values_at
from symmotbf.algebra.form import Form
from symmotbf.inference.exact.tables.grids import Cells, Nodes

# Up to this many cells, one matrix product for all of them beats picking out each function's.
_FEW_CELLS = 16


class Readout:
    """Turns messages into coefficients in `basis`.

    Parameters
    ----------
    density
        The variable's own factor, with its hidden parents' axes over their grids.
    leaves
        For each entry of the parents' axes, a number that is shared where the densities are.
    n_boxes
        The number of combinations of the hidden parents' states.
    by_cell
        Whether the message varies from cell to cell, as it does if there is evidence below.
    """

    def __init__(
        self, density: Form, leaves: Form | None, n_boxes: int, grid: Cells | Nodes, by_cell: bool
    ) -> None:
        rows = density.coefficients
        self.basis, self.n_boxes = grid.own, n_boxes
        self._shared: np.ndarray | None = None
        self._states: np.ndarray | None = None
        self._places: np.ndarray | None = None
        if leaves is not None and not density.exact and 2 * leaves.coefficients.max() < n_boxes:
            used, first = np.unique(leaves.coefficients.astype(np.intp), return_index=True)
            self._shared = rows = np.zeros((used[-1] + 1, rows.shape[-1]))
            rows[used] = density.coefficients.reshape(-1, rows.shape[-1])[first]
        if by_cell:
            assert isinstance(grid, Cells)
            self.basis, self._states = grid.fine, grid.state_of_fine
            rows = grid.refine(rows, rows.ndim - 1)
        if leaves is not None and self._shared is not None:
            self.source, self._shared = leaves, rows[None]
        else:
            bases = {name: b for name, b in density.bases.items() if name != density.names[-1]}
            self.source = Form(density.variables, bases, rows, density.arithmetic)

    def at(self, columns: Columns) -> np.ndarray:
        """`source` at each row's observed parents; a single row if there are none."""
        given = {name: columns[name] for name in self.source.names if name in columns}
        return values_at(self.source, given) if given else self.source.coefficients[None]

    def __call__(self, messages: np.ndarray, source: np.ndarray) -> np.ndarray:
        """A row of coefficients for each message and each row of `source`, or for its only one."""
        size, states = len(messages), self._states
        messages = messages.reshape(size, self.n_boxes, -1)
        if self._shared is None:
            rows = source.reshape(-1, self.n_boxes, self.basis.size)
        else:
            rows, messages = self._shared, self._by_leaf(messages, source)
        if states is None:
            return messages[:, :, 0] @ rows[0] if len(rows) == 1 else (messages.mT @ rows)[:, 0]
        if messages.shape[2] <= min(_FEW_CELLS, self.n_boxes):
            return (messages.mT @ rows)[:, states, np.arange(len(states))]
        if len(rows) == size:
            return np.einsum("npb,npb->nb", messages.take(states, axis=2), rows)
        coefficients = np.empty((size, len(states)))
        for state in range(messages.shape[2]):
            coefficients[:, states == state] = messages[:, :, state] @ rows[0][:, states == state]
        return coefficients

    def _by_leaf(self, messages: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """The messages summed over the boxes that share a leaf."""
        assert self._shared is not None
        (size, _, width), n_leaves = messages.shape, self._shared.shape[1]
        places = self._places
        if places is None or size > 1:
            places = leaves.reshape(-1, self.n_boxes).astype(np.intp)
            places = (places + n_leaves * np.arange(size)[:, None]).reshape(-1, 1)
            places = (places * width + np.arange(width) if width > 1 else places).ravel()
            if size == 1 and self.source.coefficients.size == self.n_boxes:
                self._places = places  # no parent is observed, so they never change
        totals = np.bincount(places, messages.ravel(), size * n_leaves * width)
        return totals.reshape(size, n_leaves, width)
