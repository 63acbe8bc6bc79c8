"""Imports from mem0 and Engrava. The files in moving/ are as those packages wrote them."""

import io
import json
import re
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import grainmesh
from grainmesh.files import import_file
from grainmesh_api.formats.moving import engrava, json_stream, mem0
from grainmesh_api.formats.moving.move import Move
from grainmesh_api.values import epoch_ms
from tests.support.processes import run_here
from tests.support.strategies import exact

MEM0, ENGRAVA, LATER = (
    Path(__file__).with_name("moving") / name
    for name in ("mem0.json", "engrava.jsonl", "engrava-later.jsonl")
)
REPLIES = json.loads(MEM0.read_text())
ALICE = {memory["memory"]: memory for memory in REPLIES[0]["results"]}
COFFEE = ALICE["Likes coffee without sugar"]
EAST = [1, 0, 0, 0]


def record(db, id, namespace="default"):
    [grain] = db.scan(where={"entity_id": id}, include_expired=True, namespace=namespace)
    return grain


def texts(found):
    return sorted(getattr(one, "grain", one).fields["content"] for one in found)


def losses(report):
    return {lost.what: lost.count for lost in report.left_out}


def saved(*memories, **reply):
    return json.dumps({"results": memories, **reply}).encode()


def test_both_stores_move_in_once_and_keep_their_users_apart(db):
    report = import_file(db, MEM0)
    assert (report.added, report.present) == (9, 1)  # one memory is in two replies
    assert report.namespaces == ["agent:travel", "run:job-1", "user:alice", "user:bob"]
    assert texts(db.recall("coffee", namespace="user:alice")) == ["Likes coffee without sugar"]
    assert texts(db.recall("coffee", namespace="user:bob")) == ["Likes coffee with milk"]
    assert import_file(db, ENGRAVA, namespace="e:{owner}").added == 14
    assert texts(db.recall("coffee", namespace="e:user:alice")) == ["Likes coffee black"]
    assert db.recall("coffee", namespace="e:default") == []
    for again in (import_file(db, MEM0), import_file(db, ENGRAVA, namespace="e:{owner}")):
        assert (again.added, again.updated) == (0, 0)


def test_a_memory_keeps_its_times_owners_and_metadata(embedded):
    report = import_file(embedded, MEM0)

    def fields(text):
        return record(embedded, ALICE[text]["id"], "user:alice").fields

    assert exact(fields(COFFEE["memory"])["context"]) == exact(COFFEE["metadata"])
    moved = ALICE["Lives in Zürich"]
    assert fields("Lives in Zürich")["created_at"] == epoch_ms(moved["created_at"])
    assert fields("Lives in Zürich")["system_valid_from"] == epoch_ms(moved["updated_at"])
    train = fields("Booked the train to Lyon")
    assert (train["user_id"], train["run_id"], train["role"]) == ("alice", "trip-7", "assistant")
    by_agent = embedded.scan(where={"extra.mem0.agent_id": "travel"}, namespace="user:alice")
    assert [grain.fields["mem0"]["actor_id"] for grain in by_agent] == ["planner"]
    assert fields("Has a parking permit")["valid_to"] == epoch_ms("2020-02-01T00:00Z")
    assert embedded.recall("parking", namespace="user:alice") == []
    then = embedded.scan(known_at="2025-01-01T00:00Z", namespace="user:bob")
    assert texts(then) == ["Moved house", "我喜欢机器学习"]
    [undated] = embedded.recall("house", namespace="user:bob")
    assert undated.grain.fields["mem0"]["created_at"] == "8 May 2023"
    assert [re.sub(r".*: | that.*|,.*", "", what) for what in losses(report)] == [
        *("created_at", "updated_at", "Dated 1970")
    ]


def test_erasing_a_user_holds_through_another_import(embedded):
    import_file(embedded, MEM0, together=True)
    assert embedded.forget_subject("alice").count == 4
    assert (import_file(embedded, MEM0, together=True).added, embedded.count()) == (0, 5)


def test_several_owners_share_a_namespace_only_if_told_to(embedded, load):
    for path in (MEM0, ENGRAVA):
        with pytest.raises(grainmesh.InvalidArgument, match=r"'user:bob'.*'user:alice'.*together"):
            import_file(embedded, path, namespace="shop")
    assert embedded.namespaces() == []
    assert load(".json", saved(COFFEE), namespace="hers").namespaces == ["hers"]
    assert import_file(embedded, ENGRAVA, namespace="shop", together=True).added == 15


def test_no_two_ids_give_one_namespace(load):
    users = ["caf\u00e9", "cafe\u0301", "x" * 300, "x" * 301, "", "default", "agent:a", "A", "a"]
    memories = [COFFEE | {"user_id": user} for user in users]
    report = load(".json", saved(*memories, COFFEE | {"user_id": None, "agent_id": "a"}))
    assert len(report.namespaces) == report.added == 10


def test_an_empty_user_id_does_not_join_two_agents(load):
    memories = [COFFEE | {"id": name, "user_id": "", "agent_id": name} for name in "ab"]
    assert load(".json", saved(*memories)).namespaces == ["agent:a", "agent:b"]


