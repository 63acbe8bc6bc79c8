"""Watches a namespace through every fault, resuming from its cursor, and records what arrives."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from grainmesh import Client, Unavailable
from grainmesh_api.channel import Channel
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_bench.faults.history import Change, now_ms
from grainmesh_bench.faults.load import grains

Source = Callable[[str, str], Iterator[Change]]
"""The changes of a namespace after a cursor."""

_RESUME_AFTER_S = 0.1
_LAG_S = 0.5


def through_sdk(db: Client) -> Source:
    """Stays a little behind, so that it asks for a page of changes and not for each one."""
    return partial(_paged, db)


def _paged(db: Client, namespace: str, cursor: str) -> Iterator[Change]:
    for change in db.watch(cursor, namespace=namespace):
        yield grains.change_of(change)
        if 0 <= (age_s := (now_ms() - change.time_ms) / 1000) < _LAG_S:
            time.sleep(_LAG_S - age_s)


def through_stream(channel: Channel) -> Source:
    """The server stream, which the SDK does not use."""
    return partial(_streamed, channel)


def _streamed(channel: Channel, namespace: str, cursor: str) -> Iterator[Change]:
    request = pb.WatchRequest(namespace=namespace, cursor=cursor, view=pb.VIEW_BLOB)
    for reply in channel.stream("Watch", request):
        for c in reply.changes:
            yield Change(c.kind, c.grain.hash, c.successor or None, c.time_ms, c.cursor)


class Watcher:
    def __init__(self, name: str, namespace: str, source: Source) -> None:
        self.name = name
        self.namespace = namespace
        self.stream: list[Change] = []
        self._source = source

    def run(self, stopped: threading.Event) -> None:
        while not stopped.wait(_RESUME_AFTER_S):
            cursor = self.stream[-1].cursor if self.stream else ""
            with suppress(Unavailable):
                for change in self._source(self.namespace, cursor):
                    self.stream.append(change)
