"""A cluster's status, and what `verify` found, as tables for people."""

from collections.abc import Sequence

from rich.filesize import decimal
from rich.table import Column

from grainmesh.cli.tables import new_table, print_table
from grainmesh.cli.text import counted, say
from grainmesh_router.admin.status import ClusterStatus
from grainmesh_router.admin.verifying import Finding


def _right(*names: str) -> list[Column]:
    return [Column(name, justify="right") for name in names]


def _number(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def _size(size_bytes: int | None) -> str:
    return "-" if size_bytes is None else decimal(size_bytes)


def show_status(status: ClusterStatus) -> None:
    cells = new_table(
        *_right("cell"), Column("leader"), *_right("term", "slots", "grains"), Column()
    )
    replicas = new_table(
        *_right("cell"),
        *map(Column, ("replica", "address", "state")),
        *_right("lag", "disk", "log"),
    )
    for cell in status.cells:
        figures = map(_number, (cell.term, cell.slots, cell.grains))
        cells.add_row(str(cell.cell), cell.leader or "none", *figures, "draining" * cell.draining)
        for replica in cell.replicas:
            sizes = _number(replica.lag), _size(replica.disk_bytes), _size(replica.log_bytes)
            replicas.add_row(str(cell.cell), replica.name, replica.address, replica.state, *sizes)
    print_table(cells)
    say("")
    print_table(replicas)
    for cell in status.cells:
        for replica in (r for r in cell.replicas if r.problem):
            say(f"{replica.name} of cell {cell.cell}: {replica.problem}")
    for move in status.moves:
        progress = f", {move.arrived_keys:,} keys so far" if move.arrived_keys else ""
        slots = counted(move.slots, "slot")
        say(f"moving {slots} from cell {move.source} to cell {move.target}{progress}")


def show_findings(findings: Sequence[Finding]) -> None:
    table = new_table(
        Column("store"), *_right("entry", "grains"), Column("digest"), Column("result")
    )
    for found in findings:
        result = "faulty" if found.problems else "repaired" if found.repaired else "sound"
        figures = _number(found.index), _number(found.grains)
        table.add_row(
            found.label, *figures, found.digest[:16], result if found.digest else "unchecked"
        )
    print_table(table)
    for found in findings:
        for problem in found.problems:
            say(f"{found.label}: {problem}")
        if found.busy_namespaces:
            busy = counted(found.busy_namespaces, "namespace")
            say(f"{found.label}: the search indexes of {busy} changed too fast to be compared")
