"""Time queries and the graph: embedded, served, with asyncio and on a cluster."""

import time
from datetime import UTC, datetime

import pytest

import grainmesh
from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from tests.support import files
from tests.support.grains import ADDRESS, belief, hashes
from tests.support.graphs import Y2020, Y2021_MS, Y2023, add, every_read, said, tell


def test_what_was_true_and_what_was_known(shared, ns):
    paris = add(shared, "Paris", valid_from=Y2020, **ns)
    learned_ms = shared.get(paris, **ns).stored_at
    time.sleep(0.002)
    rome = shared.supersede(paris, {"object": "Rome", "valid_from": Y2023}, vector=[1, 0], **ns)

    assert every_read(shared, **ns) == every_read(shared, valid_at=Y2023, **ns) == [rome]
    for in_2021 in ("2021-01-01T01:00:00+01:00", datetime(2021, 1, 1, tzinfo=UTC), Y2021_MS):
        assert every_read(shared, valid_at=in_2021, **ns) == [paris]
    assert every_read(shared, valid_at="1969-07-20T20:17:00Z", **ns) == []
    assert every_read(shared, known_at=learned_ms, valid_at=Y2023, **ns) == [paris]
    for too_early in (learned_ms - 1, 0, -1):
        assert every_read(shared, known_at=too_early, **ns) == []
    across = shared.recall(valid_at=Y2021_MS, namespaces=[ns["namespace"], "empty"])
    assert hashes(across) == [paris]

    shared.forget(paris, **ns)
    assert every_read(shared, known_at=learned_ms, **ns) == []


def test_expired_and_retracted_grains_stay_out_unless_asked_for(shared, ns):
    expired, wrong = add(shared, "Oslo", valid_to=Y2020, **ns), add(shared, "Lima", **ns)
    planned = add(shared, "Mars", valid_from="2100-01-01T00:00:00Z", **ns)
    shared.set_verification(wrong, "retracted", **ns)

    assert every_read(shared, **ns) == [planned]
    assert every_read(shared, include_expired=True, **ns) == sorted([planned, expired])
    assert every_read(shared, include_retracted=True, **ns) == sorted([planned, wrong])
    assert every_read(shared, where={"verification_status": "retracted"}, **ns) == [wrong]
    assert every_read(shared, where={"valid_to": {"lt": Y2023}}, **ns) == [expired]
    assert every_read(shared, where={"verification_status": {"ne": "verified"}}, **ns) == [planned]

    everything = [expired, wrong, planned]
    changes = shared.watch(type="belief", kinds=["added"], **ns)
    assert [next(changes).hash for _ in everything] == everything
    assert [transfer.hash for transfer in shared.export_transfers(**ns)] == everything
    assert sorted(shared.forget_subject("john", **ns).erased) == sorted(everything)
    assert shared.count(**ns) == 0


def test_an_import_is_known_from_its_own_time_unless_it_says_otherwise(shared, ns):
    old, told, retracted = (files.foreign_blob(ca=number) for number in (1, 2, 3))
    transfers = [
        Transfer(Draft(old)),
        Transfer(Draft(told), known_from=Y2020, retractions=[Y2023, Y2021_MS]),
        Transfer(Draft(retracted), known_from=Y2020, verification_status="retracted"),
    ]
    shared.import_transfers(transfers, **ns)
    for known_at, blobs in [(Y2020, [told]), (Y2021_MS, []), (Y2023, [told]), (None, [told, old])]:
        assert [grain.blob for grain in shared.scan(known_at=known_at, **ns)] == blobs
    exported = list(shared.export_transfers(**ns))[1]
    assert (exported.known_from, exported.retractions) == (
        transfers[1].known_from,
        transfers[1].retractions,
    )


