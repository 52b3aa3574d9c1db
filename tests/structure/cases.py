"""Random DAGs and data from them."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd


def random_dag(size, density, seed):
    """A DAG whose nodes are listed in no topological order."""
    rng = np.random.default_rng(seed)
    names = [f"v{at}" for at in range(size)]
    dag = nx.empty_graph(names, nx.DiGraph)
    pairs = itertools.combinations(rng.permutation(names).tolist(), 2)
    dag.add_edges_from(pair for pair in pairs if rng.random() < density)
    return dag


def discrete_rows(dag, size, seed):
    """Two or three states a column, from random tables."""
    rng, columns = np.random.default_rng(seed), {}
    for name in nx.topological_sort(dag):
        combination = np.zeros(size, dtype=int)
        for parent in dag.pred[name]:
            combination = 3 * combination + columns[parent]
        table = rng.dirichlet([0.7] * rng.integers(2, 4), 3 ** dag.in_degree(name))
        columns[name] = (rng.random((size, 1)) > table.cumsum(axis=1)[combination]).sum(axis=1)
    return pd.DataFrame(columns)[list(dag)]


def gaussian_rows(dag, size, seed):
    rng, columns = np.random.default_rng(seed), {}
    for name in nx.topological_sort(dag):
        effects = (rng.uniform(0.5, 1) * columns[parent] for parent in dag.pred[name])
        columns[name] = rng.normal(size=size) + sum(effects)
    return pd.DataFrame(columns)[list(dag)]


def oracle(dag, selected=()):
    return lambda x, y, given: nx.is_d_separator(dag, x, y, given | set(selected))


def pattern(dag):
    """The skeleton and the unshielded colliders, which equivalent DAGs share."""
    colliders = {(frozenset((a, c)), b) for a, b, c in nx.dag.v_structures(dag)}
    return set(map(frozenset, dag.edges)), colliders
