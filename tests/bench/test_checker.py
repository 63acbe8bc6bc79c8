"""The checker passes a right history, and names each kind of wrong that is planted in it."""

import pytest
from msgspec.structs import replace

from grainmesh_bench.faults.checker import check
from grainmesh_bench.faults.history import (
    Change,
    Content,
    Held,
    History,
    Operation,
    Record,
    Replica,
    Sighting,
)

START_MS = 1_800_000_000_000


class Story:
    """A right history of one namespace. Each call takes 5 ms, and the next starts 5 ms later."""

    def __init__(self):
        self.record = Record([], {}, [], {})
        self.replicas = [Replica(0, name, 9, "same", []) for name in ("r0", "r1", "r2")]
        self.others = {"other": Record([], {}, [], {})}
        self.now_ms = START_MS
        self.first = self.add("a")
        self.batch = self.add("b", "c", "d")
        self.winner = self.call("supersede", "A", contents=(self.store("e"),), hashes=("E",))
        self.log("superseded", "A", "E")
        self.hold("A", superseded_by="E")
        self.loser = self.refused("supersede", "A", "Conflict", hashes=("E",))
        self.loser.contents = (self.content("f"),)
        self.forget = self.call("forget", "B")
        self.log("forgotten", "B")
        del self.record.held["B"]
        self.twins = [self.add("twin", hashes=(address,)) for address in ("T1", "T2")]
        self.landed = self.add("g", "h", outcome="unknown")
        self.vanished = self.call("add", contents=(self.content("i"),), outcome="unknown")
        self.get = self.call("get", "A", seen=(Sighting("A", True, "E"),))
        self.gone = self.refused("get", "B", "NotFound")
        self.repeat = self.call("repeat", "C", hashes=("C",))
        self.scan = self.call("scan", "group", seen=seen("C D E T1 T2 G H"))
        self.recall = self.call("recall", "group", seen=seen("H G T2 T1 E D C"))
        self.count = self.call("count", count=7)

    def content(self, token):
        return Content(token, "group", f"digest of {token}", None)

    def call(self, kind, target="", **rest):
        self.now_ms += 10
        op = Operation(kind, "ns", target, invoked_ms=self.now_ms - 5, **rest)
        op.completed_ms = self.now_ms
        self.record.operations.append(op)
        return op

    def refused(self, kind, target, error, **rest):
        return self.call(kind, target, outcome="failed", error=error, **rest)

    def log(self, kind, address, successor=None):
        journal = self.record.journal
        journal.append(Change(kind, address, successor, self.now_ms, f"cursor {len(journal)}"))

    def store(self, token, address=None):
        address, content = address or token.upper(), self.content(token)
        self.log("added", address)
        self.record.held[address] = Held(replace(content, created_at=1), "ns", True, None, "")
        return content

    def add(self, *tokens, hashes=None, outcome="ok"):
        hashes = hashes or tuple(token.upper() for token in tokens)
        contents = tuple(map(self.store, tokens, hashes, strict=True))
        told = hashes if outcome == "ok" else ()
        return self.call("add", contents=contents, hashes=told, outcome=outcome)

    def hold(self, address, **changes):
        self.record.held[address] = replace(self.record.held[address], **changes)

    def drop(self, address):
        self.record.journal = [c for c in self.record.journal if c.hash != address]
        del self.record.held[address]

    def rules(self):
        self.record.streams.setdefault("watcher", self.record.journal)
        history = History({"ns": self.record, **self.others}, self.replicas, self.now_ms)
        return {violation.rule for violation in check(history)}


def seen(addresses):
    return tuple(Sighting(address, True, None) for address in addresses.split())


@pytest.fixture
def story():
    return Story()


def test_a_right_history_passes(story):
    assert story.rules() == set()


def test_a_stale_get(story):
    story.get.seen = seen("A")
    assert story.rules() == {"stale read"}


def test_the_same_get_passes_if_it_began_before_the_write_was_seen(story):
    story.get.seen = seen("A")
    story.get.invoked_ms = story.winner.completed_ms - 1
    assert story.rules() == set()


@pytest.mark.parametrize("read", ["scan", "recall"])
def test_a_stale_listing(story, read):
    getattr(story, read).seen = seen("C D E T1")
    assert story.rules() == {"stale read"}


def test_a_stale_count(story):
    story.count.count = 1
    assert story.rules() == {"stale read"}


def test_a_read_may_miss_an_unknown_write_only_until_another_has_seen_it(story):
    story.scan.seen = seen("C D E T1 T2")
    assert story.rules() == set()
    story.scan.seen, story.recall.seen = story.recall.seen, story.scan.seen
    assert story.rules() == {"stale read"}


def test_a_read_of_a_write_that_had_not_begun(story):
    story.scan.invoked_ms, story.scan.completed_ms = START_MS, START_MS + 1
    assert "misordered write" in story.rules()


