"""Loopback proxies that can hold back or delay what passes. A process of its own, so that the
clients' threads do not slow etcd's heartbeats.

It takes its routes as an argument, and then lists of cuts as lines, answering each with a line.
"""

import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from grainmesh_bench.faults.rig import sockets

_HOST = "127.0.0.1"
_CHUNK_BYTES = 256 * 1024


class Cut(msgspec.Struct, frozen=True):
    """Applies to each connection with exactly one end inside."""

    ports: frozenset[int]  # inside, as the ends that are dialled
    pids: frozenset[int]  # inside, as the ends that dial
    delay_s: float | None  # None lets nothing through


class Proxies:
    def __init__(self) -> None:
        self.cuts: list[Cut] = []
        self.changed = threading.Condition()

    def impose(self, cuts: list[Cut]) -> None:
        with self.changed:
            self.cuts = cuts
            self.changed.notify_all()

    def serve(self, listener: socket.socket, to_port: int) -> None:
        while True:
            _spawn(self._connect, listener.accept()[0], to_port)

    def _connect(self, near: socket.socket, to_port: int) -> None:
        with near, suppress(OSError), socket.create_connection((_HOST, to_port)) as far:
            link = Link(self, near.getpeername()[1], near.getsockname()[1])
            back = _spawn(link.pump, far, near)
            link.pump(near, far)
            back.join()


class Link:
    """A partition holds bytes back, as TCP does with lost packets, so they arrive when it heals."""

    def __init__(self, proxies: Proxies, source_port: int, port: int) -> None:
        self._proxies = proxies
        self._port = port
        # Members dial each other both ways, so a cut must know whose connection this is.
        self._source = sockets.inode_of(source_port, port)
        self._crosses: dict[Cut, bool] = {}

    def pump(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(_CHUNK_BYTES):
                self._await_passage()
                sink.sendall(data)
        self._await_passage()  # nor does a hang-up cross a partition
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _await_passage(self) -> None:
        proxies = self._proxies
        for cut in proxies.cuts:
            if cut not in self._crosses:
                from_inside = any(sockets.holds(pid, self._source) for pid in cut.pids)
                self._crosses[cut] = from_inside != (self._port in cut.ports)
            if self._crosses[cut] and cut.delay_s is not None:
                time.sleep(cut.delay_s)
            elif self._crosses[cut]:
                with proxies.changed:
                    while cut in proxies.cuts:
                        proxies.changed.wait()


def _spawn(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def main() -> None:
    proxies = Proxies()
    for port, to_port in msgspec.json.decode(sys.argv[1], type=dict[int, int]).items():
        _spawn(proxies.serve, socket.create_server((_HOST, port)), to_port)
    for line in sys.stdin:
        proxies.impose(msgspec.json.decode(line, type=list[Cut]))
        print(flush=True)


if __name__ == "__main__":
    main()
