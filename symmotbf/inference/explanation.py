"""The most probable values, as users ask for them."""

from __future__ import annotations

from typing import Any

from symmotbf.algebra.variables import Continuous, Discrete, Name, as_tuple
from symmotbf.errors import SymMoTBFError
from symmotbf.inference.engine import Engine
from symmotbf.inference.evidence import read_evidence
from symmotbf.inference.exact.traceback import most_probable
from symmotbf.model.model import Model


def _labelled(model: Model, values: dict[Name, Any]) -> dict[Name, Any]:
    pairs = ((model.variables[name], value) for name, value in values.items())
    return {v.name: v.states[value] if isinstance(v, Discrete) else value for v, value in pairs}


def most_probable_explanation(model: Model, evidence: Any) -> dict[Name, Any]:
    return _labelled(model, most_probable(model, read_evidence(model, evidence), None))


def marginal_map(engine: Engine, targets: Any, evidence: Any) -> dict[Name, Any]:
    model = engine.network
    names = [model.name(target) for target in as_tuple(targets)]
    if not any(isinstance(model.variables[name], Continuous) for name in names):
        return _labelled(model, most_probable(model, read_evidence(model, evidence), names))
    if len(names) > 1:
        raise SymMoTBFError(
            f"map() takes discrete variables, or a single continuous one, not {names}; "
            "mpe() maximises over all variables"
        )
    return {names[0]: engine.query(names[0], evidence).mode()}
