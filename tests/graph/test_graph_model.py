"""Graph answers against a twin that lists every edge, and searches the list."""

import pytest

from tests.support.grains import belief, hashes
from tests.support.timeline import NAMES, RELATIONS, Timeline, end_of, start_of

ENTITIES = {"Ann Lee": ["ann", "bob"], "Cy Wu": ["cy"]}
KINDS = ["belief", "link", "member", "about"]
EVERY_RELATION = [*RELATIONS, "premises", "derived_from", "supports", "member", "subject"]


def make(timeline):
    chance, known = timeline.chance, list(timeline.rows)[1:]
    made = [row["fields"].get("subject") for row in timeline.rows.values()]
    roll, some = chance.random(), chance.sample(known, min(3, len(known)))
    if roll < 0.15 and (missing := [name for name in ENTITIES if name not in made]):
        marks = {"primitive": "entity", "entity_aliases": ENTITIES[missing[0]]}
        return "belief", belief(missing[0], "is_a", "person", **marks)
    if roll < 0.25 and len(some) == 3:
        members = [{"hash": address} for address in some]
        return "belief", belief("team", "joins", "three", primitive="hyperedge", related_to=members)
    if roll < 0.4:
        return "reasoning", {"premises": some[:2], "subject": chance.choice(NAMES)}
    if roll < 0.5 and some:
        support = [{"hash": some[0], "relation_type": "supports"}]
        return "event", timeline.triple() | {"related_to": support}
    return "belief", timeline.triple()


def references(row):
    fields = row["fields"]
    found = [(key, a) for key in ("derived_from", "premises") for a in fields.get(key, ())]
    return found + [
        (x.get("relation_type", "member"), x["hash"]) for x in fields.get("related_to", ())
    ]


def is_triple(row):
    return row["type"] == "belief" and "primitive" not in row["fields"]


class Twin:
    def __init__(self, timeline, moment, exact_names):
        self.known, self.seen = timeline.known(**moment), timeline.seen(**moment)
        self.holding = {row["line"]: row["hash"] for row in self.seen}
        self.ids = {}
        for row in [] if exact_names else self.seen:
            if row["fields"].get("primitive") == "entity":
                versions = [a for a, other in self.known.items() if other["line"] == row["line"]]
                name = row["fields"]["subject"]
                self.ids |= dict.fromkeys([*ENTITIES[name], *versions], name)

    def id_of(self, text):
        return self.ids.get(text, text)

    def edges(self, named, relations, through):
        found, id_of = set(), self.id_of
        for row in self.seen + [self.known[a] for a in named if a in self.known]:
            fields, address = row["fields"], row["hash"]
            if is_triple(row) and row in self.seen:
                ends = id_of(fields["subject"]), id_of(fields["object"])
                found.add((ends[0], fields["relation"], ends[1], "belief", address))
            for relation, target in references(row):
                if target not in self.known:
                    continue
                if relation != "member" and id_of(address) != id_of(target):
                    found.add((id_of(address), relation, id_of(target), "link", address))
                if relation == "member" and (now := self.holding.get(self.known[target]["line"])):
                    found.add((address, relation, id_of(now), "member", address))
            for key in ("subject", "object"):
                if key in fields and "primitive" not in fields:
                    found.add((address, key, id_of(fields[key]), "about", address))
        kinds = through or KINDS[:3]
        return {e for e in found if e[3] in kinds and (not relations or e[1] in relations)}


def steps(edges, direction):
    for edge in edges:
        if direction != "in" or edge[3] == "member":
            yield edge[0], edge[2], edge
        if direction != "out" or edge[3] == "member":
            yield edge[2], edge[0], edge


def distances(edges, direction, start, depth):
    far = {start: 0}
    for hop in range(1, depth + 1):
        far = {there: hop for here, there, _ in steps(edges, direction) if here in far} | far
    return far


def plain(edge):
    assert edge.grain.hash == edge.hash
    return edge.source, edge.relation, edge.target, edge.kind, edge.hash


def questions(timeline, count):
    chance = timeline.chance
    for _ in range(count):
        moment, exact = timeline.moment(), chance.random() < 0.2
        yield Twin(timeline, moment, exact), {"namespace": timeline.namespace, **moment}, exact


def random_steps(chance):
    return {
        "direction": chance.choice(["out", "in", "both", "both"]),
        "relations": chance.choice([None, None, chance.sample(EVERY_RELATION, 4)]),
        "through": chance.choice([None, KINDS, chance.sample(KINDS, 2)]),
    }


@pytest.fixture(scope="module", params=range(6))
def timeline(request, clocked):
    return Timeline(clocked, request.param).run(70, make)


