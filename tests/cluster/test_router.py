import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import grainmesh
from grainmesh_api import deadlines, limits, merging
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.v1.service_pb2_grpc import MemoryServiceStub
from grainmesh_node.cell.service import ReplicaService
from grainmesh_router import topology
from grainmesh_router.router import Router
from tests.support.clients import Awaiting
from tests.support.cluster_load import note, under_load
from tests.support.hosted_cluster import kill_members
from tests.support.nodes import wait_until


def cell(number):
    return [(number, replica) for replica in range(3)]


@pytest.fixture
def stub_of():
    channels = []

    def open_stub(address):
        channels.append(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        return MemoryServiceStub(channels[-1])

    yield open_stub
    for channel in channels:
        channel.close()


@pytest.fixture
def at_nodes(monkeypatch):
    """Hooks by method, which get the replica and a function that makes the call."""
    hooks, invoke = {}, ReplicaService.invoke

    def hooked(self, method, request):
        hook = hooks.get(method, lambda _, call: call())
        return hook(self._replica, lambda: invoke(self, method, request))

    monkeypatch.setattr(ReplicaService, "invoke", hooked)
    return hooks


def test_calls_are_spread_over_a_cells_replicas(at_nodes, cluster):
    served, db = Counter(), cluster.connect()
    at_nodes["Count"] = lambda r, call: served.update([(r.config.cell, r.config.name)]) or call()
    for _ in range(30):
        db.count(namespace=cluster.namespace_in(1))
    assert set(served) == {(1, "r0"), (1, "r1"), (1, "r2")}


def test_a_write_without_an_id_is_retried_elsewhere_and_applies_once(at_nodes, cluster, stub_of):
    tried = []

    def lose_first_reply(replica, call):
        tried.append(replica)
        reply = call()
        if len(tried) == 1:
            raise grainmesh.Unavailable("the reply was lost", reason="ERR_NO_QUORUM")
        return reply

    at_nodes["Add"] = lose_first_reply
    stub, request = stub_of(cluster.address), pb.AddRequest(grain={"event": {"content": "hi"}})
    assert stub.Add(request).hash != stub.Add(request).hash
    assert tried[0] is not tried[1]
    assert stub.Count(pb.CountRequest()).count == 2


def test_the_callers_deadline_reaches_the_node(at_nodes, cluster, stub_of):
    left_s = []
    at_nodes["Count"] = lambda _, call: left_s.append(deadlines.remaining_s()) or call()
    for timeout_s in (20, 200):
        stub_of(cluster.address).Count(pb.CountRequest(), timeout_s)
    assert 0 < left_s[0] <= 21 < left_s[1] <= 202


def test_overload_is_refused_and_one_cell_cannot_take_all_the_room(at_nodes, cluster, stub_of):
    stub, held, go_on = stub_of(cluster.router(max_calls=4)), [], threading.Event()
    scans = [pb.ScanRequest(namespace=cluster.namespace_in(number)) for number in range(2)]
    at_nodes["Scan"] = lambda _, call: (held.append(None), go_on.wait(60), call())[-1]
    calls = []

    def hold(request):
        calls.append(stub.Scan.future(request))
        wait_until(lambda: len(held) == len(calls) or calls[-1].done())
        assert not calls[-1].done()

    try:
        for _ in range(3):
            hold(scans[0])
        assert stub.Scan.future(scans[0], 5).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        hold(scans[1])
        assert stub.Scan.future(scans[1], 5).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    finally:
        go_on.set()
    assert [call.code() for call in calls] == [grpc.StatusCode.OK] * 4


@pytest.mark.parametrize("down", [0, 1])
def test_without_a_quorum_a_cell_fails_in_time_and_the_other_serves(cluster, stub_of, down):
    lost, fine = cluster.namespace_in(down), cluster.namespace_in(1 - down)
    db, stub = cluster.connect(timeout=8), stub_of(cluster.address)
    kill_members(*cell(down)[1:])
    with ThreadPoolExecutor(12) as pool:
        # Running out of time would be DEADLINE_EXCEEDED.
        plain = stub.Count.future(pb.CountRequest(namespace=lost), 4)
        at_node = stub_of(str(cluster.config((down, 0)).address))
        unrouted = at_node.Count.future(pb.CountRequest(namespace=lost), 2.4)
        doomed = [pool.submit(note, db, "lost", lost) for _ in range(4)]
        served = [pool.submit(note, db, "fine", fine) for _ in range(40)]
    assert plain.code() is unrouted.code() is grpc.StatusCode.UNAVAILABLE
    assert f"cell {down}" in plain.details()
    assert all(isinstance(call.exception(), grainmesh.Unavailable) for call in doomed)
    assert len({call.result() for call in served}) == db.count(namespace=fine) == 40
    with pytest.raises(grainmesh.Unavailable, match=f"cell {down} is unavailable"):
        cluster.connect(timeout=2).recall("fine", namespaces=[fine, lost])
    seeds = [str(cluster.config(key).address) for key in cell(down)]
    assert cluster.connect(seeds).count(namespace=fine) == 40


def test_merged_local_reads_reach_a_cell_that_the_router_has_given_up(cluster, monkeypatch):
    name = cluster.namespace_in(0)
    added = note(cluster.connect(), "kept", name)
    for key in cell(0):
        cluster.node(key).log.barrier()
    monkeypatch.setattr(topology, "_GIVE_UP_AFTER_S", 0)
    kill_members(*cell(0))
    known = topology.Cluster(cluster.nodes)
    try:
        wait_until(lambda: 0 in known._down)
        get = pb.GetRequest(namespace=name, hash=added, consistency=pb.CONSISTENCY_LOCAL)
        merged = merging.write_request([("Get", get.SerializeToString())] * 2)
        with deadlines.within(30):
            replies = merging.read_reply(Router(known).invoke("Merge", merged))
    finally:
        known.close()
    assert [pb.GetResponse.FromString(reply).grain.hash for reply in replies] == [added] * 2


def test_a_full_merged_reply_leaves_out_a_read_rather_than_a_write():
    read, write = bytes(limits.MAX_REPLY_BYTES - 10), bytes(66)
    assert merging.read_reply(merging.write_reply([read, write])) == [None, write]


def test_an_address_that_has_passed_to_another_cluster_gets_no_calls(cluster):
    name, known = cluster.namespace_in(0), topology.Cluster(cluster.nodes)
    count = pb.CountRequest(namespace=name).SerializeToString()
    try:
        wait_until(lambda: known.ready)
        for key in cell(0):
            cluster.replicas[key].config = cluster.config(key, cluster="another")
        wait_until(lambda: 0 in known._down)
        with pytest.raises(grainmesh.Unavailable, match="another cluster"), deadlines.within(1):
            known.invoke(0, "Count", count, needs_quorum=False)
    finally:
        known.close()


def test_another_cell_and_a_router_restart_while_cell_0_is_down(cluster):
    name = cluster.namespace_in(1)
    added = note(cluster.connect(), "before", name, vector=[1, 0])
    cluster.stop(*cell(0), *cell(1))
    for key in cell(1):
        cluster.start(key)
    db = cluster.connect(cluster.router())
    assert db.recall("before", namespace=name)[0].grain.hash == added
    note(db, "after", name, vector=[0, 1])
    assert db.describe().dimensions == 2


def test_writes_go_on_when_a_replica_and_its_member_die(cluster):
    leader = (0, int(cluster.replicas[0, 0].status().leader[1:]))
    with under_load(cluster.connect(), [cluster.namespace_in(0, stem) for stem in "abc"]):
        kill_members(leader)
        cluster.stop(leader)


@pytest.mark.parametrize("asyncio", [False, True])
@pytest.mark.parametrize("through", ["routers", "nodes"])
def test_the_sdk_takes_several_addresses(cluster, through, asyncio):
    names = [cluster.namespace_in(0), cluster.namespace_in(1)]
    stopped = str(cluster.config((0, 0)).address)
    cluster.stop((0, 0))
    live = [cluster.address, cluster.router()] if through == "routers" else cluster.nodes[1:2]
    addresses = [stopped, *live]
    client = Awaiting(grainmesh.aio.connect(addresses)) if asyncio else grainmesh.connect(addresses)
    with client as db:
        with under_load(db, names):
            pass
        assert [found.name for found in db.namespaces()] == sorted(names)
        hits = db.recall("load", namespaces=names, k=1000)
        assert {hit.grain.namespace for hit in hits} == set(names)
