"""`BayesianNetwork`: the model with every question that can be asked of it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from symmotbf.algebra.frames import to_frame
from symmotbf.algebra.latex import takes_symbols
from symmotbf.algebra.substitution import parameter_values
from symmotbf.algebra.variables import Name
from symmotbf.approximation.translation import translated
from symmotbf.display import pictures
from symmotbf.display.reports import document, notebook
from symmotbf.display.reports.summary import summary
from symmotbf.inference.approximate.forward import draw_posterior
from symmotbf.inference.batch import prediction
from symmotbf.inference.decisions.diagram import InfluenceDiagram
from symmotbf.inference.exact import configurations
from symmotbf.inference.exact.engines import ShenoyShafer, VariableElimination
from symmotbf.inference.interventions import intervened
from symmotbf.inference.planning.plan import Plan
from symmotbf.io import files, pgmpy_models
from symmotbf.learning.parameters import complete
from symmotbf.learning.parameters.m_step import DirichletPrior
from symmotbf.learning.parameters.refit import Refit
from symmotbf.learning.parameters.space import ParameterSpace
from symmotbf.learning.parameters.updating import updated
from symmotbf.learning.strengths import arc_strengths
from symmotbf.model.cpd import CPD
from symmotbf.model.model import Model


class BayesianNetwork(Model):
    """A directed acyclic graph with one CPD for each variable.

    Evidence maps names to values, sets of states, `Between`, `Likelihood` or SymPy symbols; `None`
    and NaN mean unobserved. In a frame each row is evidence: gaps and absent columns are integrated
    out, other columns are ignored, and an impossible row gives NaN. A state that the network does
    not know is an error, or a gap with `unseen="ignore"`. `n_jobs` is joblib's.

    Parameters
    ----------
    cpds
        The CPDs, in any order.
    max_entries
        The largest clique that an exact query may use; past it, a `TooLargeError` is raised.
    """

    def _with(self, cpds: Iterable[CPD]) -> BayesianNetwork:
        return BayesianNetwork(cpds, self.max_entries)

    @cached_property
    def _model(self) -> Model:
        """What the engines hold. With no cycle of references, plans are freed with the network."""
        model = object.__new__(Model)
        vars(model).update(vars(self))
        return model

    @cached_property
    def _elimination(self) -> VariableElimination:
        return VariableElimination(self._model)

    @cached_property
    def _propagation(self) -> ShenoyShafer:
        return ShenoyShafer(self._model)

    def query(self, targets: Any, evidence: Any = None) -> Any:
        """The exact posterior of one variable, or the joint posterior of a list of them."""
        return self._elimination.query(targets, evidence)

    def marginals(self, evidence: Any = None) -> dict[Name, Any]:
        """The posterior of each variable that is not observed at a point, in one propagation."""
        return self._propagation.marginals(evidence)

    def log_evidence(self, evidence: Any = None) -> float:
        """The log probability, or density, of the evidence; `-inf` if it is impossible."""
        return self._elimination.log_evidence(evidence)

    def probability(self, event: Any, evidence: Any = None) -> Any:
        """The probability of an event: a SymPy condition, or a mapping written like evidence."""
        return self._elimination.probability(event, evidence)

    def plan(self, targets: Any = None, evidence: Any = None) -> Plan:
        """The order, cliques and cost of `query`; of `marginals`, with no targets."""
        return self._elimination.plan(targets, evidence)

    def mpe(self, evidence: Any = None) -> configurations.Explanation:
        """The values of all variables, observed ones included, of highest joint density.

        The dict has their `probability` given the evidence, and their `log_joint` with it.
        """
        return configurations.most_probable_explanation(self._elimination, evidence)

    def map(self, names: Any, evidence: Any = None) -> configurations.Explanation:
        """The most probable values of discrete variables, or of one continuous variable."""
        return configurations.marginal_map(self._elimination, names, evidence)

    def do(self, interventions: Mapping[Name, Any]) -> BayesianNetwork:
        """The network with variables cut from their parents and given values or distributions."""
        return self._with(intervened(self, interventions))

    def sample(self, size: int, evidence: Any = None, rng: Any = None) -> pd.DataFrame:
        """Independent draws from the exact posterior, however unlikely the evidence."""
        columns = draw_posterior(self, self._elimination.findings(evidence), size, rng)
        return to_frame(self.variables.values(), columns)

    def logpdf(
        self, frame: pd.DataFrame, unseen: str = "error", n_jobs: int | None = None
    ) -> pd.Series:
        """Each row's log density."""
        return prediction.logpdf(self, frame, unseen, n_jobs)

    def log_likelihood(self, frame: pd.DataFrame, unseen: str = "error") -> float:
        """The sum of `logpdf`."""
        return float(self.logpdf(frame, unseen).sum())

    def bic(self, frame: pd.DataFrame, unseen: str = "error") -> float:
        """`log_likelihood - n_parameters / 2 * log(rows)`; higher is better."""
        penalty = self.n_parameters / 2 * math.log(max(len(frame), 1))
        return self.log_likelihood(frame, unseen) - penalty

    def arc_strengths(self, frame: pd.DataFrame) -> pd.Series:
        """The nats a row that each (parent, child) arc is worth; about zero if it is needless.

        The child is learned from the frame with and without that parent. The difference in
        log-likelihood, less that in parameters, estimates their conditional mutual information.
        """
        return arc_strengths(self, frame)

    def predict(
        self, frame: pd.DataFrame, target: Name, unseen: str = "error", n_jobs: int | None = None
    ) -> Any:
        """Each row's most probable state, or posterior mean. The target's column is ignored.

        The result is a Series; for a vector, a frame with a column for each component.
        """
        if vector := self.vectors.find(target):
            return prediction.predict_vector(self, frame, vector.names, unseen, n_jobs)
        return prediction.predict(self, frame, self.name(target), unseen, n_jobs)

    def predict_proba(
        self, frame: pd.DataFrame, target: Name, unseen: str = "error", n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Each row's posterior of a discrete target, a column for each state."""
        return prediction.predict_proba(self, frame, self.name(target), unseen, n_jobs)

    def predict_interval(
        self,
        frame: pd.DataFrame,
        target: Name,
        level: float = 0.95,
        unseen: str = "error",
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Each row's central posterior interval of a continuous target: "low" and "high".

        For a vector, the columns are pairs of a component and one of those.
        """
        if vector := self.vectors.find(target):
            rest, options = frame.drop(columns=[*vector.names], errors="ignore"), (unseen, n_jobs)
            parts = {n: self.predict_interval(rest, n, level, *options) for n in vector.names}
            return pd.concat(parts, axis=1)
        return prediction.predict_interval(self, frame, self.name(target), level, unseen, n_jobs)

    def impute(
        self, frame: pd.DataFrame, rng: Any = None, unseen: str = "error", n_jobs: int | None = None
    ) -> pd.DataFrame:
        """The frame with its gaps filled by `predict`; with `rng`, by joint posterior draws."""
        return prediction.impute(self, frame, rng, unseen, n_jobs)

    def randomize(
        self, rng: Any = None, frame: pd.DataFrame | None = None, tied: Any = (), fixed: Any = ()
    ) -> BayesianNetwork:
        """The network with random parameters, on the scale of `frame` if given: a start for EM."""
        return self._with(complete.randomized(self, rng, frame, tied, fixed))

    def update(
        self,
        frame: pd.DataFrame,
        tied: Any = (),
        fixed: Any = (),
        *,
        prior_rows: float | None = None,
        pseudocount: float | None = None,
        equivalent_sample_size: float | None = None,
        unseen: str = "add",
        weights: Any = None,
    ) -> BayesianNetwork:
        """The network after further rows. Every CPD that can learn moves; tables do so exactly.

        Parameters
        ----------
        prior_rows
            How many rows the network as it stands is worth; by default, those it was learned from.
        equivalent_sample_size
            For a table without counts, a uniform (BDeu) prior of so many rows. Past ten times the
            frame's rows, and for other CPDs that do not know their own, it acts as `prior_rows`.
        pseudocount
            What is added to each entry of a table that carries no counts.
        tied, fixed, unseen, weights
            See `fit_parameters`.
        """
        prior = DirichletPrior(pseudocount, equivalent_sample_size)
        refit = Refit(ParameterSpace(self, tied, fixed), frame, weights, unseen)
        return self._with(updated(refit, prior_rows, prior))

    def to_motbf(self, tolerance: float = 1e-3) -> BayesianNetwork:
        """The network with Gaussian and softmax CPDs translated, within a total variation each."""
        return self._with(translated(self, tolerance))

    def exact(self) -> BayesianNetwork:
        """The same model in rationals (0.1 becomes 1/10), each CPD normalised exactly."""
        return self._with(cpd.exact() for cpd in self.cpds)

    def subs(self, values: Mapping[Any, Any]) -> BayesianNetwork:
        """The network with parameters, matched by name, filled in."""
        matched = parameter_values(values, self.parameters)
        return self._with(cpd.subs(matched) for cpd in self.cpds)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.json` file, which loses nothing, or a `.bif` one; gzipped if `.gz` follows."""
        files.save(self, path)

    def to_pgmpy(self) -> Any:
        """pgmpy's `DiscreteBayesianNetwork` or, if all is Gaussian, its linear Gaussian one."""
        return pgmpy_models.to_pgmpy(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw the DAG in layers, and return the Matplotlib axes."""
        return pictures.plot_graph(self, ax)

    def plot_marginals(self, evidence: Any = None, names: Any = None, **style: Any) -> Any:
        """Draw all variables, or those named, before and after evidence; return the figure."""
        from symmotbf.display.plots.panels import plot_marginals

        return plot_marginals(self, evidence, names, **style)

    @takes_symbols
    def latex(self, digits: int = 4, complete: bool = False) -> str:
        """The factorisation and each CPD, as a fragment of a document that loads amsmath.

        Unless `complete`, a learned CPD is written as its regression, and a tree with over 200
        cases by its first boxes.
        """
        return document.latex(self, digits, complete)

    def summary(self) -> pd.DataFrame:
        """A row for each variable: its domain, its parents, and its CPD's size and resolution."""
        return summary(self.cpds)

    def _repr_html_(self) -> str:
        return notebook.network_html(self)

    def __repr__(self) -> str:
        arcs = sum(len(cpd.parents) for cpd in self.cpds)
        nodes = list(self.nodes.values())
        lines = [f"  {cpd.title}" for cpd in nodes[:30]] + ["  ..."] * (len(nodes) > 30)
        return "\n".join([f"BayesianNetwork of {len(self)} variables and {arcs} arcs", *lines])


def load(path: str | os.PathLike[str]) -> BayesianNetwork | InfluenceDiagram:
    """The network in a file, or its influence diagram if it has decisions or utilities.

    The name ends in `.json`, `.bif`, `.xdsl`, `.net`, `.xmlbif`, `.bifxml`, `.xml` or `.uai`,
    which `.gz` may follow. No code in the file is run.
    """
    return files.load(path, BayesianNetwork)


def from_pgmpy(network: Any) -> BayesianNetwork:
    """The network in pgmpy's `DiscreteBayesianNetwork` or `LinearGaussianBayesianNetwork`."""
    return BayesianNetwork(pgmpy_models.from_pgmpy(network))
