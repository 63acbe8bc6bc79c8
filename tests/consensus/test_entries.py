import random

import pytest

from grainmesh_consensus.etcd import entries
from grainmesh_consensus.etcd.entries import ABANDON_AFTER_ENTRIES, Assembler, cut
from grainmesh_consensus.log import Refused

A, B = b"a" * entries.BATCH_ID_BYTES, b"b" * entries.BATCH_ID_BYTES
LARGE = [random.Random(seed).randbytes(100_000) for seed in range(2)]


def feed(values, notes, first_index=1):
    """The batches that the values complete, with a restart before each value."""
    completed = []
    for index, value in enumerate(values, first_index):
        batch_id, commands, changed = Assembler(notes).take(index, value)
        for key, note in changed.items():
            notes.pop(key, None) if note is None else notes.update({key: note})
        completed += [(batch_id, commands)] if batch_id else []
    return completed


def test_entries_are_compressed_and_at_most_64_kib():
    assert len(cut(A, [bytes(1_000_000)])) == 1
    assert max(map(len, cut(A, [random.Random(0).randbytes(1_000_000)]))) <= 64 * 1024


def test_parts_may_be_interleaved_repeated_and_out_of_order():
    (a0, a1, a2), (b0, b1, b2) = cut(A, LARGE[:1]), cut(B, LARGE[1:])
    notes = {}
    assert feed([a0, b2, a0, b0, a1, a1], notes) == []
    assert feed([b1, a2], notes) == [(B, LARGE[1:]), (A, LARGE[:1])]
    assert notes == {}


def test_abandoned_parts_are_dropped_only_after_the_limit():
    notes, small = {}, cut(B, [b"small"])
    feed(cut(A, LARGE)[:-1], notes)
    feed(small, notes, ABANDON_AFTER_ENTRIES)
    assert notes
    feed(small, notes, ABANDON_AFTER_ENTRIES + 1000)
    assert notes == {}


def test_a_newer_format_is_refused():
    with pytest.raises(Refused, match="upgrade this node"):
        feed([bytes([entries.FORMAT + 1])], {})
