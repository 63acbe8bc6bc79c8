"""The graph at its bounds, and on odd input."""

import grpc
import pytest

import grainmesh
from grainmesh_api import limits
from grainmesh_api.v1 import graph_pb2
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.v1.graph_pb2_grpc import GraphServiceStub
from grainmesh_node.graph import conflicts, paths, walks
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import indexes
from grainmesh_node.storage.database import Snapshot
from grainmesh_router.standalone import serve
from tests.support import files
from tests.support.grains import belief, item
from tests.support.graphs import said, tell
from tests.support.nodes import opened


def test_plain_stubs_get_the_defaults(tmp_path):
    with serve(tmp_path, port=0, embedder="none") as address, grainmesh.connect(address) as db:
        tell(db, {}, "a r b", "b r c", "c r d")
        tell(db, {}, *(f"e r {n}" for n in range(4)), context={"bulk": "x" * 300_000})
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            stub = GraphServiceStub(channel)
            reply = stub.Walk(graph_pb2.WalkRequest(start=["a"]))
            assert [edge.grain.grain.subject for edge in reply.edges] == ["a", "b"]
            reply = stub.Walk(graph_pb2.WalkRequest(start=["e"]))
            assert [edge.HasField("grain") for edge in reply.edges] == [True, True, False, False]
            for selection in (pb.Selection(type="event"), pb.Selection(valid_at=2**62)):
                with pytest.raises(grpc.RpcError) as refusal:
                    stub.Walk(graph_pb2.WalkRequest(start=["a"], selection=selection))
                assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


@pytest.fixture
def reads(monkeypatch):
    reads = []
    for name in ("get", "suffixes"):
        read = getattr(Snapshot, name)
        monkeypatch.setattr(
            Snapshot, name, lambda *given, read=read: reads.append(1) or read(*given)
        )
    return reads


def test_a_hub_costs_nothing_for_its_other_relations_and_its_events(clocked, reads):
    def cost(size):
        ns = {"namespace": f"{size} rounds"}
        tell(clocked, ns, "hub knows ann", "bob knows hub")
        items = []
        for n in range(size):
            triples = [(f"fan{n}", "likes", "hub"), ("hub", "has", f"{n}"), (f"a{n}", "knows", "b")]
            items += [item("belief", **belief(*triple)) for triple in triples]
            items.append(item("event", subject="bob", content=f"{n}"))
        clocked.add_batch(items, **ns)
        reads.clear()
        known = ["bob knows hub", "hub knows ann"]
        assert said(clocked.graph.walk("hub", relations="knows", **ns).edges) == known
        assert said(clocked.graph.walk("bob", depth=1, **ns).edges) == known[:1]
        assert len(list(clocked.graph.triples("hub", "knows", **ns))) == 1
        assert len(list(clocked.graph.triples(relation="knows", object="hub", **ns))) == 1
        return len(reads)

    assert cost(20) == cost(200)


def test_a_namespace_from_before_end_terms_keeps_its_layout(tmp_path, monkeypatch):
    insert, index_keys = Transaction.insert, indexes.index_keys

    def as_before(txn, *given, **named):
        insert(txn, *given, **named)
        txn.state.has_end_terms = False

    with opened(tmp_path) as (db, node):
        with monkeypatch.context() as old:
            old.setattr(Transaction, "insert", as_before)
            old.setattr(indexes, "index_keys", lambda *given: index_keys(*given[:-1], False))
            moved, _, _ = tell(db, {}, "ann in Oslo", "ann knows bob", "bob in Rome")
        tell(db, {}, "cat knows ann")
        db.supersede(moved, {"object": "Rome"})
        assert said(db.graph.walk("ann", relations="in").edges) == ["ann in Rome", "bob in Rome"]
        assert len(list(db.graph.triples(relation="knows", object="ann"))) == 1
        assert db.count(where={"subject": "ann"}, include_superseded=True) == 3
        db.forget_subject("ann")
        assert db.count(include_superseded=True) == 1
        assert not node.verify().problems


