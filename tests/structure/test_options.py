"""The options that all searches share: each is documented, and a wrong one is named."""

import re

import pandas as pd
import pytest

import symmotbf as sm
from symmotbf.learning.structure.options import SearchOptions

FRAME = pd.DataFrame({"a": list("xy") * 20, "b": list("uv") * 20})
CALLS = [sm.fit, sm.learn_structure, sm.sample_structures, sm.bootstrap_structure, sm.structural_em]


def test_learn_structure_documents_every_option():
    section = sm.learn_structure.__doc__.partition("Other Parameters")[2]
    headings = " ".join(re.findall(r"^ {,4}(\w[\w, ]*)", section, re.MULTILINE))
    assert set(re.findall(r"\w+", headings)) == set(SearchOptions.__annotations__)


@pytest.mark.parametrize("call", CALLS)
def test_a_misspelt_option_is_named(call):
    with pytest.raises(TypeError, match=rf"{call.__name__}\(.*'max_parent'.*'max_parents'"):
        call(FRAME, max_parent=None)


@pytest.mark.parametrize("call", CALLS)
def test_an_option_of_another_method_is_named(call):
    with pytest.raises(sm.SymMoTBFError, match="'alpha'"):
        call(FRAME, alpha=0.1)


def test_an_option_that_a_call_cannot_honour_is_named():
    with pytest.raises(TypeError, match="max_clique_entries"):
        sm.sample_structures(FRAME, max_clique_entries=100)
    with pytest.raises(TypeError, match="interventions"):
        sm.structural_em(FRAME, interventions={"a": FRAME.a == "x"})
    with pytest.raises(sm.SymMoTBFError, match=r"given structure.*tiers"):
        sm.fit(FRAME, "[a][b|a]", tiers=[["a"], ["b"]])
