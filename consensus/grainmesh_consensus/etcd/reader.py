"""Reads the log's entries in order: by pages up to its head, and then by watching it."""

import threading
from collections.abc import Iterator
from typing import Any

import grpc

from grainmesh_api.errors import Unavailable
from grainmesh_consensus.etcd.client import DEFAULT_TIMEOUT_S, Etcd, Trimmed, rpc
from grainmesh_consensus.etcd.entries import Entry, Position
from grainmesh_consensus.etcd.identity import Founded, founded_again
from grainmesh_consensus.log import Refused

LOG_KEY = b"log"

_PAGE_REVISIONS = 16
# A watch that is further back makes etcd scan the gap under a lock, which stalls its writes.
_MAX_WATCH_LAG = 256
_RETRY_S = 0.05
# Before 3.4.42, 3.5.28 and 3.6.9, a member that was paused can answer a linearizable read from
# stale state (etcd-io/etcd#20418). A transaction with a delete is ordered by Raft instead, and
# deleting nothing makes no revision.
THROUGH_RAFT = rpc.RequestOp(request_delete_range=rpc.DeleteRangeRequest(key=b"nothing"))


class Reader:
    def __init__(self, etcd: Etcd, founded: Founded) -> None:
        self._etcd = etcd
        self._founded = founded
        self._stopped = threading.Event()
        self._stream: Any = None

    def head(self, timeout_s: float = DEFAULT_TIMEOUT_S) -> Position:
        """The last entry that was committed before this call."""
        read = rpc.RequestOp(request_range=rpc.RangeRequest(key=LOG_KEY, keys_only=True))
        for kv in self._ranges([read, THROUGH_RAFT], timeout_s):
            return self._position(kv)
        return Position(self._founded.identity.base_index, self._founded.revision)

    def _ranges(self, reads: list[Any], timeout_s: float) -> list[Any]:
        reply = self._etcd.txn(self._founded.guard(*reads), timeout_s)
        if not reply.succeeded:
            raise founded_again()
        return [kv for response in reply.responses for kv in response.response_range.kvs]

    def _position(self, kv: Any) -> Position:
        return Position(self._founded.identity.base_index + kv.version, kv.mod_revision)

    def pages(self, after: Position, head: Position) -> Iterator[Entry]:
        index = after.index
        if index < self._founded.identity.base_index:
            raise Trimmed("the log was recovered from a replica's state")
        if index > head.index:
            raise Refused(
                f"the log ends at entry {head.index}, but this replica has applied {index}"
            )
        first = max(after.revision, self._founded.revision) + 1
        for start in range(first, head.revision + 1, _PAGE_REVISIONS):
            revisions = range(start, min(start + _PAGE_REVISIONS, head.revision + 1))
            reads = [rpc.RangeRequest(key=LOG_KEY, revision=revision) for revision in revisions]
            for kv in self._ranges([rpc.RequestOp(request_range=r) for r in reads], 5.0):
                # A revision that changed another key shows the same entry again.
                if (position := self._position(kv)).index > index:
                    index = position.index
                    yield Entry(position, kv.value)

    def _watch(self, after: Position) -> Iterator[Entry]:
        start = max(after.revision, self._founded.revision) + 1
        self._stream = stream = self._etcd.watch(LOG_KEY, start)
        try:
            if self._stopped.is_set():
                return
            for response in stream:
                # The stream may have reached an etcd that was founded again since the last page.
                if response.created and self.head().revision - start > _MAX_WATCH_LAG:
                    return
                if response.canceled:
                    return
                for event in response.events:
                    yield Entry(self._position(event.kv), event.kv.value)
                events = response.events
                if (
                    events
                    and response.header.revision - events[-1].kv.mod_revision > _MAX_WATCH_LAG
                ):
                    return
        except grpc.RpcError as error:
            raise self._etcd.translate(error) from None
        finally:
            stream.cancel()

    def follow(self, after: Position) -> Iterator[Entry]:
        """Every later entry, once, through any outage, until `stop`. Raises Trimmed or Refused."""
        while not self._stopped.is_set():
            try:
                head = self.head()
                near = head.index - after.index <= _MAX_WATCH_LAG // 2
                for entry in self.pages(after, head):
                    yield _next(after, entry)
                    after = entry.position
                    if self._stopped.is_set():
                        return
                for entry in self._watch(after) if near else ():
                    yield _next(after, entry)
                    after = entry.position
            except Unavailable:
                self._stopped.wait(_RETRY_S)

    def stop(self) -> None:
        self._stopped.set()
        if self._stream:
            self._stream.cancel()


def _next(after: Position, entry: Entry) -> Entry:
    if entry.position.index != after.index + 1:
        raise Refused(f"log entry {entry.position.index} came after {after.index}")
    return entry
