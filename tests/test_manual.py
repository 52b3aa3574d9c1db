"""The code of the manual, the README, the docstrings and the notebook."""

import doctest
import importlib
import os
import pkgutil
import pydoc
import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

import symmotbf as sm

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]
DOCTESTS = [
    test
    for module in pkgutil.walk_packages(sm.__path__, "symmotbf.")
    for test in doctest.DocTestFinder().find(importlib.import_module(module.name))
    if test.examples
]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Files go to a temporary folder, and figures to no screen."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore:Port 8787 is already in use")  # by some other Dask cluster
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        padding = "\n" * text.count("\n", 0, block.start(1))  # for true lines in a traceback
        exec(compile(padding + textwrap.dedent(block[1]), str(page), "exec"), names)


@pytest.mark.parametrize("test", DOCTESTS, ids=lambda test: test.name)
def test_docstring(test):
    test.globs.setdefault("sm", sm)
    assert not doctest.DocTestRunner(verbose=False).run(test).failed


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: symmotbf\.(?:\w+\.)*(\w+)$", text, re.MULTILINE))
    assert {*sm.__all__, *importlib.import_module("symmotbf.sklearn").__all__} - listed == set()


def test_the_members_in_the_reference_exist():
    """mkdocstrings passes over a name that it does not find."""
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    entries = re.findall(r"^::: (\S+)\n +options:\n +members: \[([^]]*)\]", text, re.MULTILINE)
    assert len(entries) == text.count("members:")
    for path, members in entries:
        owner = pydoc.locate(path)
        known = {*dir(owner), *getattr(owner, "__annotations__", ())}
        assert set(re.findall(r"\w+", members)) - known == set(), path


def test_the_navigation_lists_every_page_and_no_other():
    """Zensical's strict build checks links, but not the navigation."""
    listed = re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"), re.M)
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert sorted(listed) == sorted(pages)


def test_the_notebook_runs_and_is_stored_without_outputs(monkeypatch):
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert {"image/png", "text/latex"} <= {k for output in outputs for k in output.get("data", {})}
