import threading
from types import SimpleNamespace

import pytest

from grainmesh import Denied, InvalidArgument, Overloaded, Quota
from grainmesh.remote import blocking
from grainmesh_api import merging
from grainmesh_api.access import DEFAULT_QUOTA
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_node.access import meters
from grainmesh_node.reads import Reads
from tests.support.guarded import BOB
from tests.support.nodes import wait_until

NOTE = {"content": "a note"}


@pytest.fixture
def clock(monkeypatch):
    """The meters' time stands still, but for the pauses of the SDK."""
    clock = SimpleNamespace(now=2.0**20, pauses=[])
    monkeypatch.setattr(meters, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def sleep(pause_s):
        clock.pauses.append(pause_s)
        clock.now += pause_s

    monkeypatch.setattr(blocking, "time", SimpleNamespace(sleep=sleep))
    return clock


def passed(opened, namespace, attempts):
    """How many calls get through, and the refusal of the next."""
    for count in range(attempts):
        try:
            opened.ask("Count", pb.CountRequest(namespace=namespace), 30)
        except Overloaded as error:
            return count, error
    return attempts, None


def test_a_token_has_limits_unless_it_asks_for_none(server):
    assert server.token("read", "a").token.quota == DEFAULT_QUOTA
    quota = server.token("read", "a", quota=Quota(calls_per_s=0, grains=5)).token.quota
    assert (quota.calls_per_s, quota.grains, quota.watchers) == (0, 5, DEFAULT_QUOTA.watchers)


def test_a_token_past_its_rate_is_refused_and_others_are_not(door, clock):
    namespace = door.namespace()
    greedy, other = (
        door.channel(door.token("read", namespace, quota=Quota(calls_per_s=8)).secret)
        for _ in range(2)
    )
    count, error = passed(greedy, namespace, 20)
    assert (count, error.reason, error.metadata["quota"]) == (8, "ERR_RATE_LIMIT", "calls_per_s")
    assert "8 calls a second" in str(error)
    assert passed(other, namespace, 20)[0] == 8
    clock.now += 0.5
    assert passed(greedy, namespace, 20)[0] == 4


def test_each_part_of_a_merge_counts(server, clock):
    opened = server.channel(server.token("read", "default", quota=Quota(calls_per_s=4)).secret)
    request = merging.write_request([("GetMany", b"")] * 10)
    outcomes = merging.read_reply(opened.invoke("Merge", request, 30))
    assert [isinstance(outcome, Overloaded) for outcome in outcomes] == [False] * 4 + [True] * 6


def test_the_sdk_waits_as_long_as_it_is_told_or_gives_up_at_once(door, clock):
    ns = {"namespace": door.namespace()}
    token = door.token("read write", *ns.values(), quota=Quota(bytes_per_s=1000))
    patient, hasty = door.connect(token.secret), door.connect(token.secret, timeout=15)
    large = patient.add("event", {"content": "x" * 20_000}, **ns)
    with pytest.raises(Overloaded, match="1,000 bytes a second"):
        hasty.count(**ns)
    assert clock.pauses == []
    patient.get(large, **ns)
    [pause_s] = clock.pauses
    assert 19 < pause_s < 20
    with pytest.raises(Overloaded):  # the reply is paid for too
        hasty.count(**ns)


def test_a_namespaces_rate_is_shared_and_only_its_own_callers_use_it_up(door, clock):
    stem = door.namespace() + "/"
    limited, beside, free = (door.namespace(stem) for _ in range(3))
    door.admin.quotas.set(Quota(calls_per_s=4), prefix=stem)
    door.admin.quotas.set(Quota(calls_per_s=0), namespace=free)
    ann, bob = (door.channel(door.token("read", prefixes=stem).secret) for _ in range(2))
    outsider = door.channel(door.token("read", "elsewhere").secret)
    for _ in range(5):
        with pytest.raises(Denied):
            passed(outsider, limited, 1)
    assert passed(ann, limited, 3)[0] == 3
    count, error = passed(bob, limited, 9)
    assert count == 1 and limited in str(error)
    assert (passed(bob, beside, 9)[0], passed(bob, free, 9)[0]) == (4, 9)
    door.admin.quotas.set(None, prefix=stem)
    assert [q.name for q in door.admin.quotas.list() if q.name.startswith(stem)] == [free]


def test_a_token_has_only_so_many_calls_at_once(server, monkeypatch):
    inside, go_on, answer = threading.Event(), threading.Event(), Reads.answer

    def slowly(self, call):
        if call.namespace == "slow":
            inside.set()
            go_on.wait(60)
        return answer(self, call)

    monkeypatch.setattr(Reads, "answer", slowly)
    greedy, other = (
        server.channel(server.token("read", "slow", "a", quota=Quota(concurrent_calls=1)).secret)
        for _ in range(2)
    )
    waiting = threading.Thread(target=passed, args=(greedy, "slow", 1))
    waiting.start()
    try:
        assert inside.wait(60)
        assert passed(greedy, "a", 1)[1].metadata["quota"] == "concurrent_calls"
        assert passed(other, "a", 1) == (1, None)
    finally:
        go_on.set()
        waiting.join()
    assert passed(greedy, "a", 1) == (1, None)


def test_a_token_has_only_so_many_watchers(door):
    namespace = door.namespace()
    door.admin.add("event", NOTE, namespace=namespace)
    opened = door.channel(door.token("read", namespace, quota=Quota(watchers=1)).secret)

    def watch():
        stream = opened.stream("Watch", pb.WatchRequest(namespace=namespace))
        try:
            return next(stream) and stream
        except Overloaded:
            door.admin.add("event", NOTE, namespace=namespace)  # ends the first one's wait
            return None

    first = watch()
    assert first and not watch()
    assert passed(opened, namespace, 1) == (1, None)
    first.close()
    wait_until(watch)


def test_a_full_namespace_takes_no_more_until_some_is_erased(door):
    ns = {"namespace": door.namespace()}
    door.admin.quotas.set(Quota(grains=3), **ns)
    agent = door.agent("read write erase", *ns.values())
    first = agent.add("event", NOTE | {"invalidation_policy": {"mode": "soft_locked"}}, **ns)
    with pytest.raises(Denied, match="4 grains, past the quota of 3"):
        agent.add_batch([{"grain_type": "event", "fields": NOTE}] * 3, **ns)
    second = agent.add("event", NOTE, **ns)
    consent = agent.consents.grant(BOB, BOB, "store", **ns)
    for more in (
        lambda: agent.supersede(second, {"content": "new"}, **ns),
        lambda: agent.tasks.create("t", **ns),
    ):
        with pytest.raises(Denied, check=lambda error: error.reason == "ERR_QUOTA"):
            more()
    assert agent.put_blob(agent.get(second, **ns).blob) == second
    agent.consents.withdraw(consent, **ns)
    with pytest.raises(Denied, match="quota"):
        agent.consents.withdraw(consent, **ns)
    agent.forget(first, justification="to make room", **ns)
    agent.drop_namespace(*ns.values())
    agent.add("event", NOTE, **ns)


def test_a_tokens_size_quota_counts_bytes(server):
    ns = {"namespace": server.namespace()}
    agent = server.agent("write erase", *ns.values(), quota=Quota(stored_bytes=2500))
    large = {"content": "x" * 1000}
    first, _ = (agent.add("event", large, **ns) for _ in range(2))
    with pytest.raises(Denied, match="stored bytes"):
        agent.add("event", large, **ns)
    agent.forget(first, **ns)
    agent.add("event", large, **ns)
    server.admin.add("event", large, **ns)


@pytest.mark.parametrize(
    ("quota", "target", "field"),
    [
        (Quota(grains=-1), {"namespace": "a"}, "quota.grains"),
        (Quota(watchers=1), {"namespace": "a"}, "watchers"),
        ({"grains": 1}, {"namespace": "a"}, "quota"),
        (Quota(grains=1), {"prefix": ""}, "prefix"),
        (Quota(grains=1), {"namespace": ""}, "name"),
        (Quota(grains=1), {}, "namespace"),
        (Quota(grains=1), {"namespace": "a", "prefix": "a"}, "namespace"),
    ],
)
def test_a_bad_quota_is_refused(server, quota, target, field):
    with pytest.raises(InvalidArgument, check=lambda error: error.field == field):
        server.admin.quotas.set(quota, **target)


def test_meters_that_are_paid_up_take_no_memory(clock):
    kept = meters.Meters()
    for number in range(20_000):
        clock.now += 0.01
        kept.admit([SimpleNamespace(owner=str(number), calls_per_s=1, bytes_per_s=0)], 1, 0)
    assert len(kept._paid_until) < 5000
