"""A table with a row for each CPD."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd

from symmotbf.algebra.variables import Discrete, Variable
from symmotbf.display.protocols import CPDLike

_COUNTS = ["boxes", "pieces", "parameters", "rows"]
_NOTABLE_LOSS = 0.05  # nats a row, as for a density that is a quarter too wide
_NOTE = "coarse knots cost about {:.2f} nats a row; raise max_clique_entries"


def summary(cpds: Sequence[CPDLike]) -> pd.DataFrame:
    """A row for each CPD's child. A count that does not apply to a CPD is missing."""
    rows = [
        {
            "kind": type(cpd.child).__name__.lower(),
            "domain": _domain(cpd.child),
            "parents": ", ".join(str(parent.name) for parent in cpd.parents),
            "cpd": type(cpd).__name__,
            "boxes": cpd.sizes.boxes,
            "pieces": cpd.sizes.pieces,
            "parameters": cpd.n_parameters,
            "rows": cpd.n_rows,
            "resolution": _resolution(cpd),
            "note": _NOTE.format(cpd.lost) if cpd.lost >= _NOTABLE_LOSS else "",
        }
        for cpd in cpds
    ]
    index = pd.Index([cpd.child.name for cpd in cpds], name="variable")
    return pd.DataFrame(rows, index).astype(dict.fromkeys(_COUNTS, "Int64"))


def _resolution(cpd: CPDLike) -> str:
    counts = {} if cpd.sizes.boxes is None else cpd.resolution
    return ", ".join(f"{name}: {count}" for name, count in counts.items())


def _domain(variable: Variable) -> str:
    if isinstance(variable, Discrete):
        return "{" + ", ".join(map(str, variable.states)) + "}"
    low, high = variable.ends(False)
    interval = (
        f"{'(' if math.isinf(low) else '['}{low:g}, {high:g}{')' if math.isinf(high) else ']'}"
    )
    atoms = ", ".join(f"{atom:g}" for atom in variable.atoms_as(False))
    return f"{interval} with atoms at {atoms}" if atoms else interval
