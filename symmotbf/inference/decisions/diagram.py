"""Influence diagrams, with or without memory, solved on the exact engines.

With a policy for each decision, a diagram is a Bayesian network. Policies are improved one at a
time, as in Lauritzen and Nilsson, "Representing and solving decision problems with limited
information" (2001).
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from symmotbf.algebra import numbers
from symmotbf.algebra.form import Form
from symmotbf.algebra.numbers import Ints
from symmotbf.algebra.potential import Potential
from symmotbf.algebra.variables import (
    Discrete,
    Name,
    Variable,
    as_tuple,
    distinct,
    name_of,
    unknown_name,
)
from symmotbf.approximation.translation import translated
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.decisions.messages import messages_for
from symmotbf.inference.decisions.search import (
    Strategy,
    backward_induction,
    best_policies,
    utilities_below,
)
from symmotbf.inference.decisions.utilities import expected_sum
from symmotbf.inference.evidence import Findings, read_evidence
from symmotbf.model.cpd import CPD, family
from symmotbf.model.cpds.arguments import Prepared, by_parent_states, check_shape
from symmotbf.model.cpds.deterministic import DeterministicCPD
from symmotbf.model.cpds.written import TabularCPD
from symmotbf.model.distributions import state_index
from symmotbf.model.model import Model, scalar_cpds

# Exhaustive search is limited in the strategies it tries, and in the table that each one costs.
MAX_SEARCHED_STRATEGIES = 1 << 14
_MAX_SEARCHED_ENTRIES = 1 << 18


@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """A strategy and its expected utility.

    Attributes
    ----------
    policies
        For each decision, a Series of actions indexed by the states of what it sees.
    is_optimal
        Whether the strategy is proved best. If not, no change to a single policy improves it.
    cpds
        The chance nodes and the policies: `BayesianNetwork(cpds)` follows the strategy.
    """

    expected_utility: Any
    policies: dict[Name, pd.Series]
    is_optimal: bool
    cpds: tuple[CPD, ...]

    def __repr__(self) -> str:
        verdict = "optimal" if self.is_optimal else "a local optimum, not proved best"
        policies = (policy.to_frame().to_string(max_rows=32) for policy in self.policies.values())
        utility = self.expected_utility
        shown = f"{utility:.10g}" if isinstance(utility, float) else utility
        return "\n\n".join([f"Expected utility {shown} ({verdict})", *policies])


class InfluenceDiagram:
    """Chance nodes, decisions, and utilities whose expected sum is to be maximised.

    Parameters
    ----------
    cpds
        Those of the chance nodes, which may be continuous and may have decisions as parents.
    decisions
        For each discrete decision variable, the discrete variables that it sees. It remembers
        nothing else.
    utilities
        Potentials of any of the variables. A table may be written `(variables, values)`, with an
        axis for each variable or as a dict keyed by their states.
    """

    def __init__(
        self,
        cpds: Iterable[CPD],
        decisions: Mapping[Discrete, Iterable[Any]],
        utilities: Iterable[Any],
    ) -> None:
        if not isinstance(decisions, Mapping):
            raise SymMoTBFError("decisions must map each decision variable to what it sees")
        self.cpds = tuple(scalar_cpds(as_tuple(cpds)))
        chance = [cpd.child for cpd in self.cpds if isinstance(cpd, CPD)]
        known = {v.name: v for v in distinct([*chance, *decisions], "chance nodes and decisions")}
        self.decisions = {d: _seen(d, seen, known) for d, seen in decisions.items()}
        # A decision with no policy yet acts at random, so that every situation can arise.
        self._undecided: dict[Name, Any] = {
            d.name: _uniform(d, s) for d, s in self.decisions.items()
        }
        self._model = Model([*self.cpds, *self._undecided.values()])
        self.utilities = tuple(_utility(utility, known) for utility in as_tuple(utilities))

    def __repr__(self) -> str:
        decisions = (cpd.title.removeprefix("TabularCPD") for cpd in self._undecided.values())
        return (
            f"InfluenceDiagram of {len(self.cpds)} chance nodes, {len(self.utilities)} utilities "
            f"and the decisions {', '.join(decisions)}"
        )

    @property
    def graph(self) -> nx.DiGraph:
        """The DAG; the k-th utility is the node `("utility", k)`."""
        graph = self._model.graph
        for position, utility in enumerate(self.utilities):
            graph.add_node(node := ("utility", position), utilities=frozenset([position]))
            graph.add_edges_from((name, node) for name in utility.form.names)
        return graph

    def to_motbf(self, tolerance: float = 1e-3) -> InfluenceDiagram:
        """The diagram with Gaussian and softmax CPDs translated, within a total variation each."""
        cpds = translated(self._model, tolerance)[: len(self.cpds)]
        return InfluenceDiagram(cpds, self.decisions, self.utilities)

    def expected_utility(self, policies: Mapping[Any, Any], evidence: Any = None) -> Any:
        """The expected utility of a strategy.

        A policy is one action, a Series or dict keyed by the states that the decision sees, or a
        function of those states.
        """
        given = {name_of(key): policy for key, policy in policies.items()}
        if unknown := [name for name in given if name not in self._undecided]:
            raise unknown_name(unknown[0], self._undecided, "decision")
        if missing := [name for name in self._undecided if name not in given]:
            raise SymMoTBFError(f"the decision {missing[0]!r} has no policy")
        strategy = {name: _actions(self._undecided[name], given[name]) for name in self._undecided}
        return self._utility_of(strategy, read_evidence(self._model, evidence))

    def solve(self, evidence: Any = None) -> Solution:
        """The best strategy that can be found, by single policy updating.

        A decision whose best policy does not depend on those still open is settled first; where
        that settles all, the diagram is soluble. The rest are searched exhaustively if they have
        few enough strategies, and otherwise improved in turn until none changes.

        Evidence on a decision fixes it. Evidence on a chance node is known to every decision, and
        must not be a consequence of one that is still open.
        """
        findings = read_evidence(self._model, evidence)
        strategy = {
            name: np.full(cpd.form.coefficients.shape[:-1], findings.points[name])
            for name, cpd in self._undecided.items()
            if name in findings.points
        }
        remaining = [n for n in self._model.order if n in self._undecided and n not in strategy]
        graph = self._graph_given(findings, remaining)
        observed = {*findings.points, *(("evidence", name) for name in findings.weights)}
        forms = [utility.form for utility in self.utilities]
        messages = messages_for(self._model, findings, remaining, forms)

        def improve(names: Sequence[Name], utilities: frozenset[int]) -> None:
            """Give these decisions their best policies together, the others being as they are."""
            families = [self._undecided[name].form.names for name in names]
            if messages and len(names) == 1:
                table = messages.table(names[0], utilities)
            else:
                others = Model(
                    self._following({n: a for n, a in strategy.items() if n not in names})
                )
                kept = list(dict.fromkeys(itertools.chain(*families)))
                table = expected_sum(others, findings, [forms[k] for k in sorted(utilities)], kept)
            strategy.update(best_policies(table, families, strategy.get(names[-1]))[1])
            if messages:
                for name in names:
                    messages.follow(name, strategy[name])

        for name, utilities in backward_induction(graph, remaining, observed):
            improve([name], utilities)
        remaining = [name for name in remaining if name not in strategy]
        below = utilities_below(graph) if remaining else {}
        is_optimal = self._is_searchable(remaining)
        if remaining and is_optimal:
            utilities = frozenset().union(*(below[name] for name in remaining))
            improve(sorted(remaining, key=self._n_policies), utilities)
        is_stable = is_optimal
        while not is_stable:
            earlier = dict(strategy)
            for name in reversed(remaining):
                improve([name], below[name])
            is_stable = all(np.array_equal(strategy[n], earlier.get(n, -1)) for n in remaining)
        policies = {name: _series(cpd, strategy[name]) for name, cpd in self._undecided.items()}
        utility = messages.expectation() if messages else self._utility_of(strategy, findings)
        return Solution(utility, policies, is_optimal, self._following(strategy))

    def _graph_given(self, findings: Findings, remaining: Sequence[Name]) -> nx.DiGraph:
        """The graph with a node for each piece of evidence that is not a point."""
        graph = self.graph
        for name in self._undecided.keys() - remaining:
            graph.remove_edges_from(list(graph.in_edges(name)))
        for name in itertools.chain(*nx.bfs_layers(graph, remaining)):
            if name in findings.points or name in findings.weights:
                cause = next(n for n in remaining if nx.has_path(graph, n, name))
                raise SymMoTBFError(
                    f"the evidence on {name!r} depends on the decision {cause!r}, which is "
                    "still open; give that decision one action in the evidence"
                )
        graph.add_edges_from((name, ("evidence", name)) for name in findings.weights)
        return graph

    def _n_policies(self, name: Name) -> float:
        *seen, actions = self._undecided[name].form.coefficients.shape
        # The cap keeps the power small, and is far past any count that is searched.
        return actions ** min(math.prod(seen), 64)

    def _is_searchable(self, names: Sequence[Name]) -> bool:
        strategies = math.prod(sorted(map(self._n_policies, names))[:-1])
        variables: Any = {v for name in names for v in self._undecided[name].variables}
        entries = math.prod(len(variable.states) for variable in variables)
        return strategies <= MAX_SEARCHED_STRATEGIES and entries <= _MAX_SEARCHED_ENTRIES

    def _following(self, strategy: Strategy) -> tuple[CPD, ...]:
        policies = (
            DeterministicCPD(c.child, Prepared(strategy[n]), c.parents) if n in strategy else c
            for n, c in self._undecided.items()
        )
        return (*self.cpds, *policies)

    def _utility_of(self, strategy: Strategy, findings: Findings) -> Any:
        model = Model(self._following(strategy))
        total = expected_sum(model, findings, [u.form for u in self.utilities], [])
        return total.arithmetic.shown(total.coefficients[()])


def _seen(decision: Variable, seen: object, known: Mapping[Name, Variable]) -> tuple[Any, ...]:
    parents = []
    for key in as_tuple(seen):
        if name_of(key) not in known:
            raise unknown_name(name_of(key), known)
        parents.append(known[name_of(key)])
    for variable in (decision, *parents):
        if not isinstance(variable, Discrete):
            raise SymMoTBFError(
                f"a decision and what it sees must be discrete, and {variable.name!r} is not; "
                "a ThresholdCPD can turn a measurement into states"
            )
    return tuple(parents)


def _utility(utility: object, known: Mapping[Name, Variable]) -> Potential:
    if isinstance(utility, tuple) and len(utility) == 2:
        variables = distinct(utility[0], "the variables of a utility")
        what = f"the utility of {[variable.name for variable in variables]}"
        table, arithmetic = numbers.read_array(by_parent_states(utility[1], variables, what), what)
        if not all(isinstance(variable, Discrete) for variable in variables):
            raise SymMoTBFError(f"{what} has a continuous variable, so it must be a Potential")
        check_shape(table, variables, (), what)
        utility = Potential.of(Form(variables, {}, table, arithmetic))
    if not isinstance(utility, Potential):
        raise SymMoTBFError(f"a utility is a Potential or (variables, values), not {utility!r}")
    for variable in utility.variables:
        if variable.name not in known:
            raise unknown_name(variable.name, known)
        if variable != known[variable.name]:
            raise SymMoTBFError(f"a utility has {variable}, which is {known[variable.name]}")
    if unknown := [p.name for p in utility.parameters if p.name in map(str, known)]:
        raise SymMoTBFError(f"a utility uses {unknown[0]!r} without listing it as a variable")
    return utility


def _uniform(decision: Discrete, seen: Sequence[Discrete]) -> TabularCPD:
    shape = [len(variable.states) for variable in (*seen, decision)]
    table = np.full(shape, numbers.convert(1, True) / shape[-1])
    form = Form(family(decision, seen), {}, table, numbers.Arithmetic.EXACT)
    return TabularCPD(decision, Prepared(form), seen)


def _actions(cpd: Any, policy: object) -> Ints:
    """A user's policy as the code of an action for each state of what the decision sees."""
    if isinstance(policy, pd.Series):
        policy = policy.to_dict() if cpd.parents else policy.item()
    rule = policy if callable(policy) or isinstance(policy, Mapping) else lambda *_: policy
    return DeterministicCPD(cpd.child, rule, cpd.parents).form.coefficients.argmax(axis=-1)


def _series(cpd: Any, actions: Ints) -> pd.Series:
    index = state_index(cpd.parents) if cpd.parents else [""]
    return pd.Series([cpd.child.states[code] for code in actions.flat], index, name=cpd.child.name)
