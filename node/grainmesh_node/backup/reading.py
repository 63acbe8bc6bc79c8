"""Reads whole slots from one snapshot.

Unlike a checkpoint's files, its keys have nothing that was erased and awaits a purge, and reading
them takes no disk.
"""

from collections.abc import Iterator

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_api.slots import SLOTS
from grainmesh_api.turns import in_turns
from grainmesh_api.v1 import backup_pb2 as pb
from grainmesh_api.v1.backup_pb2 import ReadBackupResponse as Piece
from grainmesh_node.backup import pages, tombstones
from grainmesh_node.backup.pages import Row
from grainmesh_node.state import cell_keys
from grainmesh_node.state.cell import SUPPORTED_FEATURE, Cell
from grainmesh_node.storage import folder, keys, touched
from grainmesh_node.storage.database import Snapshot
from grainmesh_node.storage.namespace import (
    NamespaceReader,
    checked_address,
    decode_record,
    namespaces,
)


def check_slots(request: pb.ReadBackupRequest) -> None:
    if not all(0 <= slot < SLOTS for slot in request.slots):
        raise InvalidArgument(f"must each be from 0 to {SLOTS - 1}", field="slots")


def pieces(snapshot: Snapshot, request: pb.ReadBackupRequest) -> Iterator[Piece]:
    check_slots(request)
    cell = cell_keys.cell(snapshot.get)
    if cell and request.slots and not cell.owned[request.slots[0]]:
        raise cell.not_owned(request.slots[0])
    yield Piece(origin=_origin(snapshot, cell))
    finished: list[int] = []
    for slot in sorted(set(request.slots)):
        if cell is None or cell.owned[slot]:
            finished.append(slot)
            for piece in _of_slot(snapshot, cell, slot, request.tombstones_only):
                if piece.finished_slots:
                    piece.finished_slots[:], finished = finished, []
                yield piece
    if finished:
        yield Piece(finished_slots=finished)


def _origin(snapshot: Snapshot, cell: Cell | None) -> pb.BackupOrigin:
    return pb.BackupOrigin(
        data_format=folder.FORMAT,
        feature=cell.feature if cell else SUPPORTED_FEATURE,
        cell=cell.number if cell else 0,
        index=touched.number_at(snapshot, keys.APPLIED),
        clock_ms=touched.number_at(snapshot, keys.CLOCK),
        read_ms=snapshot.now_ms(),
        model=snapshot.get(keys.MODEL) or b"",
        catalog=cell_keys.catalog(snapshot.get),
    )


def _of_slot(
    snapshot: Snapshot, cell: Cell | None, slot: int, tombstones_only: bool
) -> Iterator[Piece]:
    """Nothing, if the slot is empty."""
    last, size_bytes, stem = Piece(finished_slots=[slot]), 0, slot.to_bytes(2)
    page: list[bytes] = []
    for reader in namespaces(snapshot, stem):
        if not reader.prefix.startswith(stem):
            break
        state = reader.load_state()
        # Left out are a half-adopted namespace, and one that has only ever refused writes.
        if reader.name == SYSTEM_NAMESPACE or not state.seq or (cell and cell.refusal(reader.name)):
            continue
        last.namespaces += 1
        last.grains += state.forgotten if tombstones_only else state.total
        for row in tombstones.rows(reader, state) if tombstones_only else _rows(reader):
            if row is None:
                yield Piece(still_reading=True)
                continue
            page += row
            if (size_bytes := size_bytes + len(row[0]) + len(row[1])) >= pages.PAGE_BYTES:
                yield Piece(page=pages.pack(page))
                page, size_bytes = [], 0
    if last.namespaces:
        last.page = pages.pack(page)
        yield last


def _rows(reader: NamespaceReader) -> Iterator[Row]:
    prefix = reader.prefix
    for suffix, value in in_turns(reader.snapshot.items(prefix)):
        kind = suffix[:1]
        if kind == keys.RECORD:
            checked_address(decode_record(value))  # a damaged blob must not spread
        if kind != keys.FAILURE:  # the words of a refusal may quote what is erased later
            yield prefix + suffix, value
