"""Gathers a file's entries into batches of one namespace, with a bound on what waits."""

from collections.abc import Iterable, Iterator

import msgspec

from grainmesh_api import limits
from grainmesh_api.calls import Transfer
from grainmesh_api.turns import in_turns

# RocksDB takes a batch in one step, for which every other call to that node waits.
_BATCH_ENTRIES = 250
_BATCH_BYTES = 4 * limits.MIB
_WAITING_ENTRIES = 50_000
_WAITING_BYTES = 32 * limits.MIB


class Batch(msgspec.Struct, array_like=True):
    namespace: str | None
    transfers: list[Transfer] = []
    positions: list[int] = []  # of each transfer among the file's entries
    size_bytes: int = 0


def batched(entries: Iterable[tuple[str | None, Transfer]]) -> Iterator[Batch]:
    """Keeps each namespace's order. Entries without one follow every entry before them."""
    waiting: dict[str | None, Batch] = {}
    waiting_entries = waiting_bytes = 0

    def everything() -> list[str | None]:
        return sorted(waiting, key=lambda namespace: namespace is None)

    for position, (namespace, transfer) in enumerate(in_turns(entries)):
        batch = waiting.get(namespace) or waiting.setdefault(namespace, Batch(namespace))
        batch.transfers.append(transfer)
        batch.positions.append(position)
        batch.size_bytes += (size_bytes := transfer.size_bytes)
        waiting_entries += 1
        waiting_bytes += size_bytes
        crowded = waiting_entries >= _WAITING_ENTRIES or waiting_bytes >= _WAITING_BYTES
        full = len(batch.transfers) >= _BATCH_ENTRIES or batch.size_bytes >= _BATCH_BYTES
        if crowded or full:
            for name in everything() if crowded or namespace is None else [namespace]:
                batch = waiting.pop(name)
                waiting_entries -= len(batch.transfers)
                waiting_bytes -= batch.size_bytes
                yield batch
    yield from map(waiting.pop, everything())
