"""A posterior as its prior times its likelihoods: the source to which its tails go back."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import sympy

from symmotbf.algebra.evaluation import Columns, logs_at, real_logs
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Floats
from symmotbf.approximation.sources import X, logs_of, sign_and_log
from symmotbf.model.cpd import CPD


class Product:
    """The density of some CPDs at `points`, and of a `weight`. The rest is the `posterior`'s."""

    def __init__(self, posterior: Any, cpds: Iterable[CPD], points: Columns, weight: Any) -> None:
        self.cdf, self.sf, self.icdf = posterior.cdf, posterior.sf, posterior.icdf
        self.support = posterior.variable.ends(False)
        name = posterior.variable.name
        self.formula, self.shift = sympy.S.One, 0.0
        self.factors: list[tuple[Any, Any, Columns]] = []
        if isinstance(weight, Form):
            self.factors.append((weight.as_float(), name, {}))
        elif weight is not None:
            self.formula = weight.doit().xreplace(dict.fromkeys(weight.doit().free_symbols, X))
        for cpd in (getattr(cpd, "source", None) or cpd for cpd in cpds):
            earlier = getattr(cpd, "originals", [None])[0]
            if isinstance(earlier, Product) and not cpd.parents:  # so that updates do not nest
                self.formula *= earlier.formula
                self.factors += earlier.factors
            else:
                self.factors.append((cpd, name, points))
        # Where the density may jump. Those of an earlier update are among the posterior's.
        cuts = posterior.form.bases[name].cuts
        self.breaks = tuple(float(cut) for cut in cuts if self.support[0] < cut < self.support[1])
        bulk = posterior.icdf(np.linspace(0.1, 0.9, 9), rounded=False)
        self.shift = np.median(posterior.logpdf(bulk) - self.logpdf(bulk))

    @np.errstate(all="ignore")
    def logpdf(self, at: Floats) -> Floats:
        x = np.ravel(at)
        logs = self.shift + logs_of(sign_and_log(self.formula, X))(x)
        for factor, name, points in self.factors:
            columns = {**{n: value.repeat(len(x)) for n, value in points.items()}, name: x}
            is_form = isinstance(factor, Form)
            logs += real_logs(logs_at(factor, columns)) if is_form else factor.log_density(columns)
        return logs.reshape(np.shape(at))

    def pdf(self, at: Floats) -> Floats:
        return np.exp(self.logpdf(at))
