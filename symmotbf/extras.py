"""Optional dependencies, imported on use."""

from __future__ import annotations

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an ImportError that says how to install it.

    Parameters
    ----------
    module, extra
        The module's name, and the extra of symmotbf that provides it.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}, which comes with symmotbf's {extra!r} extra; "
            f'in a clone of symmotbf, run: pip install ".[{extra}]"',
            name=module,
        ) from error