def test_triples_walks_and_paths(shared, ns):
    graph = shared.graph
    knows, works, lies = tell(shared, ns, "ann knows bob", "bob works_at acme", "acme in Oslo")
    [guess] = tell(shared, ns, "ann visits Oslo", confidence=0.2, valid_to=1000)
    sized = shared.add("belief", belief("acme", "has", {"staff": 12}), **ns)
    tell(shared, {"namespace": "another"}, "ann knows eve")

    assert hashes(graph.triples("ann", **ns)) == [knows]
    assert hashes(graph.triples(object="Oslo", valid_at=0, page_size=1, **ns)) == [guess, lies]
    assert hashes(graph.triples(relation="works_at", consistency="local", **ns)) == [works]
    assert hashes(graph.triples(object={"staff": 12}, **ns)) == [sized]

    around = graph.walk("bob", **ns)
    assert {node.id: (node.kind, node.depth) for node in around.nodes} == {
        "bob": ("name", 0),
        "ann": ("name", 1),
        "acme": ("name", 1),
        "Oslo": ("name", 2),
        f"{sized}#object": ("value", 2),
    }
    assert {edge.grain.hash for edge in around.edges} == {knows, works, lies, sized}
    assert around.cut is None
    assert said(graph.walk(["bob", "Oslo"], depth=1, direction="in", **ns).edges) == [
        "acme in Oslo",
        "ann knows bob",
    ]
    assert graph.walk("bob", depth=0, **ns).edges == []
    assert graph.walk("bob", limit=3, **ns).cut == "limit"
    assert graph.walk("bob", per_node=1, **ns).cut == "per_node"

    assert hashes(graph.path("Oslo", "ann", **ns).edges) == [lies, works, knows]
    assert hashes(graph.path("ann", "Oslo", valid_at=0, **ns).edges) == [guess]
    sure = {"confidence": {"gt": 0.5}}
    assert len(graph.path("ann", "Oslo", valid_at=0, where=sure, **ns).edges) == 3
    for options, cut in [
        ({"direction": "in"}, None),
        ({"max_depth": 2}, None),
        ({"limit": 1}, "limit"),
    ]:
        missed = graph.path("ann", "Oslo", **options, **ns)
        assert (bool(missed), missed.cut) == (False, cut)


def test_links_and_conflicts(shared, ns):
    oslo, rome = tell(shared, ns, "ann in Oslo", "ann in Rome")
    link = {"hash": rome, "relation_type": "refutes"}
    why = shared.add("reasoning", {"premises": [oslo, ADDRESS], "related_to": [link]}, **ns)
    [found] = shared.graph.conflicts("ann", **ns)
    assert (found.subject, found.relation, hashes(found.beliefs)) == ("ann", "in", [rome, oslo])

    shared.set_verification(oslo, "retracted", **ns)
    assert list(shared.graph.conflicts(**ns)) == []
    links = shared.graph.links(why, page_size=1, **ns)
    assert {(x.relation, x.target, x.grain.verification_status) for x in links} == {
        ("premises", oslo, "retracted"),
        ("refutes", rome, "unverified"),
    }
    assert hashes(shared.graph.links(rome, direction="in", relations="related_to", **ns)) == [why]
    assert list(shared.graph.links(rome, direction="out", **ns)) == []
    assert len(shared.graph.path(oslo, rome, **ns).edges) == 2
    with pytest.raises(grainmesh.NotFound):
        list(shared.graph.links(ADDRESS, **ns))


def test_aliases_and_hyperedges_are_followed(shared, ns):
    graph, entity = shared.graph, shared.primitives.entity
    ann = entity("Ann Lee", "person", aliases=["ann"], **ns)
    bob, acme = entity("Bob", "person", **ns), entity("Acme", "company", **ns)
    deal = shared.primitives.hyperedge("the deal", [ann, bob, acme], **ns)
    ann = shared.supersede(ann, {"entity_aliases": ["ann", "al"]}, **ns)
    oslo, rome = tell(shared, ns, "ann in Oslo", "al in Rome")

    assert hashes(graph.triples("ANN LEE", "in", **ns)) == [rome, oslo]
    assert hashes(graph.triples("al", exact_names=True, **ns)) == [rome]
    assert [found.subject for found in graph.conflicts(**ns)] == ["Ann Lee"]
    assert list(graph.conflicts(exact_names=True, **ns)) == []
    assert [
        (n.id, n.kind, n.grain and n.grain.hash) for n in graph.path("Rome", "bob", **ns).nodes
    ] == [
        ("Rome", "name", None),
        ("Ann Lee", "entity", ann),
        (deal, "hyperedge", deal),
        ("Bob", "entity", bob),
    ]


def test_large_grains_and_long_names_fit_a_reply(shared, ns):
    bulk = "x" * 900_000
    heavy = tell(shared, ns, *(f"hub has part{n}" for n in range(5)), context={"bulk": bulk})
    found = shared.graph.walk("hub", **ns)
    assert (sorted(hashes(found.edges)), found.cut) == (sorted(heavy), None)
    [rivals] = shared.graph.conflicts("hub", **ns)
    assert (len(rivals.beliefs), rivals.total) == (2, 5)

    tell(shared, ns, *(f"book says {n}{bulk}" for n in range(2)))
    found = shared.graph.walk("book", **ns)
    assert (len(found.edges), found.cut) == (1, "size")