def test_writes_logged_against_real_time(story):
    story.twins[0].hashes, story.twins[1].hashes = ("T2",), ("T1",)
    assert story.rules() == {"misordered write"}


def test_a_read_of_half_a_batch(story):
    story.scan.seen = seen("C D E T1 T2 G")
    assert story.rules() == {"impossible read"}


def test_a_lost_write(story):
    story.add("z")
    story.drop("Z")
    assert story.rules() == {"lost write"}


def test_a_write_that_is_in_the_journal_but_not_in_the_store(story):
    del story.record.held["D"]
    assert story.rules() == {"lost write"}


def test_a_forgotten_grain_that_is_back(story):
    story.record.held["B"] = replace(story.record.held["C"], content=story.content("b"))
    assert "wrong final state" in story.rules()


@pytest.mark.parametrize("token", ["a", "g", "twin"])
def test_a_doubled_write(story, token):
    story.store(token, "AGAIN")
    assert story.rules() == {"doubled write"}


def test_an_unknown_write_may_land_late(story):
    story.store("i")
    assert story.rules() == set()


def test_a_refused_write_that_landed(story):
    story.store("f")
    assert story.rules() == {"refused write"}


def test_a_write_that_nobody_made(story):
    story.store("stranger")
    assert story.rules() == {"phantom write"}


@pytest.mark.parametrize("outcome", ["ok", "unknown"])
@pytest.mark.parametrize("missing", ["X", "Y"])
def test_half_a_batch(story, outcome, missing):
    story.add("x", "y", outcome=outcome)
    story.drop(missing)
    assert story.rules() == {"torn write"}


def test_a_batch_with_another_write_inside(story):
    story.store("x"), story.add("y"), story.store("z")
    story.call("add", contents=(story.content("x"), story.content("z")), hashes=("X", "Z"))
    assert story.rules() == {"torn write"}


def test_two_winners(story):
    story.call("supersede", "A", contents=(story.store("x"),), hashes=("X",))
    story.log("superseded", "A", "X")
    story.hold("A", superseded_by="X")
    assert "two winners" in story.rules()


def test_a_loser_who_is_told_another_winner(story):
    story.loser.hashes = ("C",)
    assert story.rules() == {"impossible read"}


def test_a_refusal_without_a_cause(story):
    story.vanished.outcome, story.vanished.error = "failed", "InvalidArgument"
    assert story.rules() == {"wrong reply"}


def test_twins_that_became_one_grain(story):
    story.call("add", contents=(story.content("twin"),), hashes=("T2",))
    assert story.rules() == {"merged twins"}


def test_a_grain_of_another_namespace(story):
    other = Story()
    other.record = Record([], {}, [], {})
    other.add("x")
    other.hold("X", namespace="other")
    story.others = {"other": other.record}
    assert story.rules() == set()
    story.recall.seen += seen("X")
    assert "crossed namespaces" in story.rules()


@pytest.mark.parametrize(
    "damage",
    [{"intact": False}, {"vector": "another"}, {"content": Content("c", "group", "other", 1)}],
)
def test_changed_bytes_in_the_store(story, damage):
    story.hold("C", **damage)
    assert story.rules() == {"changed bytes"}


def test_changed_bytes_in_a_reply(story):
    story.get.seen = (Sighting("A", False, "E"),)
    assert story.rules() == {"changed bytes"}


@pytest.mark.parametrize(
    "harm",
    [lambda j: j[:3] + j[4:], lambda j: j[:4] + j[3:], lambda j: j[:-1], lambda j: j[::-1]],
    ids=["gap", "repeat", "short", "order"],
)
def test_a_broken_watch(story, harm):
    story.record.streams["watcher"] = harm(story.record.journal)
    assert story.rules() == {"broken watch"}


@pytest.mark.parametrize(("by_ms", "rule"), [(-500, "time ran backwards"), (30_000, "time jumped")])
def test_a_wrong_logged_time(story, by_ms, rule):
    story.add("z")
    last = story.record.journal.pop()
    story.record.journal.append(replace(last, time_ms=last.time_ms + by_ms))
    assert story.rules() == {rule}


def test_unequal_replicas(story):
    story.replicas[1].digest = "another"
    assert story.rules() == {"unequal replicas"}


def test_an_unsound_replica(story):
    story.replicas[2].problems.append("a blob does not match its address")
    assert story.rules() == {"unsound replica"}


def test_unknown_twins_are_told_apart_by_their_vectors(story):
    story.call("add", contents=(story.content("pair"),), vector="given", outcome="unknown")
    story.add("pair", outcome="unknown")
    assert story.rules() == set()
    story.hold("PAIR", vector="of neither")
    assert story.rules() == {"torn write"}
