"""scikit-learn estimators, each of which holds one learned network."""

from symmotbf.extras import import_extra

import_extra("sklearn", "sklearn")

from symmotbf.estimators.imputer import MoTBFImputer  # noqa: E402
from symmotbf.estimators.predictors import MoTBFClassifier, MoTBFRegressor  # noqa: E402

__all__ = ["MoTBFClassifier", "MoTBFImputer", "MoTBFRegressor"]
