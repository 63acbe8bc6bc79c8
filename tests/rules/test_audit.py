"""Reading the journal, and what its check notices."""

from hashlib import sha256

import grpc
import msgspec
import pytest

import grainmesh
from grainmesh import InvalidArgument
from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from grainmesh_api.v1.governance_pb2 import ReadJournalRequest
from grainmesh_api.v1.governance_pb2_grpc import GovernanceServiceStub
from grainmesh_node.query import audit
from grainmesh_node.storage import journal, keys, records
from grainmesh_node.storage.namespace import latest_state
from grainmesh_router.standalone import serve
from tests.support.files import event_blob
from tests.support.grains import ADDRESS, belief

PREFIX = keys.prefix_of("default")


def key_of(seq):
    return PREFIX + keys.JOURNAL + seq.to_bytes(keys.SEQ_BYTES)


@pytest.fixture
def written(stopped, monkeypatch):
    """Five entries of one change each, which a check takes in pages of two."""
    monkeypatch.setattr(audit, "_CHANGES_A_PAGE", 2)
    for number in range(5):
        stopped.wait(1)
        stopped.acting_as("ann").add("event", {"content": f"note {number}"})
    return stopped


def altered(stored, **changes):
    entry = msgspec.structs.replace(journal.entry_of(stored), **changes)
    return stored[: journal.LINK_BYTES] + records.encode(entry)


def rewrite(db, entries):
    """As someone with the disk would: every link is computed again, and so is the head."""
    writes, head = dict.fromkeys(map(key_of, range(1, 6))), b""
    for seq, stored in enumerate(entries, 1):
        writes[key_of(seq)] = sealed = journal.seal("default", head, seq, journal.entry_of(stored))
        head = sealed[: journal.LINK_BYTES]
    state = latest_state(db.node.database, "default")
    state.seq, state.head = len(entries), head
    db.node.database.write(writes | {PREFIX + keys.STATE: records.encode(state)})


def test_the_journal_tells_who_changed_what_and_when(stopped):
    first = stopped.acting_as("ann").add("belief", belief())
    stopped.wait(1)
    second = stopped.acting_as("bob").supersede(first, {"object": "tea"})
    stopped.set_verification(second, "verified")
    stopped.forget(first)
    entries = list(stopped.journal.read())
    assert [(e.actor, [(c.kind, c.hash, c.detail) for c in e.changes]) for e in entries] == [
        ("ann", [("added", first, "")]),
        ("bob", [("added", second, ""), ("superseded", first, second)]),
        ("", [("verified", second, "verified")]),
        ("", [("forgotten", first, "")]),
    ]
    assert [stopped.now_ms - entry.time_ms for entry in entries] == [1000, 0, 0, 0]
    assert list(stopped.journal.read(after=entries[1].seq)) == entries[2:]
    assert list(stopped.journal.read(namespace="other")) == []
    link = sha256(b"default").digest()
    for entry in entries:
        link = sha256(link + entry.seq.to_bytes(5) + entry.body).digest()
    assert stopped.journal.head() == f"5:{link.hex()}"


def test_every_earlier_head_still_verifies_after_erasure(written):
    heads = ["0:", *(f"{entry.seq}:{entry.link}" for entry in written.journal.read())]
    written.forget_subject("ann")
    written.drop_namespace("default")
    assert [entry.actor for entry in written.journal.read()] == [None] * 5 + [""]
    for head in heads:
        checked = written.journal.verify(head)
        assert (checked.problems, checked.entries, checked.head) == ([], 6, written.journal.head())
    assert not written.journal.verify(heads[1], namespace="other")


def test_tampering_with_any_entry_is_noticed(written):
    stored, other = written.rows(), [journal.Change(journal.Kind.FORGET, bytes.fromhex(ADDRESS))]
    for seq in range(1, 6):
        key, next_key = key_of(seq), key_of(seq % 5 + 1)
        for what, writes in {
            "edited": {key: altered(stored[key], changes=other)},
            "blamed": {key: altered(stored[key], actor=0)},
            "retimed": {key: altered(stored[key], time_ms=1)},
            "removed": {key: None},
            "reordered": {key: stored[next_key], next_key: stored[key]},
            "garbled": {key: b"\xc1" * 40},
        }.items():
            written.node.database.write(writes)
            assert written.journal.verify().problems, (what, seq)
            written.node.database.write(stored)
    assert written.journal.verify()


@pytest.mark.parametrize("told", ["rewritten", "the saved head is at 5"])
def test_a_recomputed_or_cut_journal_is_noticed_only_by_a_saved_head(written, told):
    head, entries = written.journal.head(), [written.rows()[key_of(seq)] for seq in range(1, 6)]
    retimed = [altered(entries[0], time_ms=1), *entries[1:]]
    rewrite(written, retimed if told == "rewritten" else entries[:3])
    assert written.journal.verify()
    [problem] = written.journal.verify(head).problems
    assert told in problem


def test_a_grain_that_vanished_is_noticed(written):
    gone = next(written.journal.read()).changes[0].hash
    written.node.database.write({PREFIX + keys.ADDRESS + bytes.fromhex(gone): None})
    assert gone in written.journal.verify().problems[0]


def test_an_unreadable_entry_and_a_bad_head_are_named(written):
    written.node.database.write({key_of(3): b"\xc1" * 40})
    with pytest.raises(grainmesh.Error, match="change 3 cannot be read"):
        list(written.journal.read())
    for head in ("", "5", f"0:{ADDRESS}", 5):
        with pytest.raises(InvalidArgument, match="head: is not a journal's head"):
            written.journal.verify(head)


def test_the_largest_import_is_read_in_replies_of_a_plain_stub(tmp_path):
    transfers = [
        Transfer(
            Draft(event_blob(f"n{n}")), superseded_by=f"{n:064x}", verification_status="contested"
        )
        for n in range(10_000)
    ]
    with (
        serve(tmp_path, port=0, embedder="none") as address,
        grainmesh.connect(address) as db,
        grpc.insecure_channel(address) as channel,
    ):
        db.import_transfers(transfers)
        token, entries = "", []
        while token or not entries:
            page = GovernanceServiceStub(channel).ReadJournal(ReadJournalRequest(page_token=token))
            token, entries = page.next_page_token, [*entries, *page.entries]
        assert sum(len(entry.changes) for entry in entries) == entries[-1].seq == 30_000
        assert db.journal.verify()
