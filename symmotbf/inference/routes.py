"""Which exact route answers a question."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from symmotbf.errors import TooLargeError
from symmotbf.inference.evidence import Findings
from symmotbf.inference.gaussian.dense import DenseGaussians, NotDense
from symmotbf.inference.gaussian.route import gaussian_route
from symmotbf.inference.numerical import interpolated_posterior
from symmotbf.inference.potentials import Potentials
from symmotbf.inference.question import Question, Route, Total
from symmotbf.inference.schedule import eliminate, multiply_all
from symmotbf.inference.tables import Tables
from symmotbf.inference.tabulation import NotTabular

METHODS = ("auto", "algebra")


def route_for(question: Question, method: str) -> Route:
    """For MoTBFs, tables where they can answer and otherwise the algebra; or else Gaussians."""
    if not question.is_motbf:
        if method == "auto" or question.scheduler is multiply_all:
            with suppress(NotDense):
                return DenseGaussians(question)
        return gaussian_route(question)
    if method == "algebra":
        return Potentials(question)
    try:
        return Tables(question)
    except NotTabular:
        return _ClosedForms(question)
    except TooLargeError:
        if not question.has_varying_parents:
            raise
        return Potentials(question)  # Gauss nodes can outnumber the terms that they integrate


class _ClosedForms:
    """The algebra; and for floats, where a closed form is out of reach, a numerical posterior."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.algebra = Potentials(question)
        self.schedule = self.algebra.schedule

    def total(self, findings: Findings) -> Total:
        return self.algebra.total(findings)

    def posteriors(self, findings: Findings) -> list[Any]:
        try:
            return self.algebra.posteriors(findings)
        except TooLargeError as error:
            question = replace(self.question, findings=findings, scheduler=eliminate)
            if findings.arithmetic.held_exactly or len(question.groups[0]) > 1:
                raise
            if len(question.groups) == 1:
                return [interpolated_posterior(question, str(error))]
        alone = (replace(question, groups=[group]).pruned() for group in question.groups)
        return [route_for(one, "auto").posteriors(findings)[0] for one in alone]
