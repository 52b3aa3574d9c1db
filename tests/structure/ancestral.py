"""A PAG by its definition: the marks that all equivalent maximal ancestral graphs (MAGs) share.

A MAG is held as its set of arrowheads, (a, b) for one at b, and has no undirected edge.
"""

import itertools

import networkx as nx


def true_marks(dag, observed):
    """Changes of one mark at a time reach every equivalent MAG (Zhang and Spirtes, 2005)."""
    pairs = list(itertools.combinations(observed, 2))
    apart = [pair for pair in pairs if _holds(dag, [_statement(dag, pair, observed)])]
    ends = [end for pair in pairs if pair not in apart for end in (pair, pair[::-1])]
    statements = [_statement(dag, pair, observed) for pair in apart]

    def is_equivalent(heads):
        """Each graph's pairwise independences, which imply all its others, hold in the other."""
        other = _with_hidden_causes(heads, ends, observed)
        return (
            other is not None
            and _holds(other, statements)
            and _holds(dag, (_statement(other, pair, observed) for pair in apart))
        )

    first = frozenset((a, b) for a, b in ends if not nx.has_path(dag, b, a))
    mags, tried = [first], {first}
    for heads in mags:
        new = {heads ^ {end} for end in ends} - tried
        tried |= new
        mags += filter(is_equivalent, new)
    words = {0: "tail", len(mags): "arrow"}
    return {end: words.get(sum(end in heads for heads in mags), "circle") for end in ends}


def _statement(dag, pair, observed):
    above = set().union(*(nx.ancestors(dag, node) for node in pair))
    return *pair, above.intersection(observed) - set(pair)


def _holds(dag, statements):
    return all(nx.is_d_separator(dag, *statement) for statement in statements)


def _with_hidden_causes(heads, ends, observed):
    """The DAG that has a hidden parent for each a <-> b, or None if the graph is not ancestral."""
    dag = nx.empty_graph(observed, nx.DiGraph)
    dag.add_edges_from((a, b) for a, b in ends if (b, a) not in heads)
    if not nx.is_directed_acyclic_graph(dag) or any(nx.has_path(dag, b, a) for a, b in heads):
        return None
    dag.add_edges_from((frozenset((a, b)), b) for a, b in heads if (b, a) in heads)
    return dag
