import asyncio
import math
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import UUID

import pytest
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

import grainmesh
from grainmesh.langgraph import GrainmeshSaver, GrainmeshStore
from tests.langgraph_adapters.graphs import thread
from tests.langgraph_adapters.test_saver import put
from tests.support.byte_scan import Scanner
from tests.support.guarded import Door
from tests.support.processes import serving

LABELS = ["foo", "foobar", "caf\u00e9", "cafe\u0301"]
SCALARS = [None, True, 0, 1, 1.0, 2, 2**63 - 1, "a", "2", "caf\u00e9", "cafe\u0301", "\ufeffa"]


def embed(texts):
    return [[random.Random(f"{n}{text}").uniform(-1, 1) for n in range(8)] for text in texts]


def shown(item):
    """By repr, in which 1, 1.0 and True differ."""
    return item and (item.namespace, item.key, repr(sorted(item.value.items())))


class Chance(random.Random):
    def path(self, least=1, labels=LABELS):
        return tuple(self.choices(labels, k=self.randint(least, 2)))

    def part(self):
        one = self.choice(SCALARS)
        return self.choice([one, one, one, [one], {"in": one}])

    def value(self):
        parts = {name: self.part() for name in self.sample(["x", "y", "a.b"], self.randint(0, 3))}
        return parts | {"n": self.randrange(5)}

    def filter(self):
        name, ordering = self.choice(["x", "a.b"]), self.choice(["$gt", "$gte", "$lt", "$lte"])
        tests = [{name: self.part()}, {name: {self.choice(["$eq", "$ne"]): self.part()}}]
        return self.choice([None, *tests, {"n": {ordering: 2}}, {"n": self.randrange(5)}])

    def put(self):
        return PutOp(self.path(), self.choice(LABELS[1:]), self.choice([None, *[self.value()] * 3]))


@pytest.mark.parametrize("seed", [1, 2])
def test_it_agrees_with_the_in_memory_store(shared, space, seed):
    chance, ours, held = Chance(seed), GrainmeshStore(shared, namespace=space), {}
    for _ in range(80):
        # A new one each time, since it goes on listing a namespace that was emptied or only read.
        theirs = InMemoryStore()
        theirs.batch(held.values())
        terms = {
            "prefix": chance.path(0, [*LABELS, "*"]),
            "suffix": chance.path(0, [*LABELS, "*"])[:1],
            "max_depth": chance.choice([None, 1, 2]),
            "offset": chance.randrange(2),
            "limit": chance.choice([2, 100]),
        }
        assert ours.list_namespaces(**terms) == theirs.list_namespaces(**terms)

        prefix, filter = chance.path(0)[: chance.randrange(3)], chance.filter()
        found = ours.search(prefix, filter=filter, limit=100)
        wanted = theirs.search(prefix, filter=filter, limit=100)
        assert sorted(map(shown, found)) == sorted(map(shown, wanted)), filter
        offset = chance.randrange(4)
        assert ours.search(prefix, filter=filter, limit=3, offset=offset) == found[offset:][:3]

        puts = [chance.put() for _ in range(chance.randint(1, 4))]
        ops = [*puts, *(GetOp(*op[:2]) for op in puts)]
        answers = asyncio.run(ours.abatch(ops)) if chance.random() < 0.2 else ours.batch(ops)
        assert list(map(shown, answers)) == list(map(shown, theirs.batch(ops)))
        held = {k: op for k, op in (held | {op[:2]: op for op in puts}).items() if op.value}


