"""A partial ancestral graph: what the data say of causes when some variables are hidden."""

from __future__ import annotations

import networkx as nx
import pandas as pd

from symmotbf.algebra.variables import Name
from symmotbf.errors import SymMoTBFError

ARROW, TAIL, CIRCLE = "arrow", "tail", "circle"
_LEFT, _RIGHT = {ARROW: "<", TAIL: "-", CIRCLE: "o"}, {ARROW: ">", TAIL: "-", CIRCLE: "o"}


class PAG(nx.Graph):
    """A networkx graph in which each edge has `marks`, from each of its ends to the mark there.

    An "arrow" at b says that b is not an ancestor of a, a "tail" that it is one, and a "circle"
    that the data cannot tell. So ``a --> b`` is a cause, and ``a <-> b`` a hidden common cause.
    """

    def mark(self, a: Name, b: Name) -> str:
        """The mark at b on the edge from a: "arrow", "tail" or "circle"."""
        if not self.has_edge(a, b):
            raise SymMoTBFError(f"there is no edge between {a!r} and {b!r}")
        return self.edges[a, b]["marks"][b]

    def symbol(self, a: Name, b: Name) -> str:
        """The edge as it reads from a to b, such as ``"o->"``."""
        return f"{_LEFT[self.mark(b, a)]}-{_RIGHT[self.mark(a, b)]}"

    def to_frame(self) -> pd.DataFrame:
        """A row for each edge: "from", its symbol under "edge", and "to". Arrows point right."""
        rows: list[tuple[Name, str, Name]] = []
        for a, b in self.edges:
            if self.symbol(a, b) in ("<--", "<-o", "o--"):
                a, b = b, a
            rows.append((a, self.symbol(a, b), b))
        return pd.DataFrame(rows, columns=["from", "edge", "to"], dtype=object)

    def __repr__(self) -> str:
        lines = [f"  {a} {edge} {b}" for a, edge, b in self.to_frame().to_numpy()]
        return "\n".join([f"PAG of {len(self)} variables and {len(lines)} edges", *lines])

    __str__ = __repr__
