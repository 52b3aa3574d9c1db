"""A changed copy of a CPD comes from a constructor, as a loaded one does."""

import pytest

import symmotbf as sm
from symmotbf.model.cpd import CPD
from tests.io.networks import EXAMPLES, a, b, coin, contents


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_copy_with_no_change_holds_the_same(name):
    for cpd in EXAMPLES[name]():
        assert contents(cpd.replaced()) == contents(cpd)


def test_a_changed_copy_is_checked():
    assert coin.replaced(probabilities=[0.5, 0.5]).probabilities.tolist() == [0.5, 0.5]
    with pytest.raises(sm.SymMoTBFError, match="does not normalise"):
        coin.replaced(probabilities=[0.5, 0.6])
    with pytest.raises(sm.SymMoTBFError, match="shape"):
        coin.replaced(counts=[1, 2, 3])


def test_a_copy_of_an_input_keeps_its_state():
    held = sm.InputCPD(sm.Discrete("n", [1, 0]), 1)
    assert held.exact().value == held.value == 0


def test_subclasses_of_a_built_in_cpd_are_copied():
    class Named(sm.TabularCPD):
        pass

    class Bernoulli(sm.TabularCPD):
        def __init__(self, child, chance):
            super().__init__(child, [1 - chance, chance])

    assert type(Named(a, [0.5, 0.5]).exact()) is Named
    assert contents(Bernoulli(a, 0.25).exact()) == contents(coin.exact())


def test_a_new_class_does_not_displace_the_reader_of_tables(reloaded):
    class Other(CPD, kind="table"):
        pass

    network = sm.BayesianNetwork([sm.TabularCPD(b, [0.5, 0.5])])
    assert contents(reloaded(network)) == contents(network)
