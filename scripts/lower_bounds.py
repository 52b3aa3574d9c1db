"""Run the tests on the oldest version of every dependency that setup.cfg allows.

    python scripts/lower_bounds.py VENV [pytest's arguments]

The virtual environment VENV is made if need be. Use the oldest Python that the library supports.
"""

import configparser
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXTRAS = "plot", "pgmpy", "sklearn", "examples", "dev"
# Later releases warn of how the oldest Matplotlib and scikit-learn call them, which fails a test.
CONTEMPORARIES = "pillow<11", "pyparsing<3.3", "pytest<9"


def lower_bounds() -> list[str]:
    """The requirements of the library and of its extras, pinned wherever they have a bound."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    extras = [setup["options.extras_require"][extra] for extra in EXTRAS]
    lines = "\n".join([setup["options"]["install_requires"], *extras]).splitlines()
    return sorted({line.replace(">=", "==") for line in lines if line})


def main(folder: Path, arguments: list[str]) -> int:
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    print("Installing", *lower_bounds(), flush=True)
    install = [python, "-m", "pip", "install", "--quiet", *lower_bounds(), *CONTEMPORARIES]
    subprocess.run(install, check=True)
    # Tests that start another Python must find the library too.
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.call([python, "-m", "pytest", "-q", *arguments], cwd=ROOT, env=environment)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
