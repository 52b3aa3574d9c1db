"""Networks and evidence built from the reference files."""

import json

import sympy

import symmotbf as sm


def load(shared, name):
    return json.loads((shared / "reference" / f"{name}.json").read_text())


def _number(text, floats):
    value = sympy.sympify(text)
    return float(value) if floats else value


def hybrid_network(spec, floats=False):
    """The network in rationals; or with one float, which makes every result float."""
    variables = {
        v["name"]: sm.Discrete(v["name"], v["states"])
        if "states" in v
        else sm.Continuous(v["name"], _number(v["low"], floats), _number(v["high"], floats))
        for v in spec["variables"]
    }
    cpds = []
    for cpd in spec["cpds"]:
        family = [variables[name] for name in (*cpd["parents"], cpd["child"])]
        potential = sm.Potential(sympy.sympify(cpd["expr"]), family) * (1.0 if floats else 1)
        cpds.append(sm.ExpressionCPD(family[-1], potential, family[:-1]))
    return sm.BayesianNetwork(cpds)


def hybrid_evidence(spec):
    readers = {
        "value": sympy.Rational,
        "between": lambda ends: sm.Between(*map(sympy.sympify, ends)),
        "states": set,
        "likelihood": lambda text: sm.Likelihood(sympy.sympify(text)),
    }
    return {name: readers[kind](value) for name, one in spec.items() for kind, value in one.items()}


def discrete_variables(spec):
    return {n["name"]: sm.Discrete(n["name"], n["states"]) for n in spec["nodes"] if "states" in n}


def table(node, variables):
    rows = {
        tuple(row["given"][parent] for parent in node["parents"]): row["probs"]
        for row in node["cpd"]["rows"]
    }
    return sm.TabularCPD(variables[node["name"]], rows, [variables[p] for p in node["parents"]])


def evidence_of(query):
    soft = query.get("soft_evidence", {})
    return query["evidence"] | {name: sm.Likelihood(weights) for name, weights in soft.items()}
