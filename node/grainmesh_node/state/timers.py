"""Work that a namespace has to do at a certain time, under `TIMER | time | kind | about`.

A timer fires with the first command that is logged at or after its time, so all replicas agree.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from grainmesh_node.state import scans
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import keys

_TIME_BYTES = 6
_LAST_MS = (1 << 8 * _TIME_BYTES) - 1
# What is left fires with the next command, so that no entry holds up the others for long.
_AT_ONCE = 256
_MAX_WRITES = 2000


class Kind(IntEnum):
    BALLOT = 1
    LEASE = 2
    CASCADE = 3  # about a consent
    EXPIRY = 4  # about a type byte
    SPARED = 5  # about a grain that a policy kept from a cascade or from expiry
    ASIDE = 6  # about a task that refused a claim


class Timer(NamedTuple):
    kind: Kind
    about: bytes
    place: bytes  # how far its work has come


def _key(txn: Transaction, due_ms: int, kind: Kind, about: bytes) -> bytes:
    return txn.prefix + keys.TIMER + _bounded(due_ms).to_bytes(_TIME_BYTES) + bytes([kind]) + about


def _bounded(due_ms: int) -> int:
    return min(max(due_ms, 1), _LAST_MS)


def start(txn: Transaction, due_ms: int, kind: Kind, about: bytes, place: bytes = b"") -> None:
    txn.writes[_key(txn, due_ms, kind, about)] = place
    txn.state.due_ms = min(txn.state.due_ms or _LAST_MS, _bounded(due_ms))


def cancel(txn: Transaction, due_ms: int, kind: Kind, about: bytes) -> None:
    txn.writes[_key(txn, due_ms, kind, about)] = None


def due(txn: Transaction) -> Iterator[Timer]:
    """Takes the timers whose time has come, in order, until the transaction has grown large."""
    stem, first = txn.prefix + keys.TIMER, txn.state.due_ms.to_bytes(_TIME_BYTES)
    waiting = []
    for row in islice(scans.rows(txn, stem, first), _AT_ONCE + 1):
        waiting.append(row)
        if int.from_bytes(row[0][:_TIME_BYTES]) > txn.time_ms:
            break
    txn.state.due_ms = 0
    for count, (rest, place) in enumerate(waiting):
        due_ms = int.from_bytes(rest[:_TIME_BYTES])
        if due_ms > txn.time_ms or count == _AT_ONCE or len(txn.writes) > _MAX_WRITES:
            txn.state.due_ms = min(txn.state.due_ms or _LAST_MS, due_ms)
            return
        txn.writes[stem + rest] = None
        yield Timer(Kind(rest[_TIME_BYTES]), rest[_TIME_BYTES + 1 :], place)
