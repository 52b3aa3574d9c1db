"""The limits on what a file may ask for, and errors that say where they arose."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from symmotbf.errors import SymMoTBFError

MAX_BYTES = 1 << 28  # of a file, after decompression
MAX_NUMBERS = 1 << 25  # in all the tables of a BIF file, which `default` can fill from one line


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` before the message of any of our errors, keeping its class."""
    try:
        yield
    except SymMoTBFError as error:
        raise type(error)(f"{place}: {error}") from error.__cause__
