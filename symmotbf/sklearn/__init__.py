"""scikit-learn estimators, each of which holds one learned network."""

from symmotbf.checks import import_extra

import_extra("sklearn", "sklearn")

from symmotbf.sklearn.imputer import MoTBFImputer  # noqa: E402
from symmotbf.sklearn.predictors import MoTBFClassifier, MoTBFRegressor  # noqa: E402

__all__ = ["MoTBFClassifier", "MoTBFImputer", "MoTBFRegressor"]
