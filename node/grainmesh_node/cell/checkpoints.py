"""Copies a replica's RocksDB to a peer that is new, wiped, damaged or too far behind."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from hashlib import sha256
from itertools import groupby
from pathlib import Path

from grainmesh_api.errors import Error, Unavailable
from grainmesh_api.limits import MIB
from grainmesh_api.v1.cluster_pb2 import ReadCheckpointResponse as Piece
from grainmesh_node.node import Node
from grainmesh_node.storage import keys, room
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import FORMAT, DataFolder, sync_folder
from grainmesh_node.storage.namespace import checked_address, namespaces

_PIECE_BYTES = MIB
_SCRATCH = "grainmesh-checkpoint-"


def _heading(name: str, data: bytes) -> bytes:
    return f"{name}:{len(data)}:".encode()


def send(node: Node) -> Iterator[Piece]:
    """The checkpoint has every entry that was committed before this call."""
    node.log.barrier()
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=node.folder.path) as scratch:
        checkpoint = Path(scratch, "rocksdb")
        with node.in_use():
            node.database.checkpoint(checkpoint)
        digest = sha256()
        for path in sorted(checkpoint.iterdir()):
            with path.open("rb") as file:
                for _ in range(0, path.stat().st_size or 1, _PIECE_BYTES):
                    data = file.read(_PIECE_BYTES)
                    digest.update(_heading(path.name, data) + data)
                    yield Piece(file=path.name, data=data, data_format=FORMAT)
        yield Piece(checksum=digest.digest())


def receive(folder: DataFolder, pieces: Iterable[Piece], go_on: Callable[[], bool]) -> None:
    """Replaces the folder's RocksDB, once the new one is on disk and matches its checksum."""
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder.path) as scratch:
        incoming = Path(scratch, "incoming")
        incoming.mkdir()
        digest, checksum = sha256(), b""
        for name, of_file in groupby(pieces, lambda piece: piece.file):
            if not name:
                checksum = next(of_file).checksum
                continue
            with (incoming / Path(name).name).open("wb") as file:
                for piece in of_file:
                    if not go_on():
                        raise Unavailable("the restore was interrupted")
                    _check_fit(folder, piece)
                    digest.update(_heading(name, piece.data) + piece.data)
                    file.write(piece.data)
                file.flush()
                os.fsync(file.fileno())
        if checksum != digest.digest():
            raise Unavailable("the checkpoint does not match its checksum")
        with closing(Database(incoming)) as database:
            _check_blobs(database)
            database.write({keys.PURGED: None})  # that was said of the peer's folder
            database.sync()
        sync_folder(incoming)
        # A crash between these two leaves no RocksDB, and the replica starts as a wiped one.
        if folder.rocksdb.exists():
            folder.rocksdb.rename(Path(scratch, "replaced"))
        incoming.rename(folder.rocksdb)
        sync_folder(folder.path)


def _check_fit(folder: DataFolder, piece: Piece) -> None:
    if piece.data_format > FORMAT:
        cause = f"the peer has data format {piece.data_format}, and this release reads {FORMAT}"
        raise Unavailable(f"{cause}; upgrade this node", reason="ERR_VERSION")
    room.check_spare(folder.path, "the checkpoint cannot be stored")


def _check_blobs(database: Database) -> None:
    """A peer's damage must not spread to the replicas that copy it."""
    with database.read() as snapshot:
        try:
            for reader in namespaces(snapshot):
                for _, record in reader.records():
                    checked_address(record)
        except Error as error:
            raise Unavailable(f"the peer's checkpoint is damaged: {error}") from None


def copies_in(folder: DataFolder) -> set[Path]:
    return set(folder.path.glob(f"{_SCRATCH}*"))


def remove_leftovers(folder: DataFolder) -> None:
    """Removes what a crash in the middle of a copy left behind."""
    for scratch in copies_in(folder):
        shutil.rmtree(scratch)
