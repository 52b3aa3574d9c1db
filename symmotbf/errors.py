"""The errors that symmotbf raises."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any


class SymMoTBFError(ValueError):
    """Base class of every error that symmotbf raises for bad input."""


class ImpossibleEvidenceError(SymMoTBFError):
    """The evidence has probability, or density, zero under the model."""


class TooLargeError(SymMoTBFError):
    """A table, a closed form or an input would pass a stated limit."""


def counted(size: int) -> str:
    """A size for a message, however vast."""
    return f"{size:,}" if size < 10**12 else f"about 10^{round(math.log10(size))}"


def abridged(items: Iterable[Any], most: int = 20, shown: Callable[[Any], str] = repr) -> str:
    """The first few of some things, for a message."""
    first = list(itertools.islice(items, most + 1))
    return ", ".join(map(shown, first[:most])) + ", ..." * (len(first) > most)
