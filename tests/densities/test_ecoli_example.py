import runpy
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/ecoli.py"


def test_the_walk_through_runs_on_a_file_in_ucis_layout(tmp_path, capsys):
    rng = np.random.default_rng(0)
    scores = 0.5 * rng.beta(2, 2, (120, 1)) + 0.5 * rng.beta(2, 2, (120, 5))
    flags = rng.random((120, 2)) < (0.2, 0.05)
    lines = [
        f"P{row}_ECOLI  {a:.2f}  {b:.2f}  {1 if lip else 0.48:.2f}  {1 if chg else 0.5:.2f}  "
        f"{c:.2f}  {d:.2f}  {e:.2f}  cp\n"
        for row, ((a, b, c, d, e), (lip, chg)) in enumerate(zip(scores, flags, strict=True))
    ]
    (tmp_path / "ecoli.data").write_text("".join(lines))
    runpy.run_path(str(EXAMPLE))["main"]([str(tmp_path / "ecoli.data"), str(tmp_path / "figures")])
    printed = capsys.readouterr().out
    assert "Kolmogorov-Smirnov" in printed
    assert "-inf" not in printed
    assert len(list((tmp_path / "figures").glob("ecoli_*.png"))) == 8
