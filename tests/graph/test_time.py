"""valid_at, known_at, and what stays out by default."""

import time
from datetime import datetime

import pytest

import grainmesh
from grainmesh.files import export_file, import_file
from grainmesh_api import calls
from grainmesh_node.storage import keys, records
from tests.support import files
from tests.support.grains import belief, hashes
from tests.support.graphs import Y2020, Y2021_MS, Y2023, add, every_read


@pytest.mark.parametrize("name", ["valid_at", "known_at"])
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("yesterday", "is not a time"),
        (datetime(2024, 1, 1), "no time zone"),
        (time.time(), "epoch milliseconds"),
        (True, "epoch milliseconds"),
        (10**18, "must be from"),
    ],
    ids=["words", "naive", "float", "flag", "nanoseconds"],
)
def test_a_bad_time_is_refused(clocked, name, given, cause):
    with pytest.raises(grainmesh.InvalidArgument, match=f"{name}.*{cause}"):
        clocked.recall(**{name: given})


def test_changes_take_no_time(clocked):
    with pytest.raises(grainmesh.InvalidArgument, match="start from a cursor"):
        clocked.node.call(calls.Changes("default", calls.Selection(known_at=1), [], ""))


def test_a_grain_expires_without_any_write(clocked, ns):
    lasting = add(clocked, "Rome", **ns)
    brief = add(clocked, "Oslo", valid_to=clocked.now_ms + 5000, **ns)
    for seconds, expected in [(0, [brief, lasting]), (4.999, [brief, lasting]), (0.001, [lasting])]:
        clocked.wait(seconds)
        assert every_read(clocked, **ns) == sorted(expected)


def test_a_grain_dated_ahead_is_known_from_when_it_was_stored(clocked, ns):
    ahead = add(clocked, "Rome", created_at=clocked.now_ms + 10**9, **ns)
    assert every_read(clocked, known_at=clocked.now_ms, **ns) == [ahead]


def test_an_action_stays_on_record(clocked, ns):
    fields = {"valid_to": Y2020}
    action = clocked.actions.plan("deploy", resource="api", fields=fields, **ns)
    clocked.set_verification(action, "retracted", **ns)
    assert clocked.actions.last(resource="api", **ns).hash == action


def test_a_time_of_another_kind_in_a_foreign_blob_bounds_nothing(clocked, ns):
    odd = clocked.put_blob(files.foreign_blob(s="a", r="b", o="c", vf=[1], vt="never"), **ns)
    assert hashes(clocked.scan(**ns)) == hashes(clocked.scan(valid_at=5, **ns)) == [odd]
    assert clocked.count(**ns) == 1


def test_erasure_leaves_no_trace_of_a_validity(clocked, ns):
    def lapses():
        prefix = keys.prefix_of(ns["namespace"]) + keys.LAPSE
        with clocked.node.database.read() as snapshot:
            return len(list(snapshot.items(prefix)))

    old = add(clocked, "Oslo", valid_to=Y2020, **ns)
    clocked.supersede(old, {"object": "Bergen"}, **ns)
    add(clocked, "Rome", **ns)
    assert lapses() == 2
    clocked.drop_namespace(ns["namespace"])
    assert lapses() == 0


def test_a_state_that_lists_no_lapses_is_counted_by_reading(clocked, ns):
    add(clocked, "Oslo", valid_to=Y2020, **ns)
    kept = add(clocked, "Rome", created_at=clocked.now_ms + 10**9, **ns)
    database, prefix = clocked.node.database, keys.prefix_of(ns["namespace"])
    state = records.decode_state(database.get(prefix + keys.STATE))
    state.has_lapses = state.lead_ms = None
    lapse = prefix + keys.LAPSE + (1).to_bytes(keys.SEQ_BYTES)
    database.write({prefix + keys.STATE: records.encode(state), lapse: None})
    assert every_read(clocked, **ns) == every_read(clocked, known_at=clocked.now_ms, **ns) == [kept]


@pytest.mark.parametrize(("extension", "known"), [(".jsonl", 0), (".mg", 1), (".mgb", 1)])
def test_binary_files_date_a_grain_without_history_by_its_creation(
    clocked, stopped_copy, ns, tmp_path, extension, known
):
    clocked.add("belief", belief(created_at=Y2021_MS), **ns)
    export_file(clocked, path := tmp_path / f"all{extension}", **ns)
    stopped_copy.now_ms = clocked.now_ms + 1000
    import_file(stopped_copy, path)
    assert stopped_copy.count(known_at=clocked.now_ms, **ns) == 1
    assert stopped_copy.count(known_at=Y2023, **ns) == known
