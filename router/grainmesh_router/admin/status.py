"""The state of every replica, as each tells it."""

from concurrent.futures import ThreadPoolExecutor

import msgspec

from grainmesh_api.errors import Error
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.cell.peers import SERVING, UP
from grainmesh_node.rpc.cells import Cells

DOWN = "down"
PATIENCE_S = 30.0


class Calls(msgspec.Struct):
    """The fields of CallCounts. Two readings give rates."""

    reads: int
    writes: int
    errors: int
    uptime_ms: int

    @classmethod
    def of(cls, counts: pb.CallCounts | None) -> Calls | None:
        return msgspec.convert(counts, cls, from_attributes=True) if counts else None


class ReplicaStatus(msgspec.Struct):
    name: str
    address: str
    state: str
    problem: str
    voter: bool
    applied_index: int | None
    lag: int | None  # entries behind the furthest replica
    disk_bytes: int | None
    log_bytes: int | None
    calls: Calls | None = None


class CellStatus(msgspec.Struct):
    cell: int
    leader: str | None
    term: int
    slots: int
    grains: int | None
    feature: int
    draining: bool
    replicas: list[ReplicaStatus]

    @property
    def healthy(self) -> bool:
        return all(replica.state == SERVING and replica.voter for replica in self.replicas)


class MoveStatus(msgspec.Struct):
    epoch: int
    source: int
    target: int
    slots: int
    arrived_keys: int


class ClusterStatus(msgspec.Struct):
    cluster: str
    catalog_version: int
    cells: list[CellStatus]
    moves: list[MoveStatus]


def ask_replicas(
    cells: Cells, sizes: bool, patience_s: float = PATIENCE_S
) -> dict[int, dict[str, pb.GetStatusResponse]]:
    """Every replica's answer, by cell and name. One that gives none is DOWN."""

    def ask(address: str) -> pb.GetStatusResponse:
        try:
            return cells.link(address).channel.get_status(patience_s, sizes)
        except Error:
            return pb.GetStatusResponse(state=DOWN)

    with ThreadPoolExecutor(16) as pool:
        asked = {
            number: {name: pool.submit(ask, at) for name, at in sorted(cell.replicas.items())}
            for number, cell in sorted(cells.catalog.cells.items())
        }
    return {n: {name: f.result() for name, f in futures.items()} for n, futures in asked.items()}


def furthest(answers: dict[str, pb.GetStatusResponse]) -> pb.GetStatusResponse:
    return max(answers.values(), key=lambda a: (a.state == SERVING, a.applied_index))


def cluster_status(
    cells: Cells, sizes: bool = True, patience_s: float = PATIENCE_S
) -> ClusterStatus:
    cells.refresh()
    catalog = cells.catalog
    answers = ask_replicas(cells, sizes, patience_s)
    moves = [MoveStatus(m.epoch, m.source, m.target, len(m.slots), 0) for m in catalog.moves]
    if moves and moves[0].target in answers:
        moves[0].arrived_keys = furthest(answers[moves[0].target]).arrived_keys
    summaries = [
        _cell_status(catalog, number, of_cell, sizes) for number, of_cell in answers.items()
    ]
    return ClusterStatus(catalog.cluster, catalog.version, summaries, moves)


def _cell_status(
    catalog: pb.Catalog, number: int, answers: dict[str, pb.GetStatusResponse], sizes: bool
) -> CellStatus:
    best = furthest(answers)
    head = max(answer.applied_index for answer in answers.values())
    replicas = []
    for name, answer in answers.items():
        is_open = bool(answer.feature)
        replicas.append(
            ReplicaStatus(
                name=name,
                address=catalog.cells[number].replicas[name],
                state=answer.state,
                problem=answer.problem,
                voter=name in best.voters,
                applied_index=answer.applied_index if answer.log_epoch else None,
                lag=head - answer.applied_index if answer.log_epoch else None,
                disk_bytes=answer.disk_bytes if is_open and sizes else None,
                log_bytes=answer.log_bytes if is_open else None,
                calls=Calls.of(answer.calls if answer.HasField("calls") else None),
            )
        )
    grains = sum(n for slot, n in best.slot_grains.items() if catalog.owners[slot] == number)
    return CellStatus(
        cell=number,
        leader=best.leader if best.leader and best.state in UP else None,
        term=best.term,
        slots=sum(owner == number for owner in catalog.owners),
        grains=grains if best.feature and sizes else None,
        feature=best.feature,
        draining=catalog.cells[number].draining,
        replicas=replicas,
    )