def test_a_walk_reads_as_much_beside_any_hub_and_in_any_namespace(clocked, reads):
    def cost(size):
        ns = {"namespace": f"{size} fans"}
        tell(
            clocked,
            ns,
            *(f"fan{n} likes tea" for n in range(size)),
            "fan0 knows bob",
            "bob in Oslo",
        )
        reads.clear()
        found = clocked.graph.walk("fan0", limit=20, **ns)
        assert "bob in Oslo" in said(found.edges)
        assert {node.id for node in found.nodes if node.cut} == {"tea"}
        assert len(clocked.graph.path("fan1", "Oslo", limit=30, **ns).edges) == 4
        return len(reads)

    assert cost(100) == cost(2000)


def test_a_search_that_finds_nothing_new_gives_up(clocked, ns, monkeypatch):
    monkeypatch.setattr(walks, "MAX_READS", 10)
    monkeypatch.setattr(paths, "MAX_READS", 10)
    tell(clocked, ns, *(f"hub had {n}" for n in range(30)), valid_to=1)
    assert (
        clocked.graph.walk("hub", **ns).cut
        == clocked.graph.path("hub", "hub2", direction="out", **ns).cut
        == "work"
    )
    for number in range(30):
        clocked.add_batch(
            [item("event", subject="busy", content="x"), item("belief", **belief(str(number)))],
            **ns,
        )
        clocked.wait(1)
    monkeypatch.setattr(walks, "MAX_READS", 3)
    assert clocked.graph.walk("busy", through="about", where={"type": "belief"}, **ns).cut == "work"


def test_conflicts_are_found_across_empty_pages_and_behind_repeats(clocked, ns, monkeypatch):
    monkeypatch.setattr(conflicts, "_MAX_EXAMINED", 3)
    monkeypatch.setattr(limits, "MAX_PAGE_RESULTS", 4)
    [odd] = tell(clocked, ns, "ann in Rome")
    tell(clocked, ns, *["ann in Oslo"] * 9)
    clocked.wait(1)
    tell(clocked, ns, *(f"fan{n} likes tea" for n in range(10)))
    [found] = clocked.graph.conflicts(**ns)
    assert (len(found.beliefs), found.beliefs[-1].hash, found.total) == (4, odd, 10)


def test_foreign_blobs_with_odd_fields_do_no_harm(clocked, ns):
    [plain] = tell(clocked, ns, "a r b")
    odd = [{"s": ["a"], "r": "r", "o": "c"}, {"s": "a", "r": 1}, {"s": "a", "r": "r", "o": ["b"]}]
    odd += [
        {"df": plain, "rt": [1, {"h": 2}, {"h": plain, "rl": []}]},
        {"rt": "x", "df": [[plain]]},
    ]
    addresses = [clocked.put_blob(files.foreign_blob(**fields), **ns) for fields in odd]
    found = clocked.graph.walk(["a", *addresses], through=["belief", "link"], **ns)
    assert sorted(edge.relation for edge in found.edges) == ["derived_from", "r", "r", "related_to"]
    assert [found.total for found in clocked.graph.conflicts(**ns)] == [2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": ""}, "start.*empty"),
        ({"start": []}, "start.*empty"),
        ({"start": None}, "start.*needs a name"),
        ({"start": 7}, "start"),
        ({"depth": 33}, "depth.*from 0 to 32"),
        ({"limit": 10_001}, "limit.*10,000"),
        ({"direction": "up"}, "direction.*out, in, both"),
        ({"relations": []}, "relations.*empty"),
        ({"through": "beliefs"}, "through.*belief, link"),
        ({"where": {"confidense": 1}}, "confidence"),
    ],
)
def test_bad_arguments_are_named(clocked, options, cause):
    with pytest.raises(grainmesh.InvalidArgument, match=cause):
        clocked.graph.walk(**{"start": "a"} | options)