def test_walks(clocked, timeline):
    chance, cuts = timeline.chance, set()
    for twin, options, exact in questions(timeline, 60):
        start = chance.choice(chance.choice([NAMES, list(timeline.rows)]))
        how, depth = random_steps(chance), chance.randint(0, 4)
        edges = twin.edges([start], how["relations"], how["through"])
        far = distances(edges, how["direction"], twin.id_of(start), depth)
        near = {node for node, hops in far.items() if hops < depth}
        expected = {edge for here, _, edge in steps(edges, how["direction"]) if here in near}
        options |= {"depth": depth, "exact_names": exact, **how}

        whole = clocked.graph.walk(start, **options)
        assert sorted(map(plain, whole.edges)) == sorted(expected), (start, options)
        assert {node.id: node.depth for node in whole.nodes} == far
        assert not whole.cut and not any(node.cut for node in whole.nodes)

        limit = chance.randint(1, 8)
        part = clocked.graph.walk(start, limit=limit, **options)
        assert part.edges == whole.edges[:limit]
        assert part.cut == ("limit" if len(expected) > limit else None)
        cuts.add(part.cut)
        for node in part.nodes:
            own = {edge for here, _, edge in steps(expected, how["direction"]) if here == node.id}
            assert node.cut or node.depth == depth or own <= set(map(plain, part.edges))
    assert cuts == {None, "limit"}


def test_paths(clocked, timeline):
    chance, lengths = timeline.chance, set()
    for twin, options, exact in questions(timeline, 100):
        ends = [chance.choice(chance.choice([NAMES, NAMES, list(timeline.rows)])) for _ in "ab"]
        how, depth = random_steps(chance), chance.randint(1, 7)
        edges = twin.edges(ends, how["relations"], how["through"])
        source, target = map(twin.id_of, ends)
        hops = distances(edges, how["direction"], source, depth).get(target)

        path = clocked.graph.path(*ends, max_depth=depth, exact_names=exact, **how, **options)
        assert (len(path.edges) if path else None, path.cut) == (hops, None), (ends, how, options)
        lengths.add(hops)
        if path:
            ids = [node.id for node in path.nodes]
            assert (ids[0], ids[-1]) == (source, target)
            taken = zip(ids[:-1], ids[1:], map(plain, path.edges), strict=True)
            assert set(taken) <= set(steps(edges, how["direction"]))
    assert lengths >= {None, 1, 2, 3}


def test_triples_and_links(clocked, timeline):
    chance = timeline.chance
    for twin, options, exact in questions(timeline, 50):
        options["page_size"] = chance.randint(1, 3)
        choices = {"subject": NAMES, "relation": RELATIONS, "object": NAMES}
        asked = {key: chance.choice(one) for key, one in choices.items() if chance.random() < 0.4}
        expected = [
            row["hash"]
            for row in reversed(twin.seen)
            if row["type"] == "belief"
            and all(twin.id_of(row["fields"][key]) == twin.id_of(asked[key]) for key in asked)
        ]
        assert hashes(clocked.graph.triples(**asked, exact_names=exact, **options)) == expected

        for row in chance.sample(list(twin.known.values()), min(3, len(twin.known))):
            if (address := row["hash"]) and row["type"] != "consent":
                out = [(address, r, a) for r, a in references(row) if a in twin.known]
                into = [
                    (x["hash"], r, a) for x in twin.seen for r, a in references(x) if a == address
                ]
                found = clocked.graph.links(address, **options)
                assert sorted((x.source, x.relation, x.target) for x in found) == sorted(out + into)


def test_conflicts(clocked, timeline):
    chance, count = timeline.chance, 0
    for _ in range(30):
        moment = {key: value for key, value in timeline.moment().items() if key.endswith("_at")}
        twin = Twin(timeline, moment, exact_names=False)
        subject = chance.choice([None, None, *NAMES[:2]])
        beliefs = [
            (twin.id_of(f["subject"]), f["relation"], twin.id_of(f["object"]), row)
            for row in reversed(twin.seen)
            if is_triple(row) and (f := row["fields"])
        ]
        expected = {}
        for *topic, said, row in beliefs:
            if (subject is None or topic[0] == twin.id_of(subject)) and any(
                other_topic == topic
                and other_said != said
                and max(start_of(row), start_of(other)) < min(end_of(row), end_of(other))
                for *other_topic, other_said, other in beliefs
            ):
                expected.setdefault(tuple(topic), []).append(row["hash"])
        options = {"page_size": chance.randint(1, 2), "namespace": timeline.namespace, **moment}
        found = clocked.graph.conflicts(subject, **options)
        told = [((one.subject, one.relation), hashes(one.beliefs)) for one in found]
        assert sorted(told) == sorted(expected.items()), moment
        count += len(told)
    assert count
