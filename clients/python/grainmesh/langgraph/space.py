"""The one Grainmesh namespace of a store or a saver, and what both do there."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from hashlib import blake2b
from typing import Any

import msgspec

from grainmesh.client import Client, _blocking
from grainmesh.operations import Steps
from grainmesh_api import limits
from grainmesh_api.calls import Call, Transfer
from grainmesh_api.errors import Denied, InvalidArgument
from grainmesh_api.values import check_namespace

FIELDS_BYTES = 4096  # room for a grain's header and its small fields

_THREADS = 64  # the loop's own pool has too few to fill a group commit
_ERASED_AT_ONCE = 1000  # other writers wait meanwhile


def term(*names: str) -> str:
    """Stands for names in an indexed field. As text they could change under NFC, or be empty."""
    return blake2b(msgspec.msgpack.encode(names), digest_size=16).hexdigest()


def batches[T](items: Iterable[T], weigh: Callable[[T], tuple[int, int]]) -> Iterator[list[T]]:
    """As few as the limits of a call allow. `weigh` gives an item's grains and bytes."""
    batch: list[T] = []
    grains = size_bytes = 0
    for item in items:
        more_grains, more_bytes = weigh(item)
        grains, size_bytes = grains + more_grains, size_bytes + more_bytes
        if batch and (grains > limits.MAX_LISTED or size_bytes > limits.MAX_BATCH_BYTES):
            yield batch
            batch, grains, size_bytes = [], more_grains, more_bytes
        batch.append(item)
    if batch:
        yield batch


def langgraph[T](call: Call[T]) -> Steps[T]:
    """Its name is that of the call's span."""
    result: T = yield call
    return result


_send: Callable[[Client, Call[Any]], Any] = _blocking(langgraph)


class Space:
    def __init__(self, db: Client, namespace: str) -> None:
        if not isinstance(db, Client):
            raise InvalidArgument(
                "must come from grainmesh.open or grainmesh.connect, also under asyncio, "
                "since LangGraph calls both the blocking and the async methods",
                field="db",
            )
        self.db = db
        self.name = check_namespace(namespace)
        self._threads = ThreadPoolExecutor(_THREADS, "grainmesh-langgraph")

    def call[T](self, call: Call[T]) -> T:
        """For a call that is right by construction, and made at each step of a graph."""
        result: T = _send(self.db, call)
        return result

    async def in_thread[T](self, call: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._threads.submit(copy_context().run, call, *arguments))

    def erase(self, hashes: Sequence[str]) -> None:
        """In that order. Tombstones go in by the batch, where `forget` would sync for each."""
        protected = 0
        for start in range(0, len(hashes), _ERASED_AT_ONCE):
            some = hashes[start : start + _ERASED_AT_ONCE]
            tombstones = [Transfer(hash=hash, forgotten=True) for hash in some]
            protected += self.db.import_transfers(tombstones, namespace=self.name).protected
        if protected:
            raise Denied(f"a policy or a hold keeps {protected:,} of the grains to be deleted")
