"""Draw the manual's pictures again, into docs/pictures.

Usage: python scripts/manual_pictures.py

A picture that is named after a script in examples/ comes from that script. Any other is the last
figure that its page's code has made by the time the picture is shown.
"""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
PICTURES = ROOT / "docs" / "pictures"
CODE_OR_PICTURE = re.compile(r"^```python\n(.*?)^```|\]\(pictures/(\S+)\.png\)", re.M | re.DOTALL)


def draw(page):
    parts, names = CODE_OR_PICTURE.findall(page.read_text(encoding="utf-8")), {}
    while parts and not parts[-1][1]:  # code after the last picture need not run
        parts.pop()
    for code, picture in parts:
        if code:
            exec(code, names)
            continue
        path, example = PICTURES / f"{picture}.png", ROOT / "examples" / f"{picture}.py"
        if example.exists():
            runpy.run_path(str(example))["main"](PICTURES)
        else:
            plt.savefig(path, dpi=100)
        plt.close("all")
        # A palette makes the file a third as large.
        Image.open(path).convert("RGB").quantize(256).save(path, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for page in sorted(ROOT.glob("docs/*.md")):
        draw(page)
