"""Reads a namespace's journal as it is stored, and checks its chain."""

import msgspec

from grainmesh_api import governance, limits
from grainmesh_api.calls import Page
from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.governance import (
    CheckedPage,
    JournalChange,
    JournalEntry,
    read_head,
    write_head,
)
from grainmesh_api.messages import read_token, write_token
from grainmesh_node.query.changes import KINDS
from grainmesh_node.query.listings import page_of
from grainmesh_node.storage import journal
from grainmesh_node.storage.journal import LINK_BYTES, Kind
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceReader

_NAMES = {
    **KINDS,
    Kind.LIFT: "lifted",
    Kind.EXPIRY: "expiry_set",
    Kind.DROP: "dropped",
    Kind.DECAY: "decay_set",
}
_GROWTH = 4  # of a body, when its changes are spelled out beside it
_CHANGES_A_PAGE = 20_000
_CHANGES_A_SEARCH = 200_000


def _shown(change: journal.Change) -> JournalChange:
    detail = change.detail or b""
    is_address = change.kind in (Kind.SUPERSEDE, Kind.LIFT)
    text = detail.hex() if is_address else detail.decode(errors="replace")
    return JournalChange(_NAMES[change.kind], change.address.hex(), text)


def _unreadable(seq: int) -> str:
    return f"the journal's entry that ends at change {seq:,} cannot be read"


def _entry(reader: NamespaceReader, seq: int, stored: bytes, only: bytes = b"") -> JournalEntry:
    try:
        entry, link = journal.entry_of(stored), stored[:LINK_BYTES].hex()
    except msgspec.DecodeError:
        raise Error(_unreadable(seq), reason="ERR_INTEGRITY") from None
    changes = [_shown(c) for c in entry.changes if not only or only in (c.address, c.detail)]
    body = b"" if only else stored[LINK_BYTES:]
    return JournalEntry(seq, entry.time_ms, reader.actor_name(entry.actor), changes, link, body)


def read(reader: NamespaceReader, call: governance.ReadJournal) -> Page[JournalEntry]:
    after = max(call.after, int.from_bytes(read_token(call.page_token, SEQ_BYTES)))
    after = min(after, 2 ** (8 * SEQ_BYTES) - 2)
    if call.hash:
        return _naming(reader, bytes.fromhex(call.hash), after)
    entries = (
        (seq.to_bytes(SEQ_BYTES), _entry(reader, seq, stored))
        for seq, stored in journal.stored_entries(reader, after)
    )
    size = limits.MAX_PAGE_RESULTS
    return page_of(entries, size, lambda e: len(e.body) * _GROWTH, call.max_reply_bytes)


def _naming(reader: NamespaceReader, address: bytes, after: int) -> Page[JournalEntry]:
    """Searches the bytes from the grain's own add on, so that writes pay for no index."""
    after = max(after, reader.seq_of(address) - 1)
    page: Page[JournalEntry] = Page([])
    for seq, stored in journal.stored_entries(reader, after):
        if address in stored and (entry := _entry(reader, seq, stored, address)).changes:
            page.items.append(entry)
        if seq - after >= _CHANGES_A_SEARCH or len(page.items) == limits.MAX_PAGE_RESULTS:
            page.next_token = write_token(seq.to_bytes(SEQ_BYTES))
            break
    return page


def head(reader: NamespaceReader, _call: governance.GetJournalHead) -> str:
    state = reader.load_state()
    return write_head(state.seq, state.head)


def verify(reader: NamespaceReader, call: governance.VerifyJournal) -> CheckedPage:
    try:
        start = reached = read_head(call.page_token or "0:")
    except InvalidArgument as error:
        raise error.within("page_token") from None
    saved, state = read_head(call.head or "0:"), reader.load_state()
    page = CheckedPage(0, [], "", "")
    for seq, stored in journal.stored_entries(reader, reached[0]):
        if reached[0] - start[0] >= _CHANGES_A_PAGE:
            page.next_page_token = write_head(*reached)
            break
        if problem := _problem(reader, reached, seq, stored):
            page.problems.append(problem)
            break
        passes_saved, reached = reached[0] < saved[0] <= seq, (seq, stored[:LINK_BYTES])
        page.entries += 1
        if passes_saved and reached != saved:
            page.problems.append(f"the journal was rewritten at or before change {saved[0]:,}")
            break
    else:
        ends = f"the journal ends at change {reached[0]:,}"
        if reached[0] != state.seq:
            page.problems.append(f"{ends}, and its own head is at {state.seq:,}")
        elif reached[1] != state.head:
            page.problems.append("the journal was rewritten: it does not end in its own head")
        if reached[0] < saved[0]:
            page.problems.append(f"{ends}, and the saved head is at {saved[0]:,}")
    page.head = write_head(*reached)
    return page


def _problem(reader: NamespaceReader, previous: tuple[int, bytes], seq: int, stored: bytes) -> str:
    try:
        entry = journal.linked_entry(reader.name, previous, seq, stored)
    except msgspec.DecodeError:
        return _unreadable(seq)
    if entry is None:
        return (
            f"the entry that ends at change {seq:,} does not follow change {previous[0]:,}: an "
            "entry was edited, retimed, removed or reordered"
        )
    for change in entry.changes:
        if change.kind is Kind.ADD and not reader.seq_of(change.address):
            return f"the grain {change.address.hex()} is gone, and no entry tells of that"
    return ""
