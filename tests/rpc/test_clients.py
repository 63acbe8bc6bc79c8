"""Retrying, merging and closing, in the blocking client and the asyncio one."""

import asyncio
import inspect
import threading
from annotationlib import Format
from concurrent.futures import ThreadPoolExecutor

import pytest

import grainmesh
from grainmesh.remote import policy
from grainmesh_node.access.gate import Gate
from grainmesh_node.node import Node
from grainmesh_node.rpc.server import Server
from grainmesh_node.rpc.service import NodeService
from tests.support.clients import Awaiting
from tests.support.grains import ADDRESS, hashes, item
from tests.support.nodes import wait_until

NOTE = {"content": "note"}


class Scripted:
    """A real server that notes its calls, and can hold them or lose their replies."""

    def __init__(self, folder):
        self.folder, self.calls, self.replies_to_lose = folder, [], 0
        self.gate = threading.Event()
        self.gate.set()
        self.start(0)

    def start(self, port):
        self.server = Server("127.0.0.1", port)
        self.node = Node(self.folder, embedder="none")
        self.address = self.server.address
        self.server.start(self.invoke, gate=Gate(self.node.catalog, None))

    def invoke(self, method, request):
        self.calls.append(method)
        self.gate.wait()
        reply = NodeService(self.node).invoke(method, request)
        if self.replies_to_lose:
            self.replies_to_lose -= 1
            raise grainmesh.Unavailable("the reply was lost", reason="ERR_UNREACHABLE")
        return reply

    def stop(self):
        self.gate.set()
        self.server.stop()
        self.node.close()


@pytest.fixture
def server(tmp_path):
    made = Scripted(tmp_path / "data")
    yield made
    made.stop()


@pytest.fixture(params=["blocking", "asyncio"])
def remote(request, server):
    blocking, address = request.param == "blocking", server.address
    with grainmesh.connect(address) if blocking else Awaiting(grainmesh.aio.connect(address)) as db:
        yield db


def test_a_lost_reply_is_retried_and_applied_once(server, remote):
    def losing_two(call, *arguments):
        server.replies_to_lose = 2
        return call(*arguments)

    first = losing_two(remote.add, "event", NOTE)
    second = losing_two(remote.supersede, first, {"content": "changed"})
    losing_two(remote.forget, first)
    assert server.calls == ["AddBatch"] * 3 + ["Supersede"] * 3 + ["Forget"] * 3
    assert hashes(remote.scan(include_superseded=True)) == [second]


def test_a_call_outlasts_a_restart_and_a_refusal_is_not_retried(server, remote, monkeypatch):
    failures, pause_after = [], policy.Exchange.pause_after
    monkeypatch.setattr(
        policy.Exchange, "pause_after", lambda e, why: failures.append(why) or pause_after(e, why)
    )
    first = remote.add("event", NOTE)
    server.stop()
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(remote.add, "event", NOTE)
        wait_until(lambda: failures)
        server.start(int(server.address.split(":")[1]))
        assert {first, second.result()} == {*hashes(remote.scan())}
    with pytest.raises(grainmesh.NotFound):
        remote.forget(ADDRESS)
    assert server.calls.count("Forget") == 1


def test_retries_end_at_the_timeout(server):
    server.replies_to_lose = 10_000
    with grainmesh.connect(server.address, timeout=0.2) as db, pytest.raises(grainmesh.Unavailable):
        db.count()


def test_threads_share_a_round_trip_and_one_bad_call_spoils_none(server):
    with grainmesh.connect(server.address) as db, ThreadPoolExecutor(20) as pool:
        server.gate.clear()
        try:
            adds = [pool.submit(db.add, "event", NOTE) for _ in range(policy.LANES)]
            wait_until(lambda: len(server.calls) == policy.LANES)
            adds += [pool.submit(db.add, "event", NOTE, namespace=f"n{n}") for n in range(10)]
            bad = pool.submit(db.forget, ADDRESS)
            wait_until(lambda: len(db._backend._lanes[0]._queue) == 11)
        finally:
            server.gate.set()
        assert type(bad.exception()) is grainmesh.NotFound
        added = [add.result() for add in adds][policy.LANES :]
        assert "Merge" in server.calls and len(server.calls) <= 2 * policy.LANES
        assert [hashes(db.scan(namespace=f"n{n}")) for n in range(10)] == [[one] for one in added]


def test_tasks_share_a_round_trip_and_one_bad_call_spoils_none(server):
    async def scenario():
        async with grainmesh.aio.connect(server.address) as db:
            adds = [db.add("event", {"content": str(n)}) for n in range(30)]
            bad, *added = await asyncio.gather(db.forget(ADDRESS), *adds, return_exceptions=True)
            grains = await asyncio.gather(*map(db.get, added))
            assert type(bad) is grainmesh.NotFound
            assert [grain.fields["content"] for grain in grains] == list(map(str, range(30)))

    asyncio.run(scenario())
    assert server.calls == ["Merge", "Merge"]


def test_merged_reads_that_overflow_the_reply_are_made_again(server):
    async def scenario():
        async with grainmesh.aio.connect(server.address) as db:
            added = await db.add_batch([item("event", content="x", pad=bytes(900_000))] * 6)
            assert hashes(await asyncio.gather(*map(db.get, added))) == added

    asyncio.run(scenario())
    assert server.calls == ["AddBatch", "Merge"] + ["GetMany"] * 3


def test_cancelling_one_call_leaves_the_rest_of_its_group(server):
    async def scenario():
        async with grainmesh.aio.connect(server.address) as db:
            server.gate.clear()
            unsent, sent, *rest = [asyncio.create_task(db.add("event", NOTE)) for _ in range(5)]
            await asyncio.sleep(0)
            unsent.cancel()
            await asyncio.to_thread(wait_until, lambda: server.calls)
            sent.cancel()
            server.gate.set()
            assert len({*await asyncio.gather(*rest)}) == 3
            assert unsent.cancelled() and sent.cancelled()
            assert await db.count() == 4

    asyncio.run(scenario())


def test_a_closed_client_says_so(db):
    db.add("event", NOTE)
    db.close()
    db.close()
    for call in (db.count, lambda: db.add("event", NOTE), lambda: list(db.scan())):
        with pytest.raises(grainmesh.Unavailable, match="closed"):
            call()


def test_closing_ends_a_call_in_flight(server, remote):
    server.gate.clear()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(remote.add, "event", NOTE)
        wait_until(lambda: server.calls)
        remote.close()
        with pytest.raises(grainmesh.Unavailable, match="closed"):
            call.result()


def test_bad_connection_options_are_named():
    for options in ({"address": "127.0.0.1"}, {"address": "127.0.0.1:65536"}, {"timeout": 0}):
        with pytest.raises(grainmesh.InvalidArgument, match=next(iter(options))):
            grainmesh.connect(**options)


def test_both_clients_have_the_same_methods():
    def methods(client):
        public = {name: member for name, member in vars(client).items() if name[0] != "_"}
        return {
            name: methods(member.fget.__annotations__["return"])
            if isinstance(member, property)
            else inspect.signature(member, annotation_format=Format.STRING)
            for name, member in public.items()
        }

    assert methods(grainmesh.Client) == methods(grainmesh.aio.Client)
    assert "namespace" in methods(grainmesh.Client)["add"].parameters
