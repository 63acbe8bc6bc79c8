"""What a backup is read from: servers, a cluster's cells, or a data folder that is not open."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from grainmesh_api import messages
from grainmesh_api.channel import Channel
from grainmesh_api.errors import Error, InvalidArgument, Unavailable
from grainmesh_api.v1.backup_pb2 import ReadBackupRequest
from grainmesh_api.v1.backup_pb2 import ReadBackupResponse as Piece
from grainmesh_node import offline
from grainmesh_node.backup import reading
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state import cell_keys

Source = Callable[[ReadBackupRequest], Generator[Piece]]


def of_servers(channels: Sequence[Channel]) -> Source:
    """Stays with one until it fails."""
    turn = 0

    def read(request: ReadBackupRequest) -> Generator[Piece]:
        nonlocal turn
        mine = turn
        try:
            yield from channels[mine].stream("ReadBackup", request)
        except Error:
            turn = (mine + 1) % len(channels)
            raise

    return read


def of_cells(cells: Cells) -> Source:
    """What a router does with the call."""

    def read(request: ReadBackupRequest) -> Generator[Piece]:
        reading.check_slots(request)
        if not cells.catalog.version:
            cells.find()
        owner = cells.catalog.owners[request.slots[0]] if request.slots else 0
        try:
            yield from cells.client(owner).stream("ReadBackup", request)
        except Unavailable as error:
            if error.reason != "ERR_WRONG_CELL":
                raise
            cells.refresh()
            cause = f"slot {request.slots[0]} is moving, and the move has not finished"
            raise Unavailable(cause, reason="ERR_CELL_DOWN") from None

    return read


def forward(cells: Cells, serialized: bytes) -> Iterator[bytes]:
    pieces = of_cells(cells)(messages.parse(ReadBackupRequest, serialized))
    return (piece.SerializeToString() for piece in pieces)


@contextmanager
def of_folder(path: Path) -> Iterator[Source]:
    with offline.open_database(path) as database:
        if cell_keys.cell(database.get):
            cause = f"{path} is one replica's folder; back up its cluster through a router"
            raise InvalidArgument(cause, reason="ERR_FOLDER")

        def read(request: ReadBackupRequest) -> Generator[Piece]:
            with database.read() as snapshot:
                yield from reading.pieces(snapshot, request)

        yield read