def test_it_ranks_as_the_in_memory_store_does(shared, space):
    chance, index = Chance(3), {"dims": 8, "embed": embed, "fields": ["title", "notes[*]"]}
    ours, held = GrainmeshStore(shared, namespace=space, index=index), {}
    for step in range(50):
        notes = [f"note {step} {number}" for number in range(chance.randrange(4))]
        value = chance.value() | {"title": f"title {step}", "notes": notes}
        op = PutOp(
            chance.path()[:1], chance.choice("abcd"), value, chance.choice([None, ["title"]])
        )
        ours.batch([op])
        held[op[:2]] = op
        theirs = InMemoryStore(index=index)
        theirs.batch(held.values())
        prefix = chance.path(0)[: chance.randrange(2)]
        terms = {"query": str(step), "filter": chance.filter(), "limit": 3, "offset": step % 2}
        found, wanted = asyncio.run(ours.asearch(prefix, **terms)), theirs.search(prefix, **terms)
        assert list(map(shown, found)) == list(map(shown, wanted))
        assert [i.score for i in found] == pytest.approx([i.score for i in wanted], abs=1e-3)


def test_case_3_matches_among_more_than_a_recall_gives(embedded):
    def near(texts):
        return [[1.0, float(text)] for text in texts]

    store = GrainmeshStore(embedded, index={"embed": near, "fields": ["n"]})
    store.batch(PutOp(("a",), str(n), {"n": n / 1000}) for n in range(1103))
    store.put(("a",), "unindexed", {"n": 5}, index=False)
    found = store.search(("a",), query="0", filter={"n": {"$gte": 1.1}})
    assert [item.key for item in found] == ["1100", "1101", "1102", "unindexed"]
    assert [item.score is None for item in found] == [False, False, False, True]
    paged = store.search(("a",), query="0", offset=1001, limit=2)
    assert [item.key for item in paged] == ["1001", "1002"]


def test_case_interleaved_and_racing_writers(shared, space):
    store = GrainmeshStore(shared, namespace=space, index={"fields": ["texts[*]"]})

    def write(number):
        own = (LABELS[number % 2],)
        store.put(own, str(number), {"for": own[0]})
        store.put(("both",), "key", {"texts": [f"word {n}" for n in range(number % 3 + 1)]})
        assert store.get(("both",), "key") and len(store.search(("both",))) == 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(40)))
    for label in LABELS[:2]:
        assert [item.value for item in store.search((label,), limit=99)] == [{"for": label}] * 20
    store.delete(("both",), "key")
    assert shared.count(include_superseded=True, namespace=space) == 40


def test_case_keywords_find_only_the_current_value_in_any_script(shared, space):
    store = GrainmeshStore(shared, namespace=space)

    def scored(query):
        return [item.key for item in store.search((), query=query) if item.score]

    store.put(("a",), "changed", {"text": "line\ncoffee"})
    store.put(("a",), "hidden", {"text": "coffee"}, index=False)
    assert scored("coffee " + "long " * 5000) == ["changed"]
    store.put(("a",), "changed", {"text": "我喜欢机器学习"})
    assert (scored("coffee"), scored("学习")) == ([], ["changed"])


def test_a_deleted_item_leaves_no_version_and_can_be_put_again(embedded, tmp_path):
    store, other = GrainmeshStore(embedded), GrainmeshStore(embedded, namespace="other")
    scanner, place = Scanner(b"firstsecret", b"labelsecret"), (("labelsecret",), "key")
    other.put(("a",), "key", {"text": "second"})
    for text in ("firstsecret", "second"):
        store.put(*place, {"text": text})
    assert scanner.scan(tmp_path)
    store.delete(*place)
    embedded.purge()
    assert scanner.scan(tmp_path) == {} and store.list_namespaces() == []
    assert other.get(("a",), "key").value == {"text": "second"}
    for _ in range(20):
        store.put(*place, {"text": "second"})
        assert store.get(*place).value == {"text": "second"}
        store.delete(*place)
    assert embedded._backend.verify().problems == []


def test_values_that_a_grain_would_change_come_back_as_they_were(embedded):
    store = GrainmeshStore(embedded)
    value = {"when": datetime.now(UTC), 1: b"\xff", "far": math.inf, "text": "e\u0301" * 3}
    for given in (value, {}, {"text": "x " * 500_000}):
        store.put(("a",), "key", given)
        assert store.get(("a",), "key").value == given


