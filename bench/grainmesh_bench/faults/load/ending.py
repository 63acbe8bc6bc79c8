"""Reads how the cluster ended, once it is healed and the clients have stopped."""

from grainmesh import Client, Grain, operations
from grainmesh.remote import wire
from grainmesh_bench.faults.history import Change, Held, Replica
from grainmesh_bench.faults.load import grains
from grainmesh_bench.faults.rig.cluster import CELLS, RiggedCluster
from grainmesh_router.admin import verifying

_PAGE_TIMEOUT_S = 30.0


def read_journal(cluster: RiggedCluster, namespace: str) -> list[Change]:
    """By pages, since the SDK's iterator never ends."""
    channel = cluster.cells.link(cluster.address).channel
    journal: list[Change] = []
    while True:
        call = operations.watch(journal[-1].cursor if journal else None, namespace=namespace)
        method, request, read = wire.encode(call)
        page = read(channel.invoke(method, request.SerializeToString(), _PAGE_TIMEOUT_S))
        if not page.items:
            return journal
        journal += map(grains.change_of, page.items)


def read_held(db: Client, namespace: str) -> dict[str, Held]:
    held = {}
    for transfer in db.export_transfers(namespace=namespace):
        if transfer.draft and transfer.hash:
            grain = Grain(transfer.hash, namespace, transfer.draft.blob, 0)
            held[grain.hash] = Held(
                grains.content_of(grain.fields),
                grain.fields["namespace"],
                grains.is_intact(grain),
                transfer.superseded_by,
                grains.digest(transfer.draft.vector),
            )
    return held


def verify_replicas(cluster: RiggedCluster) -> list[Replica]:
    return [
        Replica(cell, finding.replica, finding.index, finding.digest, finding.problems)
        for cell in CELLS
        for finding in verifying.verify_cell(cluster.cells, cell)
    ]
