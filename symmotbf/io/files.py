"""Networks to and from files, in the format that the file's name calls for."""

from __future__ import annotations

import gzip
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from symmotbf.io.bif_reading import read_bif
from symmotbf.io.guards import located

Network = TypeVar("Network")


def load(path: str | os.PathLike[str], build: Callable[..., Network]) -> Network:
    """What `build` makes of the CPDs in a file."""
    path = Path(path)
    with (
        located(str(path)),
        (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file,
    ):
        return build(read_bif(file.read()))
