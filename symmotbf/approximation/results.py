"""Distributions that stand for another, within an error."""

from typing import Any

from symmotbf.algebra.form import Form
from symmotbf.model.distributions import Approximate, ContinuousDistribution


class ApproximateDistribution(Approximate, ContinuousDistribution):
    """What `approximate` returns."""

    def _like(self, form: Form) -> Any:
        return self.of(form, **self._facts)


class Sourceless(ApproximateDistribution):
    """A posterior that stands as its own source. Its tails may lack a mass of about `error`."""