def test_a_record_that_begins_with_a_bom_moves_in(embedded, load):
    report = load(".json", saved(COFFEE | {"memory": "\ufeffNotes"}))
    assert not report.left_out and texts(embedded.scan(namespace="user:alice")) == ["Notes"]
    marked = re.sub(rb'("(content|essence|intent)": ?")', rb"\1\\ufeff", ENGRAVA.read_bytes())
    assert marked.count(b"ufeff") > 3 and load(".jsonl", marked).added
    assert not import_file(embedded, ENGRAVA).added


def lines(values):
    return "\n".join(map(json.dumps, values))


@pytest.mark.parametrize(
    ("extension", "text"),
    [
        (".json", json.dumps(REPLIES[0])),
        (".json", json.dumps(list(ALICE.values()), sort_keys=True)),
        (".JSON", "\ufeff" + json.dumps(REPLIES[0], indent=2).replace("\n", "\r\n")),
        (".jsonl", lines([REPLIES[0], {"results": []}])),
        (".jsonl", lines(ALICE.values())),
    ],
    ids=["reply", "sorted memories", "windows", "replies", "memories"],
)
def test_however_it_was_saved_it_is_the_same_grains(embedded, load, extension, text):
    import_file(embedded, MEM0)
    report = load(extension, text.encode())
    assert (report.added, report.present) == (0, 4)


def test_what_no_grain_can_hold_is_reported_and_the_rest_moves(embedded, load):
    report = load(
        ".json",
        saved(
            COFFEE | {"id": "nan", "metadata": {"score": float("nan")}},
            COFFEE | {"id": "long", "memory": "x" * 2**20},
            COFFEE | {"id": "half", "memory": "\ud83d"},
            COFFEE | {"id": "local", "updated_at": "2024-05-08T12:00", "categories": ["food"]},
            next="page 2",
            summary="unknown",
            relations=[{"source": "alice", "relationship": "likes", "target": "tea"}, {}],
        ),
    )
    assert report.added == 3 and list(losses(report).values()) == [1, 2, 1, 1, 1, 1]
    assert "nan (context.score: must be finite" in report.left_out[0].places[0]
    assert "context" not in record(embedded, "nan", "user:alice").fields
    assert record(embedded, "local", "user:alice").fields["tags"] == ["food"]
    [triple] = embedded.graph.triples(subject="alice", namespace="user:alice")
    assert triple.fields["object"] == "tea"
    [cut] = load(".json", saved(*(COFFEE | {"id": str(n)} for n in range(20)))).left_out
    assert "top_k" in cut.what


@pytest.mark.parametrize(
    ("extension", "data", "message"),
    [
        (".json", MEM0.read_bytes()[:-40], r"line \d+: is not valid JSON"),
        (".json", repr(REPLIES[0]).encode(), "not valid JSON"),
        (".json", MEM0.read_text().encode("utf-16"), "not UTF-8"),
        (".json", b"", "neither a reply"),
        (".json", b'[{"grain_type": "event"}]', r"\.jsonl"),
        (".json", b"[" * 100_000, "neither a reply"),
        (".json", b'{"results": [' + b"[" * 100_000, "nested deeper"),
        (".json", b'{"results": ["' + b"x" * 2**25, "16 MiB"),
        (".json", saved(COFFEE, {"id": "7"}), "memory 7: memory: is missing"),
        (".json", saved(COFFEE | {"user_id": ["a", "b"]}), "user's id: must be text"),
        (".jsonl", ENGRAVA.read_bytes()[:-40], "line 18: is not valid JSON"),
        (".jsonl", ENGRAVA.read_bytes() + b"{}", "line 19: is not a line of an Engrava"),
    ],
    ids=range(12),
)
def test_a_file_that_is_not_well_formed_is_refused_whole(refusal, extension, data, message):
    assert re.search(message, str(refusal(extension, data)))


def test_thoughts_keep_their_edges_actions_and_vectors(embedded):
    report = import_file(embedded, ENGRAVA)
    leak, cache, fix = (record(embedded, id) for id in ("leak", "cache", "fix"))
    metadata = {"build": 2**63 - 1, "hours": 1, "share": 1.0, "host": {"zone": "Zürich"}}
    assert exact(leak.fields["context"]) == exact(metadata)
    assert leak.fields["created_at"] == epoch_ms("2025-03-01T10:00Z")
    assert (leak.fields["confidence"], leak.fields["session_id"]) == (0.9, "s1")
    assert embedded.recall("growth")[0].grain == leak
    assert embedded.recall(vector=EAST, mode="vector")[0].grain == leak
    assert embedded.recall("Oslo announcement") == []
    assert len(embedded.recall("Oslo announcement", include_expired=True)) == 2
    assert (fix.type, record(embedded, "notes").fields["goal_state"]) == ("goal", "satisfied")
    assert record(embedded, "why").fields["derived_from"] == [leak.hash]

    edges = embedded.graph.walk(fix.hash, through=["belief"]).edges
    assert {(edge.source, edge.relation, edge.target) for edge in edges} == {
        (fix.hash, "depends_on", cache.hash),
        (leak.hash, "associated", cache.hash),
        (cache.hash, "associated", leak.hash),
    }
    failed = embedded.actions.explain(status="failed")
    assert (failed.grain.fields["context"], failed.because) == ({"exit": 3}, [cache])
    assert embedded.worth(cache.hash).failures == 1
    assert [re.sub(r".*: |,.*", "", what) for what in losses(report)] == [
        *("counts of reads", "pinned", "edges between the thoughts of different owners")
    ]


