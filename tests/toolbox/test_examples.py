import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("sprinkler", "= 0.1945"),
        ("incinerator", "mean 4.1077"),
        ("qmr", "converged=True"),
        ("crop", "= 0.46"),
        ("oil_wildcatter", "adds 2.5"),
        ("reliability", "= 0.1169"),
    ],
)
def test_example(name, figure, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert figure in capsys.readouterr().out