def test_any_text_can_be_stored_and_searched_for(embedded):
    store, piled = GrainmeshStore(embedded), "coffee a" + "\u0301" * 300
    for text in (piled, "coffee " + "\U0001d160" * 100_000):  # which NFC makes thrice as long
        store.put(("a",), "key", {"text": text})
        for query in (piled, "coffee \ud83d", " " * 9000 + "coffee"):
            [found] = store.search(("a",), query=query)
            assert found.score and found.value == {"text": text}


def test_values_that_are_not_plain_data_come_back_as_the_page_says(embedded):
    store, day = GrainmeshStore(embedded), datetime(2026, 1, 15)
    store.put(("a",), "key", {"list": [(1,), {2}], "text": [UUID(int=0), day, day.date()]})
    texts = [str(UUID(int=0)), "2026-01-15T00:00:00", "2026-01-15"]
    assert store.get(("a",), "key").value == {"list": [[1], [2]], "text": texts}


def test_case_bad_input_is_named_and_changes_nothing(embedded):
    store, good = GrainmeshStore(embedded), PutOp(("a",), "good", {"n": 1})
    for named, attempt in {
        r"\$gtt": lambda: store.search((), filter={"n": {"$gtt": 1}}),
        "feilds": lambda: GrainmeshStore(embedded, index={"feilds": ["text"]}),
        "offset": lambda: store.search((), offset=-1),
        "1,020 KiB": lambda: store.batch([good, PutOp(("a",), "b", {"text": "x" * 2**20})]),
        "plain data": lambda: store.batch([good, PutOp(("a",), "b", {"odd": object()})]),
        "grainmesh.connect": lambda: GrainmeshStore("127.0.0.1:7410"),
    }.items():
        with pytest.raises(grainmesh.InvalidArgument, match=named):
            attempt()
    assert store.search(()) == []


def test_the_stores_model_searches_by_meaning_and_has_no_work_with_checkpoints(tmp_path):
    with grainmesh.open(tmp_path) as db:
        saver, before = GrainmeshSaver(db), db._backend.machine.applied
        for _ in range(5):
            put(saver, "t", text="The card was declined")
        db.flush(namespace="langgraph/checkpoints")
        assert db._backend.machine.applied == before + 5
        assert not db.recall("payment problem", namespace="langgraph/checkpoints")

        store = GrainmeshStore(db)
        store.put(("a",), "card", {"text": "The card was declined"})
        store.put(("a",), "hike", {"text": "We walked in the hills"})
        store.put(("a",), "hidden", {"text": "payment problem"}, index=False)
        db.flush(namespace="langgraph/store")
        found = store.search(("a",), query="payment problem")
        assert [item.key for item in found] == ["card", "hike", "hidden"]
        with pytest.raises(grainmesh.InvalidArgument, match="own model"):
            GrainmeshStore(db, index={"embed": embed, "dims": 8})
        assert not db._backend.verify().problems


def test_a_token_needs_only_its_namespace_and_erase_only_to_delete(tmp_path):
    (secret := tmp_path / "token").write_text("s" * 40)
    options = ("--embedder", "none", "--admin-token-file", secret)
    with serving(tmp_path / "data", *options) as served, Door(served.address, "s" * 40) as door:

        def both(verbs, namespace="team"):
            db = door.agent(verbs, "team")
            return GrainmeshStore(db, namespace=namespace), GrainmeshSaver(db, namespace=namespace)

        store, saver = both("read write")
        for n in (1, 2):
            store.put(("a",), "key", {"n": n})
            put(saver, "t", n=n)
        assert [item.value for item in store.search((), query="n")] == [{"n": 2}]
        assert store.list_namespaces() == [("a",)] and len(list(saver.list(None))) == 2
        others, their_saver = both("read write erase", "teammate")
        for refused in (
            lambda: store.delete(("a",), "key"),
            lambda: saver.delete_thread("t"),
            lambda: others.search(()),
            lambda: their_saver.get_tuple(thread("t")),
        ):
            with pytest.raises(grainmesh.Denied):
                refused()
        store, saver = both("read write erase")
        store.delete(("a",), "key")
        saver.delete_thread("t")
        assert door.admin.count(include_superseded=True, namespace="team") == 0
