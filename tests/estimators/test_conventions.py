"""scikit-learn's own checks, and loading on first use."""

import subprocess
import sys
from pathlib import Path

from sklearn.utils.estimator_checks import parametrize_with_checks

import symmotbf as sm


@parametrize_with_checks([sm.MoTBFClassifier(), sm.MoTBFRegressor(), sm.MoTBFImputer()])
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_the_extras_load_on_use_and_a_missing_one_is_named():
    program = """
import sys
import symmotbf as sm
from symmotbf import *
assert "MoTBFImputer" in dir(sm) and not hasattr(sm, "MoTBFClusterer")
assert not {"sklearn", "matplotlib"} & set(sys.modules)
sys.modules["sklearn"] = None
assert "MoTBFImputer" not in dir(sm)
sm.MoTBFImputer
"""
    root = Path(sm.__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)
    assert run.stderr.strip().endswith('pip install ".[sklearn]"')
