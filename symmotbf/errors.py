"""The errors that symmotbf raises."""


class SymMoTBFError(ValueError):
    """Base class of every error that symmotbf raises for bad input."""


class ImpossibleEvidenceError(SymMoTBFError):
    """The evidence has probability, or density, zero under the model."""


class TooLargeError(SymMoTBFError):
    """A table, a closed form or an input would pass a stated limit."""
