"""The verify command."""

from contextlib import closing
from typing import TYPE_CHECKING

import click

from grainmesh.cli.cluster_access import cells_of, is_cluster_folder
from grainmesh.cli.options import cluster_tls_option, json_option
from grainmesh.cli.store import Store, require_store, with_store
from grainmesh.cli.text import notice, print_json
from grainmesh_api.errors import Error, InvalidArgument

if TYPE_CHECKING:
    from grainmesh_router.admin.verifying import Finding


@click.command()
@with_store
@cluster_tls_option
@click.option("--repair", is_flag=True, help="Restore each faulty replica from a sound one.")
@json_option
def verify(store: Store, repair: bool, as_json: bool) -> None:
    """Check blobs, indexes and journals, and compare replicas.

    Exits with 1 if anything is wrong.
    """
    from grainmesh.cli import cluster_tables

    findings = _of_cluster(store, repair)
    alone = findings is None
    if findings is None and repair:
        raise click.UsageError("--repair copies from a peer, and this store has no replicas")
    findings = findings or [_of_one_store(store)]
    print_json(findings) if as_json else cluster_tables.show_findings(findings)
    if any(finding.problems for finding in findings):
        advice = "`grainmesh reindex` rebuilds the search indexes" if alone else "see --repair"
        raise Error("faults remain" if repair else f"faults were found; {advice}")


def _of_cluster(store: Store, repair: bool) -> list[Finding] | None:
    from grainmesh_router.admin import verifying

    if store.data and not is_cluster_folder(store.data):
        return None
    findings: list[Finding] = []
    with cells_of(store) as cells:
        try:
            cells.refresh()
        except InvalidArgument as error:
            if error.reason == "ERR_NO_CLUSTER":
                return None
            raise
        for cell in sorted(cells.catalog.cells):
            notice(f"checking cell {cell}")
            found = verifying.verify_cell(cells, cell)
            findings += verifying.repair_cell(cells, cell, found, notice) if repair else found
    return findings


def _of_one_store(store: Store) -> Finding:
    from grainmesh_api.addresses import parse_list
    from grainmesh_node.node import Node
    from grainmesh_router.admin import verifying

    if store.data is None:
        with closing(store.channel(parse_list(store.server, "server")[0])) as channel:
            return verifying.finding_of(verifying.ask_to_verify(channel))
    require_store(store.data)
    with closing(Node(store.data, embedder="none", qdrant_url=store.qdrant_url)) as node:
        return verifying.finding_of(node.verify())
