"""A namespace's changes, read from its journal. A watcher is only a cursor, so it costs nothing
while it is not reading.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from grainmesh_api import calls, limits
from grainmesh_api.calls import Change, ChangeKind, Page
from grainmesh_api.errors import InvalidArgument
from grainmesh_node.query.plan import Plan
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import journal
from grainmesh_node.storage.journal import Kind
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.tenants import tag_of

KINDS: dict[Kind, ChangeKind] = {
    Kind.ADD: "added",
    Kind.SUPERSEDE: "superseded",
    Kind.FORGET: "forgotten",
    Kind.VERIFY: "verified",
}
_MAX_EXAMINED = 5 * limits.MAX_PAGE_RESULTS


def _cursor(reader: NamespaceReader, seq: int, link: bytes) -> str:
    """With a piece of the journal's link, it fits no other namespace and no other history."""
    return f"{(link or tag_of(reader.name))[:4].hex()}{seq:010x}"


def _start(reader: NamespaceReader, cursor: str) -> tuple[int, str]:
    """The seq to read after, and its cursor."""
    state = reader.load_state()
    if cursor == calls.NOW:
        return state.seq, _cursor(reader, state.seq, state.head)
    if cursor in ("", beginning := _cursor(reader, 0, b"")):
        return 0, beginning
    with suppress(ValueError):
        if 0 < (seq := int(cursor[8:18], 16)) <= state.seq:
            _, stored = next(journal.stored_entries(reader, seq - 1))
            if cursor == _cursor(reader, seq, stored):
                return seq, cursor
    raise InvalidArgument(
        f"is not a cursor of the namespace {reader.name!r}, or its change was lost in a recovery",
        field="cursor",
    )


def _since(reader: NamespaceReader, after: int) -> Iterator[tuple[int, str, int, journal.Change]]:
    for last, stored in journal.stored_entries(reader, after):
        entry = journal.entry_of(stored)
        first = last - len(entry.changes) + 1
        for seq in range(max(first, after + 1), last + 1):
            yield seq, _cursor(reader, seq, stored), entry.time_ms, entry.changes[seq - first]


def read(reader: NamespaceReader, call: calls.Changes) -> Page[Change]:
    """The page's token is the cursor to go on from, past any changes that the filter dropped."""
    if call.selection.valid_at is not None or call.selection.known_at is not None:
        cause = "changes have no valid_at or known_at; start from a cursor"
        raise InvalidArgument(cause, field="selection")
    plan = Plan(calls.Selection.everything(call.selection.type, call.selection.where))
    filtered = call.selection.type is not None or call.selection.where is not None
    after, reached = _start(reader, call.page_token)
    room_bytes = call.max_reply_bytes
    found: list[Change] = []
    for seq, cursor, time_ms, change in _since(reader, after):
        if len(found) == limits.MAX_PAGE_RESULTS or seq - after > _MAX_EXAMINED:
            break
        kind = KINDS.get(change.kind)
        if kind and (not call.kinds or kind in call.kinds):
            grain = reader.grain_of(change.address, keep=False)
            # Nothing is left of a forgotten grain to test, so every watcher hears that it is gone.
            if plan.admits(reader, grain) if grain else kind == "forgotten" or not filtered:
                room_bytes -= len(grain.blob) if grain else 0
                if room_bytes < 0 and found:
                    break
                successor = change.detail.hex() if kind == "superseded" and change.detail else None
                found.append(Change(kind, change.address.hex(), grain, successor, time_ms, cursor))
        reached = cursor
    return Page(found, reached)


class Bell:
    """Wakes those who wait for a namespace to change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[str, set[threading.Event]] = {}

    @contextmanager
    def listen(self, namespace: str) -> Iterator[threading.Event]:
        rung = threading.Event()
        with self._lock:
            self._listeners.setdefault(namespace, set()).add(rung)
        try:
            yield rung
        finally:
            with self._lock:
                self._listeners[namespace].remove(rung)
                if not self._listeners[namespace]:
                    del self._listeners[namespace]

    def observe(self, _index: int, transactions: Sequence[Transaction]) -> None:
        if self._listeners:
            self._ring({txn.name for txn in transactions if txn.changes})

    def ring_all(self) -> None:
        self._ring(set(self._listeners))

    def _ring(self, namespaces: set[str]) -> None:
        with self._lock:
            for namespace in namespaces:
                for rung in self._listeners.get(namespace, ()):
                    rung.set()
