"""The outcomes of recent requests, which make a retry give the first answer and change nothing."""

from typing import Any

import msgspec

from grainmesh_api import errors, request_ids
from grainmesh_api.limits import REQUEST_WINDOW_MS
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import journal, keys
from grainmesh_node.storage.records import encode

# Outcomes outlive the window a little, and so expire in groups rather than one a write.
_GRACE_MS = 60_000
_MAX_EXPIRED_AT_ONCE = 256


class Failure(msgspec.Struct, array_like=True):
    kind: str
    reason: str
    metadata: dict[str, str]


class Outcome(msgspec.Struct, array_like=True, omit_defaults=True):
    checksum: int  # of the operation, to notice an id that is used for two requests
    journal_seq: int = 0  # if set, the result is the addresses in that journal entry
    result: Any = None
    failure: Failure | None = None


_decode = msgspec.msgpack.Decoder(Outcome).decode


def recall(txn: Transaction, request_id: bytes) -> Outcome | None:
    stored = txn.get(txn.prefix + keys.OUTCOME + request_id)
    return _decode(stored) if stored else None


def has_expired(txn: Transaction, request_id: bytes) -> bool:
    return request_id <= txn.state.expired_outcome


def replay(txn: Transaction, request_id: bytes, outcome: Outcome, checksum: int) -> Any:
    """The first result, or the first error as a value."""
    if outcome.checksum != checksum:
        return errors.InvalidArgument("was already used for another request", field="request_id")
    if failure := outcome.failure:
        words = txn.get(txn.prefix + keys.FAILURE + request_id)
        cause, field = msgspec.msgpack.decode(words) if words else ("the request was refused", "")
        return errors.BY_NAME.get(failure.kind, errors.Error)(
            cause, reason=failure.reason, field=field, metadata=failure.metadata
        )
    if outcome.journal_seq:
        stored = txn.get(journal.key_of(txn, outcome.journal_seq)) or b""
        return [change.address for change in journal.entry_of(stored).changes]
    return outcome.result


def remember(txn: Transaction, request_id: bytes, checksum: int, result: Any) -> None:
    """Failures are kept too: a delayed copy of a refused request must not succeed later."""
    outcome = Outcome(checksum)
    if isinstance(result, errors.Error):
        outcome.failure = Failure(type(result).__name__, result.reason, result.metadata)
        txn.writes[txn.prefix + keys.FAILURE + request_id] = encode((result.cause, result.field))
        txn.state.has_failures = True
    elif (
        txn.changes
        and type(result) is list
        and result == [change.address for change in txn.changes]
    ):
        outcome.journal_seq = txn.state.seq
    else:
        outcome.result = result
    _expire(txn)
    txn.writes[txn.prefix + keys.OUTCOME + request_id] = encode(outcome)
    txn.state.oldest_outcome = min(txn.state.oldest_outcome or request_id, request_id)


def forget_words(txn: Transaction) -> None:
    """After an erasure. A retry still gets its first error, by kind and reason alone."""
    stem = txn.prefix + keys.FAILURE
    with txn.reader() as reader:
        txn.writes.update({stem + rest: None for rest, _ in reader.snapshot.items(stem)})
    txn.state.has_failures = False


def _expire(txn: Transaction) -> None:
    state, horizon_ms = txn.state, txn.time_ms - REQUEST_WINDOW_MS
    oldest = state.oldest_outcome
    if not oldest or request_ids.time_ms(oldest) >= horizon_ms - _GRACE_MS:
        return
    stem = txn.prefix + keys.OUTCOME
    with txn.database.latest() as snapshot:
        stored = snapshot.suffixes(stem, oldest, _MAX_EXPIRED_AT_ONCE + 1)
    # The entry's earlier commands may have added outcomes that RocksDB does not have yet.
    added = (key[len(stem) :] for key, value in txn.below.items() if value and key.startswith(stem))
    state.oldest_outcome = b""
    for count, request_id in enumerate(sorted({*stored, *added})):
        if count == _MAX_EXPIRED_AT_ONCE or request_ids.time_ms(request_id) >= horizon_ms:
            state.oldest_outcome = request_id
            return
        txn.writes[stem + request_id] = None
        if state.has_failures and txn.get(words := txn.prefix + keys.FAILURE + request_id):
            txn.writes[words] = None
        state.expired_outcome = request_id
