"""Frames read from files as people type and save them."""

import io

import pandas as pd
import pytest

import symmotbf as sm


@pytest.mark.parametrize("other", ["Adeli\u00e9", "Adelié.", "Ａdelié", "adelié "])
def test_states_that_are_spelt_nearly_alike_are_named(other):
    with pytest.warns(UserWarning, match="spelt nearly alike"):
        sm.fit(pd.DataFrame({"species": ["Adelie\u0301", other] * 10}))


def test_numbers_with_a_unit_do_not_become_states():
    with pytest.raises(
        sm.SymMoTBFError, match=r"'bill' holds numbers with a unit, such as '30\.0 mm'"
    ):
        sm.fit(pd.DataFrame({"bill": [f"{30 + i / 2} mm" for i in range(40)] * 4}))


def test_a_wrong_separator_is_named():
    with pytest.raises(sm.SymMoTBFError, match="sep="):
        sm.fit(pd.read_csv(io.StringIO("a;b;c\n" + "x;1;2\ny;2;3\n" * 10)))
