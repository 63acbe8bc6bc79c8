"""Runs the groups of rows that a plan asks for, one after another."""

import tempfile

from grainmesh_bench.peers import cluster, embedded, embedder, unary
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.report import Report, Sheet

_GROUPS = {
    "embedded": embedded.run,
    "cluster": cluster.run,
    "unary": unary.run,
    "embedder": embedder.run,
}


def run(plan: Plan) -> Report:
    sheet = Sheet(plan)
    # Every side's data, a scratch cluster's too, must lie on the same disk.
    usual, tempfile.tempdir = tempfile.tempdir, str(plan.scratch or tempfile.gettempdir())
    try:
        for group, measure in _GROUPS.items():
            if plan.wants(group):
                measure(plan, sheet)
    finally:
        tempfile.tempdir = usual
    return sheet.report()