@pytest.mark.parametrize(
    ("embedder", "dimensions", "carried"),
    [
        ("Other/Compass", 4, 2),
        ("https://models.test/v1#compass", 4, 2),
        ("tiny/compass-v2", 4, 0),
        ("tiny/compass", 8, 0),
        ("none", 8, 0),
    ],
)
def test_vectors_move_only_to_the_same_model(embedder, dimensions, carried):
    move = Move(None, False, embedder, dimensions)
    with ENGRAVA.open("rb") as file:
        assert sum(bool(e.transfer.draft.vector) for e in engrava.read(file, move)) == carried
    assert (
        sum(lost.count for what, lost in move.left_out.items() if "vector" in what) == 2 - carried
    )


@pytest.mark.parametrize("files", [(ENGRAVA, LATER), (LATER, ENGRAVA)], ids=["in order", "not"])
def test_a_later_snapshot_gives_new_versions(embedded, files):
    import_file(embedded, files[0])
    current = embedded.count(include_expired=True)
    report = import_file(embedded, files[1])
    assert (report.conflicts, report.protected) == (0, 0) and report.updated
    assert embedded.count(include_expired=True) == current
    versions = embedded.history(record(embedded, "cache").hash)
    assert [grain.fields["content"].split()[-1] for grain in versions] == ["emptied", "seldom"]
    assert record(embedded, "e1").fields["object"] == versions[-1].hash
    states = embedded.history(record(embedded, "a2").hash)
    assert [g.fields["action_status"] for g in states] == ["planned", "executing", "confirmed"]
    assert len(embedded.history(record(embedded, "leak").hash)) == 1
    assert [import_file(embedded, path).added for path in files] == [0, 0]


def test_a_snapshot_with_its_times_respelled_is_the_same_grains(embedded, load):
    import_file(embedded, ENGRAVA)
    assert load(".jsonl", ENGRAVA.read_bytes().replace(b"+00:00", b"Z")).added == 0


def test_an_edit_made_here_stands_until_mem0_has_a_newer_one(embedded, load):
    load(".json", saved(COFFEE))
    first = record(embedded, COFFEE["id"], "user:alice").hash
    embedded.supersede(first, {"content": "Likes tea"}, namespace="user:alice")
    embedded.forget(first, namespace="user:alice")
    assert load(".json", saved(COFFEE)).refused == 1
    assert texts(embedded.scan(namespace="user:alice")) == ["Likes tea"]
    newer = COFFEE | {"memory": "Likes cocoa", "updated_at": "2099-01-01T00:00Z"}
    assert load(".json", saved(newer)).updated == 1
    assert texts(embedded.scan(namespace="user:alice")) == ["Likes cocoa"]


def test_the_command_tells_what_it_left_out(tmp_path):
    store = ("--data", tmp_path / "data", "--embedder", "none")
    out = run_here("import", ENGRAVA, *store).ok()
    assert "different owners: 1, first at line 14, edge e4" in out
    assert len(run_here("import", MEM0, *store, "--json").json()["left_out"]) == 3


_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(_values, max_size=4), st.integers(1, 9), st.booleans())
def test_a_stream_reads_what_json_does_wherever_it_is_cut(values, chunk_bytes, escaped):
    stream = json_stream.JsonStream(io.BytesIO(json.dumps(values, ensure_ascii=escaped).encode()))
    with mock.patch.object(json_stream, "_CHUNK_BYTES", chunk_bytes):
        assert repr([stream.value() for _ in stream.items()]) == repr(values)


@given(st.data(), _values)
def test_any_value_in_any_field_gives_a_grain_a_report_or_a_clean_error(data, value):
    rows = [json.loads(line) for line in ENGRAVA.read_text("utf-8").splitlines()]
    memory = dict(COFFEE, categories=[], expiration_date=None)
    for target in (data.draw(st.sampled_from(rows[1:]))["data"], memory):
        target[data.draw(st.sampled_from(sorted(target)))] = value
    for read, text, count in ((engrava.read, lines(rows), 15), (mem0.read, lines([memory]), 1)):
        move = Move(None, True, "none", 0)
        try:
            entries = list(read(io.BytesIO(text.encode()), move))
        except grainmesh.InvalidArgument as error:
            assert str(error).startswith("line ")
        else:
            assert len(entries) == count or any(
                re.match("Left out: (records|edges|actions)", what) for what in move.left_out
            )
