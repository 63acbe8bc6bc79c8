"""The state machine alone, with times and request ids chosen by the test."""

from hashlib import sha256

import pytest

from grainmesh_api import codec
from grainmesh_api.errors import InvalidArgument, NotFound
from grainmesh_api.limits import REQUEST_WINDOW_MS
from grainmesh_node import clock
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage import journal, keys
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.journal import Kind
from grainmesh_node.storage.namespace import NamespaceReader, latest_state
from tests.support.grains import belief
from tests.support.nodes import rows

NOW = 1_800_000_000_000


class Replica:
    def __init__(self, folder):
        self.database = Database(folder)
        self.machine = Machine(self.database)

    def apply(self, entry):
        results = self.machine.apply(self.machine.applied + 1, entry)
        self.machine.publish()
        return results

    def run(self, operation, time_ms=NOW, request_id=None, actor=""):
        return self.apply([commands.pack(operation, "n", time_ms, request_id, actor)])[0]

    def created_at(self, address):
        with self.database.read() as snapshot:
            reader = NamespaceReader(snapshot, "n")
            return reader.grain(reader.require(address)[1]).fields["created_at"]

    def rows(self, kind):
        return rows(self.database, keys.prefix_of("n") + kind)


@pytest.fixture
def replica(tmp_path):
    made = Replica(tmp_path / "a")
    yield made
    made.database.close()


def add(count=1, **fields):
    return commands.Add([codec.encode("belief", belief(**fields), "n")] * count)


def address(operation):
    return sha256(operation.drafts[0].blob).digest()


def request(time_ms, number=0):
    return time_ms.to_bytes(6) + number.to_bytes(10)


def test_twins_move_on_by_a_millisecond_and_others_do_not(replica):
    twins = replica.run(add(20)) + replica.run(add())
    assert [replica.created_at(twin) for twin in twins] == list(range(NOW, NOW + 21))
    assert replica.created_at(*replica.run(add(object="tea"))) == NOW
    replica.run(commands.Forget(twins[-1]))
    assert replica.created_at(*replica.run(add())) == NOW + 21


def test_time_never_runs_backwards(replica):
    replica.run(add())
    assert replica.created_at(*replica.run(add(object="tea"), NOW - 5000)) == NOW


def test_a_wild_jump_of_the_clock_is_not_proposed(monkeypatch):
    now = {"wall": NOW, "steady": 7}
    monkeypatch.setattr(clock, "wall_ms", lambda: now["wall"])
    monkeypatch.setattr(clock, "steady_ms", lambda: now["steady"])
    guarded, day = clock.Clock(), clock.MAX_JUMP_MS
    for wall, steady, proposed in [(day, 0, day), (day + 11, 10, 10), (3 * day, 3 * day, 3 * day)]:
        now.update(wall=NOW + wall, steady=7 + steady)
        assert guarded.now_ms() == NOW + proposed


def test_the_journal_is_a_hash_chain_that_names_actors_by_number(replica):
    a, b = replica.run(add(2), actor="did:key:ann")
    (c,) = replica.run(commands.Supersede(a, {"object": "tea"}, None), actor="did:key:bob")
    replica.run(commands.Forget(b), actor="did:key:ann")
    link, entries = sha256(b"n").digest(), []
    for key, stored in replica.rows(keys.JOURNAL).items():
        link = sha256(link + key[-5:] + stored[32:]).digest()
        assert stored[:32] == link
        assert b"did:key" not in stored and b"coffee" not in stored
        entry = journal.entry_of(stored)
        entries.append((key[-1], entry.actor, [(ch.kind, ch.address) for ch in entry.changes]))
    assert entries == [
        (2, 1, [(Kind.ADD, a), (Kind.ADD, b)]),
        (4, 2, [(Kind.ADD, c), (Kind.SUPERSEDE, a)]),
        (5, 1, [(Kind.FORGET, b)]),
    ]
    assert latest_state(replica.database, "n").head == link
    assert list(replica.rows(keys.ACTOR_NAME).values()) == [b"did:key:ann", b"did:key:bob"]
    assert not [key for key in rows(replica.database) if b"did:key" in key]


def test_a_retry_gets_the_first_outcome_and_a_reused_id_is_refused(replica):
    (target, _) = first = replica.run(add(2), request_id=request(NOW))
    assert replica.run(add(2), NOW + 9, request(NOW)) == first
    for number, operation in enumerate(
        [commands.Supersede(target, {}, None), commands.Forget(target)]
    ):
        packed = commands.pack(operation, "n", NOW, request(NOW, number + 1))
        once, twice = replica.apply([packed, packed])
        assert once == twice == replica.apply([packed])[0] and not isinstance(once, Exception)
    reused = replica.run(add(object="tea"), request_id=request(NOW))
    assert (type(reused), reused.field) == (InvalidArgument, "request_id")
    assert len(replica.rows(keys.JOURNAL)) == 3


def test_a_refused_request_does_not_succeed_later(replica):
    later = add(created_at=1)
    forget = commands.Forget(address(later))
    assert type(replica.run(forget, request_id=request(NOW))) is NotFound
    replica.run(later)
    assert type(replica.run(forget, request_id=request(NOW))) is NotFound
    assert replica.created_at(address(later)) == 1


def test_outcomes_expire_and_their_ids_are_then_refused(replica):
    first = replica.run(add(), request_id=request(NOW))
    edge, late = NOW + REQUEST_WINDOW_MS, NOW + 2 * REQUEST_WINDOW_MS
    replica.run(add(), edge, request(edge))
    assert replica.run(add(), edge, request(NOW)) == first
    replica.run(add(), late, request(late))
    assert [key[-16:] for key in replica.rows(keys.OUTCOME)] == [request(edge), request(late)]
    assert replica.run(add(), late, request(NOW)).reason == "ERR_REQUEST_EXPIRED"
    assert len(replica.rows(keys.RECORD)) == 3


def test_the_same_commands_give_the_same_bytes_however_they_are_grouped(replica, tmp_path):
    fixed = add(created_at=1, tags=["a", "b"])
    operations = [
        add(3),
        fixed,
        commands.Supersede(address(fixed), {"confidence": 7}, None),
        commands.Supersede(address(fixed), {"object": "tea"}, b"\0\0\x80\x3f" * 4),
        commands.Supersede(address(fixed), {"object": "milk"}, None),
        commands.Forget(address(fixed)),
        fixed,
        add(2),
    ]
    times = [NOW + step * REQUEST_WINDOW_MS // 2 for step in range(len(operations))]
    log = [
        commands.pack(o, "n", t, request(t), "ann") for o, t in zip(operations, times, strict=True)
    ]
    other = Replica(tmp_path / "b")
    try:
        assert repr([replica.apply([command])[0] for command in log]) == repr(other.apply(log))
        ours, theirs = (
            {key: value for key, value in rows(one.database).items() if key < keys.LOCAL}
            for one in (replica, other)
        )
        assert ours == theirs and len(ours) > 30
    finally:
        other.database.close()
