"""Normal scores turned into a prior sample that keeps a column's floor and atoms."""

import math

import numpy as np
import pandas as pd
from scipy import special

from symmotbf.densities.support import Floats, Support
from symmotbf.errors import SymMoTBFError


def shaped_like(column: pd.Series, scores: Floats, mean: float, deviation: float) -> Floats:
    """A rising function of standard normal scores, with this mean and deviation.

    The column's atoms keep their shares. The rest is Gaussian, or gamma if the column is never
    negative and the stated mean is positive.
    """
    seen = column[np.isfinite(column)].to_numpy()
    atoms = Support.of(column.name, seen).atoms if len(set(seen)) > 1 else np.zeros(0)
    shares = np.array([np.mean(seen == atom) for atom in atoms])
    if np.isin(seen, atoms).all():  # nothing would be left to carry the stated moments
        atoms = shares = np.zeros(0)
    has_floor = len(seen) > 0 and seen.min() >= 0 and mean > 0
    if not has_floor and not len(atoms):
        return mean + deviation * scores

    rest = 1 - shares.sum()
    centre = (mean - shares @ atoms) / rest
    variance = (deviation**2 - shares @ (atoms - mean) ** 2) / rest - (centre - mean) ** 2
    if variance <= 0 or (has_floor and centre <= 0):
        raise SymMoTBFError(
            f"{column.name!r} has {1 - rest:.0%} of its values at {atoms.tolist()}, which rules "
            f"out a mean of {mean:g} with a deviation of {deviation:g}; state others"
        )
    spread, shape = math.sqrt(variance), centre**2 / variance
    if has_floor:
        below = special.gammainc(shape, atoms * centre / variance)
    else:
        below = special.ndtr((atoms - centre) / spread)
    # Each atom takes a stretch of the levels, and the rest share what is between.
    starts, levels = rest * below + np.cumsum(shares) - shares, special.ndtr(scores)
    taken = np.clip(levels[:, None] - starts, 0, shares).sum(axis=1)
    inner = np.clip((levels - taken) / rest, 1e-15, 1 - 1e-15)
    if has_floor:
        values = special.gammaincinv(shape, inner) * variance / centre
    else:
        values = centre + spread * special.ndtri(inner)
    for atom, start, share in zip(atoms, starts, shares, strict=True):
        values[(start <= levels) & (levels < start + share)] = atom
    return values
