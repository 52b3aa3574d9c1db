import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def mixed():
    """Every kind of column, with gaps, each telling something of `size`, which has none."""
    rng = np.random.default_rng(0)
    size = rng.normal(size=300)

    def noisy():
        return size + rng.normal(scale=0.4, size=300)

    frame = pd.DataFrame(
        {
            "float": noisy(),
            "float32": noisy().astype("float32"),
            "nullable": pd.array(np.round(50 * noisy()), dtype="Int64"),
            "arrow": pd.array(noisy(), dtype="double[pyarrow]"),
            "count": pd.array(np.digitize(noisy(), [-1, 0, 1]), dtype="Int8"),
            "text": pd.array(np.where(noisy() > 0, "big", "small"), dtype="string"),
            "object": pd.Series(np.where(noisy() > 0, "yes", "no"), dtype=object),
            "category": pd.cut(noisy(), [-9, -1, 1, 9], labels=["s", "m", "l"]),
            "flag": pd.array(noisy() > 0, dtype="boolean"),
        }
    )
    frame = frame.mask(rng.random(frame.shape) < 0.15).assign(size=size)
    return frame.set_axis(rng.integers(100, size=300))  # unordered, with repeats
