"""Streams a backup from an open node.

A thread of its own holds the snapshot, so a client that stops reading can hold up neither a purge
nor the node's close for long.
"""

import queue
import threading
import time
from collections.abc import Iterator

from grainmesh_api import messages
from grainmesh_api.errors import Overloaded, Unavailable
from grainmesh_api.v1.backup_pb2 import ReadBackupRequest
from grainmesh_node.backup import reading
from grainmesh_node.node import Node

_MAX_STREAMS = 8  # of a process
_PIECES_AHEAD = 2
_PATIENCE_S = 60.0
_POLL_S = 0.05

_streams = threading.Semaphore(_MAX_STREAMS)


def send(node: Node, serialized: bytes) -> Iterator[bytes]:
    """The backup has every write that was acknowledged before this call."""
    request = messages.parse(ReadBackupRequest, serialized)
    node.log.barrier()
    ready: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
    room, left = threading.Semaphore(_PIECES_AHEAD), threading.Event()

    def hand_over(piece: bytes) -> None:
        give_up_at = time.monotonic() + _PATIENCE_S
        while not left.is_set() and time.monotonic() < give_up_at:
            with node.in_use():  # which raises once the node is closing
                if room.acquire(timeout=_POLL_S):
                    return ready.put(piece)
        raise Unavailable("the backup's reader has stopped reading", reason="ERR_DEADLINE")

    def read() -> None:
        try:
            with node.in_use(), node.database.read() as snapshot:
                for piece in reading.pieces(snapshot, request):
                    hand_over(piece.SerializeToString())
            ready.put(None)
        except Exception as error:
            ready.put(error)
        finally:
            _streams.release()

    if not _streams.acquire(blocking=False):
        raise Overloaded(f"the server is already sending {_MAX_STREAMS} backups")
    threading.Thread(target=read, name="grainmesh-backup", daemon=True).start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
            room.release()
    finally:
        left.set()
