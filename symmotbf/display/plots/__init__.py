"""Pictures. This package needs Matplotlib, so the rest of the library imports it on use."""

from symmotbf.checks import import_extra

import_extra("matplotlib", "plot")
