"""A CPD made of one ready distribution for each state of its parents."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import sympy

from symmotbf.algebra.form import Form, check_size, common_basis
from symmotbf.algebra.numbers import elementwise
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.variables import Continuous, Discrete, Variable
from symmotbf.approximation.approximate import approximate
from symmotbf.approximation.source_cpd import SourceCPD
from symmotbf.errors import SymMoTBFError
from symmotbf.model.cpd import CPD, family
from symmotbf.model.cpds.arguments import Prepared, by_parent_states, check_shape
from symmotbf.model.cpds.translated import TranslatableCPD
from symmotbf.model.distributions import Distribution, distribution_of
from symmotbf.model.validation import validated, without_noise


class DistributionCPD(TranslatableCPD):
    """A child with a given distribution for each combination of its discrete parents' states.

    Parameters
    ----------
    distributions
        Ours, frozen SciPy ones or SymPy densities: nested lists with a level for each parent, or a
        dict keyed by tuples of their states.
    tolerance
        The total variation within which `approximate` translates those that are not MoTBFs.

    Examples
    --------
    >>> from scipy import stats
    >>> load, life = Discrete("load", ["low", "high"]), Continuous("life", 0)
    >>> DistributionCPD(life, [stats.weibull_min(2, scale=9), stats.expon(scale=4)], [load])
    DistributionCPD(life | load)
    """

    _entries: np.ndarray | None = None  # with their sources, until the parameters have values

    def __init__(
        self,
        child: Variable,
        distributions: object,
        parents: Iterable[Discrete] = (),
        tolerance: float = 1e-6,
    ) -> None:
        if isinstance(distributions, Prepared):
            super().__init__(distributions.value)
            self.tolerance = tolerance
            return
        variables = family(child, parents)
        given: Any = variables[:-1]
        what = f"the distributions of {child.name!r}"
        if continuous := [parent.name for parent in given if isinstance(parent, Continuous)]:
            raise SymMoTBFError(
                f"{what} can depend on discrete parents only, and {continuous[0]!r} is continuous; "
                "use GaussianCPD or ExpressionCPD"
            )
        sources = np.array(by_parent_states(distributions, given, what), dtype=object)
        check_shape(sources, given, (), what)
        entries = [_entry(source, child, tolerance) for source in sources.flat]
        forms = common_basis([without_noise(e.form) if e._origin else e.form for e in entries])
        shape = *sources.shape, forms[0].coefficients.size
        check_size(variables, shape, forms[0].exact)
        coefficients = np.stack([form.coefficients for form in forms]).reshape(shape)
        super().__init__(
            validated(Form(variables, forms[0].bases, coefficients, forms[0].arithmetic))
        )
        origins = [entry._origin for entry in entries]
        if any(origins) and isinstance(child, Continuous):
            if self.parameters:
                self._entries = np.array(entries, object).reshape(sources.shape)
            elif error := max(e._origin.error(e) for e in entries if e._origin):
                self.source = SourceCPD(child, map(_original, entries), given)
                tolerance = max(tolerance, error)
        self.tolerance = tolerance

    def subs(self, values: Mapping[sympy.Symbol, sympy.Expr]) -> CPD:
        if self._entries is None:
            return super().subs(values)

        def filled(entry: Distribution) -> Distribution:
            return entry.subs({s: x for s, x in values.items() if s in entry.parameters})

        return self.replaced(distributions=elementwise(filled, self._entries).tolist())

    def with_form(self, form: Form) -> Self:
        *parents, child = form.variables
        return self.replaced(child=child, distributions=Prepared(form), parents=parents)

    @property
    def distributions(self) -> Any:
        """The MoTBF distributions, in nested lists with a level for each parent."""

        def nested(coefficients: np.ndarray) -> object:
            if coefficients.ndim > 1:
                return list(map(nested, coefficients))
            form = Form([self.child], self.form.bases, coefficients, self.arithmetic)
            return distribution_of(form)

        return nested(self.form.coefficients)


def awaits_values(cpd: CPD) -> bool:
    """Whether a CPD will have a source once its parameters are filled in."""
    return isinstance(cpd, DistributionCPD) and cpd._entries is not None


def _original(entry: Distribution) -> object:
    origin = entry._origin
    return origin.source(entry).originals[0] if origin and origin.error(entry) else entry


def _entry(source: object, child: Variable, tolerance: float) -> Distribution:
    """One distribution as an MoTBF of the child."""
    if isinstance(source, Potential) and len(source.variables) == 1:
        renamed = source.rename({source.form.names[0]: child.name})
        if renamed.variables[0] == child:
            return renamed if isinstance(renamed, Distribution) else distribution_of(renamed.form)
    if isinstance(child, Continuous):
        return approximate(source, child, tolerance)
    if hasattr(source, "pmf") and child.is_numeric:
        return distribution_of(Form([child], {}, source.pmf(np.array(child.states, float))))
    raise SymMoTBFError(f"{source!r} is not a distribution over the states of {child}")
