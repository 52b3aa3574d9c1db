"""One density from a sample: univariate or joint, in any basis, with or without a prior."""

# Importing a fitter makes its name known to `basis=`.
from symmotbf.densities import curve_fitter, spline_fitter  # noqa: F401
