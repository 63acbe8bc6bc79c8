"""What a backup is read from: routers or a single server, or a data folder that is not open."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from grainmesh_api.channel import Channel
from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.v1.backup_pb2 import ReadBackupRequest
from grainmesh_api.v1.backup_pb2 import ReadBackupResponse as Piece
from grainmesh_node.backup import reading
from grainmesh_node.state import cell_keys
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import DataFolder

Source = Callable[[ReadBackupRequest], Generator[Piece, None, None]]


def of_servers(channels: Sequence[Channel]) -> Source:
    """Stays with one until it fails."""
    turn = 0

    def read(request: ReadBackupRequest) -> Generator[Piece, None, None]:
        nonlocal turn
        mine = turn
        try:
            yield from channels[mine].stream("ReadBackup", request)
        except Error:
            turn = (mine + 1) % len(channels)
            raise

    return read


@contextmanager
def of_folder(path: Path) -> Iterator[Source]:
    with closing(DataFolder(path)) as folder, closing(Database(folder.rocksdb)) as database:
        if cell_keys.cell(database.get):
            cause = f"{path} is one replica's folder; back up its cluster through a router"
            raise InvalidArgument(cause, reason="ERR_FOLDER")

        def read(request: ReadBackupRequest) -> Generator[Piece, None, None]:
            with database.read() as snapshot:
                yield from reading.pieces(snapshot, request)

        yield read
