"""Has every replica check itself at one log index, compares them, and restores those at fault."""

import os
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from grainmesh_api.channel import Channel
from grainmesh_api.errors import UNCONNECTED, Error, Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_node.cell.peers import SERVING
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state import commands

_VERIFY_TIMEOUT_S = 24 * 3600.0
_ASK_TIMEOUT_S = 30.0
_RESTORE_STALL_S = 60.0


class Finding(msgspec.Struct):
    """What one replica, or a store without replicas, found."""

    cell: int | None
    replica: str
    index: int
    digest: str
    grains: int
    problems: list[str]
    busy_namespaces: int
    reachable: bool = True
    repaired: bool = False

    @property
    def label(self) -> str:
        return "this store" if self.cell is None else f"cell {self.cell} {self.replica}"


def finding_of(report: pb.VerifyResponse, cell: int | None = None, replica: str = "") -> Finding:
    problems = list(report.problems)
    if unlisted := report.problem_count - len(problems):
        problems.append(f"and {unlisted:,} more")
    return Finding(
        cell, replica, report.index, report.digest, report.grains, problems, report.busy_namespaces
    )


def ask_to_verify(channel: Channel, mark: bytes = b"") -> pb.VerifyResponse:
    report: pb.VerifyResponse = channel.ask(
        "Verify", pb.VerifyRequest(mark=mark), _VERIFY_TIMEOUT_S
    )
    return report


def verify_cell(cells: Cells, cell: int) -> list[Finding]:
    mark = os.urandom(16)
    cells.client(cell).propose(commands.Mark(mark))

    def ask(replica: tuple[str, str]) -> Finding:
        name, address = replica
        try:
            return finding_of(ask_to_verify(cells.link(address).channel, mark), cell, name)
        except Error as error:
            reachable = error.reason not in UNCONNECTED
            return Finding(cell, name, 0, "", 0, [f"not checked: {error}"], 0, reachable)

    with ThreadPoolExecutor() as pool:
        findings = list(pool.map(ask, sorted(cells.catalog.cells[cell].replicas.items())))
    sound = Counter((f.index, f.digest) for f in findings if not f.problems).most_common(2)
    if len(sound) == 2:
        (usual, votes), (_, dissent) = sound
        for finding in findings:
            if not finding.problems and (
                (finding.index, finding.digest) != usual or votes == dissent
            ):
                finding.problems.append("its digest differs from that of other replicas")
    return findings


def repair_cell(
    cells: Cells, cell: int, findings: list[Finding], progress: Callable[[str], object]
) -> list[Finding]:
    """Restores the faulty replicas one at a time from a sound one, and checks the cell again."""
    addresses = cells.catalog.cells[cell].replicas
    sound = [finding.replica for finding in findings if not finding.problems]
    faulty = [finding.replica for finding in findings if finding.problems and finding.reachable]
    if not (sound and faulty):
        return findings
    for name in faulty:
        progress(f"restoring {name} of cell {cell} from {sound[0]}")
        _restore(cells.link(addresses[name]).channel, addresses[sound[0]])
    after = verify_cell(cells, cell)
    for finding in after:
        finding.repaired = finding.replica in faulty and not finding.problems
    return after


def _restore(channel: Channel, source: str) -> None:
    before = channel.get_status(_ASK_TIMEOUT_S).restores
    channel.ask("Restore", pb.RestoreRequest(source=source), _ASK_TIMEOUT_S)
    fine_at = time.monotonic()
    while (now := channel.get_status(_ASK_TIMEOUT_S)).restores == before or now.state != SERVING:
        if not now.problem:
            fine_at = time.monotonic()
        elif time.monotonic() - fine_at > _RESTORE_STALL_S:
            raise Unavailable(f"{now.name} cannot be restored: {now.problem}")
        time.sleep(0.1)
