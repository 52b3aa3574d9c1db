"""What each fast path of exact inference gains over the general way to the same answer."""

from timing import SHARED, best_time, report  # isort: skip

from dataclasses import replace

import numpy as np

import symmotbf as sm
from symmotbf.inference.evidence import read_evidence
from symmotbf.inference.exact.gaussian.dense import DenseGaussianRoute
from symmotbf.inference.exact.gaussian.route import GaussianRoute
from symmotbf.inference.exact.query import Query
from symmotbf.inference.exact.tables.route import TableRoute
from symmotbf.inference.planning.schedule import propagate

WORTH_KEEPING = 1.5


def all_marginals(bn):
    """The query for every variable given a fifth of them, and that evidence."""
    row = bn.sample(1, rng=0).iloc[0]
    findings = read_evidence(bn, row[::5].to_dict())
    groups = [(name,) for name in bn if name not in findings.points]
    return Query(bn, bn.order, findings.pattern, groups, bn.max_entries, propagate), findings


def random_gaussians(size):
    rng, cpds = np.random.default_rng(0), []
    for at in range(size):
        parents = [cpds[p].child for p in rng.choice(at, min(at, 2), replace=False)] if at else []
        weights = rng.normal(0, 0.5, len(parents))
        cpds.append(sm.GaussianCPD(sm.Continuous(f"x{at}"), 0, 1, weights, parents))
    return sm.BayesianNetwork(cpds)


def single_against_rows(name):
    query, findings = all_marginals(sm.load(SHARED / f"networks/{name}.bif.gz"))
    single, rows = TableRoute(query), TableRoute(replace(query, n_rows=1))
    general = best_time(lambda: [rows.posteriors_by_row(findings.as_rows()) for _ in range(50)])
    return general / best_time(lambda: [single.posteriors(findings) for _ in range(50)])


def dense_against_rotations(size):
    query, findings = all_marginals(random_gaussians(size))
    general = best_time(lambda: GaussianRoute(query).posteriors(findings))
    return general / best_time(lambda: DenseGaussianRoute(query).posteriors(findings))


if __name__ == "__main__":
    for name in ("asia", "alarm", "hepar2"):
        task = f"{name}: one set of evidence, against a frame of one row"
        report(task, single_against_rows(name), ">=", WORTH_KEEPING)
    for size in (10, 100, 300):
        task = f"{size} Gaussians: a dense matrix, against rotations"
        report(task, dense_against_rotations(size), ">=", WORTH_KEEPING)
