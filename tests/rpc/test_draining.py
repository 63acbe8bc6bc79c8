"""SIGTERM: not ready at once, serving for the delay, and no call cut off."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import grainmesh
from grainmesh_api import stopping
from grainmesh_api.channel import Channel
from grainmesh_api.v1.service_pb2 import DescribeRequest
from grainmesh_node.access.gate import Gate
from grainmesh_node.rpc.server import Server
from grainmesh_router.local import layout as layouts
from grainmesh_router.local.processes import Key, Processes, replica_arguments
from tests.support.cluster_load import note
from tests.support.hosted_cluster import succeeds
from tests.support.nodes import opened, wait_until
from tests.support.processes import finish, run_here, start
from tests.support.telemetry import get, url_of

LONG = ["--drain-delay=3600", "--http-port=0"]


@pytest.fixture
def started():
    """Starts a server, and gives its process, address and URL once it is ready."""
    processes = []

    def run(*words):
        processes.append(process := start(*words))
        address, url = process.stdout.readline().split()[-1], url_of(process)
        wait_until(lambda: get(f"{url}/readyz").status_code == 200)
        return process, address, url

    yield run
    for process in processes:
        process.kill()
        process.wait()


def begin_draining(process, url):
    process.terminate()
    wait_until(lambda: get(f"{url}/readyz").status_code == 503)
    assert get(f"{url}/healthz").status_code == 200


def test_a_server_serves_through_its_delay_and_a_second_signal_ends_that(tmp_path, started):
    process, address, url = started(
        "serve", "--data", tmp_path, "--embedder=none", "--port=0", *LONG
    )
    begin_draining(process, url)
    with grainmesh.connect(address) as db:
        kept = note(db, "while draining")
    process.terminate()
    assert finish(process).code == 0
    assert "while draining" in run_here("get", kept, "--data", tmp_path).ok()


def test_a_node_and_a_router_serve_through_theirs(tmp_path, started):
    config, members = layouts.new_layout(1, 1).config(tmp_path, 0, 0), Processes(tmp_path)
    members.start_member(Key("etcd", 0, 0), config)
    try:
        node, at, node_url = started("node", *replica_arguments(config), "--embedder=none", *LONG)
        router, address, url = started("router", "--nodes", at, "--port=0", *LONG)
        begin_draining(node, node_url)
        begin_draining(router, url)
        (cell,) = run_here("cluster", "status", "--server", at, "--json").json()["cells"]
        assert cell["replicas"][0]["state"] == "draining"
        with grainmesh.connect(address) as db:
            assert db.get(note(db, "while both drain"))
        for process in (router, node):
            process.terminate()
            assert finish(process).code == 0
    finally:
        members.stop(list(members.children))


def test_a_call_in_progress_is_answered_after_new_ones_are_refused(tmp_path):
    entered, may_end, server = threading.Event(), threading.Event(), Server("127.0.0.1", 0)

    def invoke(_method, _request):
        if not entered.is_set():
            entered.set()
            may_end.wait(60)
        return b""

    def ask():
        with closing(Channel(server.address)) as channel:
            return channel.ask("Describe", DescribeRequest(), 60)

    with opened(tmp_path) as (_, node), ThreadPoolExecutor(2) as threads:
        server.start(invoke, gate=Gate(node.catalog, None))
        slow = threads.submit(ask)
        entered.wait(60)
        server.drain(0.05)
        assert not server.ready and succeeds(ask)
        threads.submit(server.stop)
        wait_until(lambda: not succeeds(ask))
        may_end.set()
        assert slow.result() is not None


def test_a_second_signal_interrupts_no_step_of_the_shutdown():
    steps = []
    with stopping.on_signal(), ExitStack() as stack:
        stack.callback(lambda: (signal.raise_signal(signal.SIGTERM), steps.append("closed")))
        signal.raise_signal(signal.SIGINT)
    assert steps == ["closed"]
