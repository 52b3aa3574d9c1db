"""The contents of `algebra.frames`, under their former address."""

from symmotbf.algebra.frames import (
    GAP,
    as_categories,
    decoded,
    encode,
    gaps,
    refuse_totals,
    to_frame,
)

__all__ = ["GAP", "as_categories", "decoded", "encode", "gaps", "refuse_totals", "to_frame"]
