"""Asks the same questions of both namespaces in turn, checks each answer, and compares."""

import random
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import grainmesh
from grainmesh_api.graph import Subgraph
from grainmesh_bench.graph.corpus import BUSY, CHANGED_AT, FRIENDS, HUB, Corpus
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.scale.processes import scratch_folder
from grainmesh_bench.timing import measure

_MAX_RATIO = 2.0
_HUB_EDGES = 50
_TURNS = 3
_FEW_CALLS = 3


class Question(NamedTuple):
    name: str
    inputs: Sequence[Any]
    call: Callable[[Any], Any]
    is_right: Callable[[Any, Any], bool]
    bounded: bool = True  # its cost should not depend on the namespace's size


def _walks(corpus: Corpus, people: list[str]) -> Iterator[Question]:
    walk = corpus.db.graph.walk

    def reached(found: Subgraph) -> set[str]:
        return {node.id for node in found.nodes}

    def is_cut(_: object, found: Subgraph) -> bool:
        return (len(found.edges), found.cut) == (_HUB_EDGES, "limit")

    def is_forward(person: str, found: Subgraph) -> bool:
        return reached(found) == corpus.within(person, 2) and not found.cut

    yield Question("two hops out", people, lambda p: walk(p, direction="out"), is_forward)
    yield Question(
        "two hops both ways",
        people,
        walk,
        lambda person, found: reached(found) > corpus.within(person, 2) and not found.cut,
    )
    yield Question(
        "two hops out, at a valid time",
        people,
        lambda person: walk(person, direction="out", valid_at=CHANGED_AT),
        is_forward,
    )
    yield Question(
        f"two hops from a hub, {_HUB_EDGES} edges",
        [HUB] * len(people),
        lambda hub: walk(hub, limit=_HUB_EDGES),
        is_cut,
    )
    yield Question(
        f"two hops through a hub, {_HUB_EDGES} edges",
        [f"fan {number % corpus.rounds}" for number in range(len(people))],
        lambda fan: walk(fan, limit=_HUB_EDGES),
        is_cut,
    )
    yield Question(
        "two hops from a hub, by a common relation it lacks",
        [HUB] * _FEW_CALLS,
        lambda hub: walk(hub, relations="knows"),
        lambda _, found: not found.edges and not found.cut,
    )
    yield Question(
        "two hops from the subject of many events",
        [BUSY] * _FEW_CALLS,
        walk,
        lambda _, found: reached(found) == {BUSY, "the fleet", "a pager"},
    )


def _other_graph_calls(corpus: Corpus, people: list[str]) -> Iterator[Question]:
    graph, friends = corpus.db.graph, corpus.friends
    yield Question(
        "triples of a subject",
        people,
        lambda person: list(graph.triples(person)),
        lambda person, found: sorted(g.fields["object"] for g in found) == sorted(friends[person]),
    )
    yield Question(
        "path of up to three hops",
        [(person, friends[friends[friends[person][0]][1]][2]) for person in people],
        lambda ends: graph.path(*ends, direction="out"),
        lambda ends, path: bool(path) and path.nodes[-1].id == ends[1] and len(path.edges) <= 3,
    )
    yield Question(
        "path across a hub",
        [f"fan {number % (corpus.rounds - 1) + 1}" for number in range(len(people))],
        lambda fan: graph.path(fan, "fan 0"),
        lambda _, path: [node.id for node in path.nodes[1:]] == [HUB, "fan 0"],
    )
    yield Question(
        "links of a grain",
        corpus.premises,
        lambda address: list(graph.links(address)),
        lambda _, found: [link.relation for link in found] == ["premises", "derived_from"],
    )
    yield Question(
        "conflicts of a subject",
        people,
        lambda person: list(graph.conflicts(person)),
        lambda p, found: [c.total for c in found] == [FRIENDS] * (len(set(friends[p])) > 1),
    )


def _time_queries(corpus: Corpus, calls: int) -> Iterator[Question]:
    db, midway_ms, half = corpus.db, corpus.midway_ms, corpus.rounds // 2
    yield Question(
        "a subject at a valid time",
        corpus.changed,
        lambda p: list(db.scan(where={"subject": f"home of {p}"}, valid_at=CHANGED_AT - 1)),
        lambda _, found: [grain.fields["object"] for grain in found] == ["Paris"],
    )
    yield Question(
        "keyword recall at a known time",
        [f"host{number % half}" for number in range(calls)],
        lambda host: db.recall(host, mode="keyword", known_at=midway_ms),
        lambda host, hits: [hit.grain.fields["content"].split()[-1] for hit in hits] == [host] * 2,
    )
    yield Question(
        "the newest ten, known halfway through the load",
        range(calls),
        lambda _: next(db.scan(page_size=10, known_at=midway_ms)),
        lambda _, grain: grain.hash in corpus.batch_before_midway,
    )
    yield Question(
        "count, with a tenth expired",
        range(_FEW_CALLS),
        lambda _: db.count(),
        lambda _, count: count == 2 + 9 * corpus.rounds + 2 * len(corpus.changed),
        bounded=False,
    )
    yield Question(
        "count at a known time",
        range(1),
        lambda _: db.count(known_at=midway_ms),
        lambda _, count: count == corpus.known_midway,
        bounded=False,
    )


def _questions(corpus: Corpus, calls: int, seed: int) -> Iterator[Question]:
    people = random.Random(seed).choices(corpus.people, k=calls)
    yield from _walks(corpus, people)
    yield from _other_graph_calls(corpus, people)
    yield from _time_queries(corpus, calls)


def _p50_ms(question: Question) -> float:
    return measure(*question[:4]).p50_ms


def run(small: int, large: int, calls: int, seed: int, parent: Path | None) -> Iterator[Figure]:
    with (
        scratch_folder(parent) as scratch,
        grainmesh.open(scratch / "small", embedder="none") as small_db,
        grainmesh.open(scratch / "large", embedder="none") as large_db,
    ):
        corpora = Corpus(small_db, small, seed), Corpus(large_db, large, seed)
        for pair in zip(*(_questions(corpus, calls, seed) for corpus in corpora), strict=True):
            name = pair[0].name
            # The first turn reads grains for the first time, which a small namespace soon cannot.
            first, *turns = [list(map(_p50_ms, pair)) for _ in range(_TURNS + 1)]
            times_ms = [statistics.median(times) for times in zip(*turns, strict=True)]
            for corpus, time_ms in zip(corpora, times_ms, strict=True):
                yield Figure(f"{name}: {corpus.size:,} grains, p50", time_ms, "ms")
            yield Figure(f"{name}: {large:,} grains, first turn, p50", first[1], "ms")
            if pair[0].bounded:
                yield Figure(f"{name}: large to small", times_ms[1] / times_ms[0], "x", _MAX_RATIO)
