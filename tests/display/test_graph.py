import itertools

import networkx as nx
import numpy as np
import pytest
from matplotlib import patches, pyplot, transforms

import symmotbf as sm
from symmotbf.display.plots.layout import LayeredGraph


def parts(ax, kind):
    return [patch for patch in ax.patches if type(patch) is kind]


def random_dag(size, seed):
    rng = np.random.default_rng(seed)
    names = [f"{'long_name_' * rng.integers(3)}{i}" for i in range(size)]
    dag = nx.empty_graph(names, nx.DiGraph)
    for i in range(1, size):
        dag.add_edges_from((names[j], names[i]) for j in rng.integers(0, i, rng.integers(4)))
    return dag


def drawn_arcs(ax, boxes):
    """The arcs as a reader finds them: from each arrowhead back along the lines to a node."""
    lines = [patch.get_path().vertices for patch in parts(ax, patches.PathPatch)]
    starts = {tuple(line[-1].round(5)): line[0] for line in lines}

    def node_at(point):
        return next(
            (name for name, box in boxes.items() if box.padded(0.01).contains(*point)), None
        )

    for head in parts(ax, patches.Polygon):
        tip, left, right = head.get_xy()[:3]
        point = (left + right) / 2
        while node_at(point) is None:
            point = starts[tuple(point.round(5))]
        yield node_at(point), node_at(tip)


@pytest.mark.parametrize(
    "dag",
    [
        random_dag(1, 0),
        random_dag(8, 1),
        random_dag(30, 2),
        random_dag(100, 3),
        nx.DiGraph(itertools.combinations("abcdef", 2)),
        nx.DiGraph([("class", f"feature{i}") for i in range(40)]),
    ],
)
def test_the_picture_is_the_graph_and_nothing_overlaps(dag):
    ax = sm.plot_graph(dag)
    shapes = parts(ax, patches.FancyBboxPatch)
    names = [label.get_text().replace("\n", "") for label in ax.texts]
    boxes = dict(zip(names, (shape.get_bbox() for shape in shapes), strict=True))
    assert sorted(drawn_arcs(ax, boxes)) == sorted(dag.edges)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes.values(), 2))
    extents = np.array([box.padded(-0.01).extents for box in boxes.values()])
    for line in parts(ax, patches.PathPatch):
        for curve, _ in line.get_path().iter_bezier():
            points = curve(np.linspace(0, 1, 30))[:, None]
            assert not ((extents[:, :2] < points) & (points < extents[:, 2:])).all(axis=2).any()


@pytest.mark.parametrize("inches", [None, 2.5, 14])
def test_labels_stay_inside_their_nodes_on_any_axes(inches):
    ax = sm.plot_graph(random_dag(12, 4), inches and pyplot.subplots(figsize=(inches, inches))[1])
    ax.figure.set_dpi(300)
    ax.figure.draw_without_rendering()
    for label, shape in zip(ax.texts, parts(ax, patches.FancyBboxPatch), strict=True):
        box = shape.get_window_extent()
        assert np.allclose(transforms.Bbox.union([box, label.get_window_extent()]), box)
        assert inches or label.get_fontsize() > 9.5


def test_a_tree_is_untangled():
    tree = nx.balanced_tree(2, 3, nx.DiGraph)
    arcs = np.random.default_rng(0).permutation(list(tree.edges)).tolist()
    assert LayeredGraph(nx.DiGraph(arcs)).crossings() == 0
    assert LayeredGraph(nx.DiGraph(itertools.product("ab", "cd"))).crossings() == 1


def test_the_kinds_of_node_differ(odd):
    shapes = parts(odd.plot(), patches.FancyBboxPatch)[: len(odd)]
    looks = [(shape.get_facecolor(), shape.get_boxstyle().rounding_size) for shape in shapes]
    assert looks[0] == looks[3] == looks[4] != looks[1] == looks[2]


def test_opposite_arcs_are_one_plain_line():
    graph = nx.DiGraph([("a", "b"), ("b", "a"), ("b", "c")])
    ax = sm.plot_graph(graph)
    assert (len(parts(ax, patches.PathPatch)), len(parts(ax, patches.Polygon))) == (2, 1)
    assert len(graph.edges) == 3


@pytest.mark.parametrize(
    ("dag", "message"),
    [
        ([(1, 2), (2, 3), (3, 1)], "cycle"),
        ([], "no nodes"),
        (nx.path_graph(3), "DiGraph"),
        ([1, 2], "pairs"),
        (nx.empty_graph(501, nx.DiGraph), "up to 500"),
    ],
)
def test_what_cannot_be_drawn_is_refused(dag, message):
    with pytest.raises(sm.SymMoTBFError, match=message):
        sm.plot_graph(dag)
