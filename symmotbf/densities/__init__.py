"""One density from a sample or a formula."""

# Importing a fitter makes its name known to `basis=`.
from symmotbf.densities import curve_fitter, spline_fitter  # noqa: F401
