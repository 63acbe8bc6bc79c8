"""The Unix socket in a data folder, by which other processes of its user reach the owner."""

import logging
import os
import socket
import stat
import struct
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import msgspec

from grainmesh_api import merging
from grainmesh_api.errors import Error, InvalidArgument, Unavailable

logger = logging.getLogger(__name__)

_FOLDER, _SOCKET = "mcp", "socket"
_SEND_S = 10


class Request(NamedTuple):
    method: str
    body: bytes
    secret: str | None


@contextmanager
def _address(data: Path) -> Iterator[str]:
    """A socket's path may have only about 100 bytes, so it is reached through a short link."""
    home = data / _FOLDER
    found = home.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        cause = f"{home} must be a folder that only this user can use; remove it or run chmod 700"
        raise InvalidArgument(cause, reason="ERR_FOLDER")
    with tempfile.TemporaryDirectory() as short:
        Path(short, _FOLDER).symlink_to(home)
        yield str(Path(short, _FOLDER, _SOCKET))


class Listener:
    """Only for the holder of the folder's lock, which may thus remove what an earlier one left."""

    def __init__(self, data: Path, answer: Callable[[Request], bytes]) -> None:
        self._data, self._answer, self._closed = data, answer, False
        self._path = data / _FOLDER / _SOCKET
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with _address(data) as address:
            self._path.unlink(missing_ok=True)
            self._socket = socket.create_server(address, family=socket.AF_UNIX)
        threading.Thread(target=self._accept, name="grainmesh-socket", daemon=True).start()

    def _accept(self) -> None:
        with self._socket:
            while not self._closed:
                peer = Connection(self._socket.accept()[0].detach())
                threading.Thread(target=self._serve, args=[peer], daemon=True).start()

    def _serve(self, peer: Connection) -> None:
        with peer, suppress(EOFError, OSError):
            while not self._closed:
                request = msgspec.msgpack.decode(peer.recv_bytes(), type=Request)
                peer.send_bytes(merging.write_reply([self._outcome(request)]))

    def _outcome(self, request: Request) -> bytes | Error:
        try:
            return self._answer(request)
        except Error as error:
            return error
        except Exception:
            logger.exception("%s failed", request.method)
            return Error("the call failed unexpectedly in the process that has the data folder")

    def close(self) -> None:
        self._closed = True
        with suppress(OSError, Error):
            _connect(self._data).close()  # which ends the wait in `accept`
        self._path.unlink(missing_ok=True)


def _connect(data: Path) -> Connection:
    with _address(data) as address, socket.socket(socket.AF_UNIX) as peer:
        peer.connect(address)
        # Or a large request to an owner that is suspended would wait for ever.
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", _SEND_S, 0))
        return Connection(peer.detach())


class Caller:
    """Each call in progress has a connection to itself."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self._idle: deque[Connection] = deque()

    def ask(self, request: Request, timeout_s: float) -> bytes:
        """Raises `OSError` or `EOFError` if nobody is there, or the owner ends meanwhile."""
        try:
            peer = self._idle.pop()
        except IndexError:
            peer = _connect(self._data)
        try:
            peer.send_bytes(msgspec.msgpack.encode(request))
            if not peer.poll(timeout_s):
                cause = f"the process that has {self._data} open did not answer in time"
                raise Unavailable(cause, reason="ERR_DEADLINE")
            (outcome,) = merging.read_reply(peer.recv_bytes())
        except BaseException:
            peer.close()
            self.close()  # the others lead to the same process
            raise
        self._idle.append(peer)
        if isinstance(outcome, Error):
            raise outcome
        assert outcome is not None
        return outcome

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
