"""Spans under an application's own provider. Servers that run in this process share it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.sdk.trace import TracerProvider, sampling

import grainmesh
from grainmesh import operations
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.v1.service_pb2_grpc import MemoryServiceStub
from grainmesh_node import writes
from grainmesh_node.state import commands
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage import keys
from grainmesh_node.storage.database import Database
from grainmesh_router import standalone
from grainmesh_router.admin import verifying
from tests.support.embedding_server import embedding_server
from tests.support.grains import belief
from tests.support.hosted_cluster import hosted_cluster
from tests.support.nodes import opened, rows, wait_until

HOPS = {"embedded": 0, "server": 1, "cluster": 2}


def links_of(span):
    return {link.context.trace_id for link in span.links}


@pytest.mark.parametrize("interface", HOPS)
def test_one_trace_follows_a_write_to_each_index_and_a_recall_through_them(
    db, interface, application
):
    with application.span("agent") as agent:
        db.add("belief", belief(), vector=[1.0, 0.0])
        db.recall("coffee", vector=[1.0, 0.0])
    hops, replicas = HOPS[interface], 3 if interface == "cluster" else 1
    wait_until(lambda: len(application.spans("vector index copy", agent)) == replicas)
    wait_until(lambda: len(application.spans("text index commit", agent)) == replicas)
    write = ["agent", "grainmesh add", *["AddBatch"] * hops, "log append", "apply"]
    for index, later in (("text index", "commit"), ("vector index", "copy")):
        paths = application.paths(f"{index} {later}", agent)
        assert paths == [[*write, index, f"{index} {later}"]] * replicas
        read = ["agent", "grainmesh recall", *["Recall"] * hops, f"{index} search"]
        assert read in application.paths(f"{index} search", agent)


def test_an_embedded_async_call_is_in_its_tasks_trace(tmp_path, application):
    async def main():
        async with grainmesh.aio.open(tmp_path, embedder="none") as db:
            with application.span("agent") as agent:
                await db.acting_as("did:key:a").add("belief", belief())
                assert len([grain async for grain in db.scan()]) == 1
        return agent

    agent = asyncio.run(main())
    assert application.paths("apply", agent) == [["agent", "grainmesh add", "log append", "apply"]]
    assert application.paths("grainmesh scan", agent) == [["agent", "grainmesh scan"]]


def test_merged_calls_keep_their_own_traces_across_cells_and_replicas_agree(tmp_path, install):
    only_agents = sampling.ParentBased(sampling.ALWAYS_OFF)
    with hosted_cluster(tmp_path) as hosted, install(sampler=only_agents) as application:
        agents = TracerProvider(shutdown_on_exit=False).get_tracer("agents")
        names = [hosted.namespace_in(cell) for cell in (0, 1)]

        async def traced(call):
            with agents.start_as_current_span("agent") as agent:
                await asyncio.gather(call(), return_exceptions=True)
            return agent

        async def main():
            async with grainmesh.aio.connect(hosted.address) as db:

                def add(cell):
                    return db.add("belief", belief(), namespace=names[cell])

                return await asyncio.gather(
                    traced(lambda: add(0)),
                    asyncio.wait_for(asyncio.gather(add(1), add(0)), 60),
                    traced(lambda: db.supersede("0" * 64, {"object": "x"}, namespace=names[0])),
                    traced(lambda: add(1)),
                )

        first, _, refused, other = asyncio.run(main())
        wait_until(lambda: len(application.spans("apply")) == 9)
        path = ["grainmesh add", "Merge", "Merge", "log append", "apply", "text index"]
        for agent in (first, other):
            assert application.paths("text index", agent) == [path] * 3
        assert application.spans("text index", refused) == []

        failed = [s for s in application.spans() if "error.type" in s.attributes]
        assert [s.attributes["error.type"] for s in failed] == ["ERR_NOT_FOUND"] * 3
        assert all(span in application.spans(within=refused) for span in failed)

        # Those of one cell shared a log entry. All three shared the call to the router.
        for span in application.spans("apply", first):
            assert links_of(span) == {refused.context.trace_id}
        assert [links_of(span) for span in application.spans("apply", other)] == [set()] * 3
        merges = application.spans("grainmesh.v1.MemoryService/Merge", other)
        assert any(map(links_of, merges))
        findings = [
            *verifying.verify_cell(hosted.cells, 0),
            *verifying.verify_cell(hosted.cells, 1),
        ]
        assert len(findings) == 6
        assert [finding.problems for finding in findings] == [[]] * 6


def test_writes_of_one_commit_and_of_one_round_of_embedding_are_linked(tmp_path, application):
    with embedding_server(8) as model, opened(tmp_path, model.source) as (db, node):
        model.hang()
        db.add("event", {"content": "keeps the model busy"})
        wait_until(lambda: "keeps the model busy" in " ".join(model.texts))

        def add(word):
            with application.span("agent") as agent:
                db.add("event", {"content": word})
            return agent

        held, go_on = threading.Event(), threading.Event()
        node.machine.observers.append(lambda *_: held.set() or go_on.wait(60))
        with ThreadPoolExecutor(3) as pool:
            pool.submit(db.add, "belief", belief(), namespace="other")
            held.wait(60)
            futures = [pool.submit(add, word) for word in ("tea", "milk")]
            wait_until(lambda: len(node.log._group._queue) == 2)
            go_on.set()
        agents = [future.result() for future in futures]
        model.recover()
        db.flush()
        wait_until(lambda: all(application.spans("embed", agent) for agent in agents))

    for agent, other in (agents, agents[::-1]):
        (embed,) = application.spans("embed", agent)
        assert links_of(embed) == {other.context.trace_id}
        assert links_of(application.spans("apply", agent)[0]) == {other.context.trace_id}
        write = ["log append", "apply"]
        path = ["agent", "grainmesh add", *write, "embed", *write, "vector index"]
        assert application.paths("vector index", agent) == [path]


def test_a_trace_changes_nothing_that_is_stored(tmp_path):
    call = next(operations.add("belief", belief(created_at=1)))
    stored = []
    for trace in ("", f"00-{'a' * 32}-{'b' * 16}-01"):
        database = Database(tmp_path / str(len(stored)), lambda: 5)
        machine = Machine(database)
        request_id = (5).to_bytes(6) + bytes(10)
        command = commands.pack(writes.operation_of(call), "default", 5, request_id, trace=trace)
        assert trace.encode() in command
        assert not isinstance(machine.apply(1, [command])[0], Exception)
        machine.publish()
        stored.append(rows(database) | {keys.REPLICA_ID: b""})
        database.close()
    assert stored[0] == stored[1]


@pytest.mark.parametrize(
    ("sampler", "share"),
    [
        (sampling.ParentBasedTraceIdRatio(0.25), 0.25),
        (sampling.TraceIdRatioBased(0.25), 0.25),
        (sampling.ParentBasedTraceIdRatio(0), 0),
        (sampling.ALWAYS_OFF, 0),
        (sampling.ParentBased(sampling.TraceIdRatioBased(0.25), sampling.ALWAYS_OFF), 0.25),
    ],
    ids=["parentbased", "ratio", "zero", "off", "unusual"],
)
def test_the_sampler_decides_once_for_a_whole_trace(tmp_path, install, sampler, share):
    with (
        install(sampler=sampler) as application,
        standalone.serve(tmp_path, port=0, embedder="none") as address,
        grainmesh.connect(address) as db,
    ):
        for _ in range(300):
            db.count()
    ours = {span.context.trace_id for span in application.spans("grainmesh count")}
    assert abs(len(ours) - 300 * share) <= (50 if share else 0)  # over six standard deviations
    served = {s.context.trace_id for s in application.spans("grainmesh.v1.MemoryService/Count")}
    assert served == (
        set() if "remoteParentSampled:AlwaysOff" in sampler.get_description() else ours
    )


def test_a_server_is_told_of_a_trace_that_the_application_left_out(tmp_path, install, caplog):
    caplog.set_level("DEBUG", "grainmesh_node.telemetry")
    with (
        install(sampler=sampling.ParentBased(sampling.ALWAYS_OFF)) as application,
        standalone.serve(tmp_path, port=0, embedder="none") as address,
        grainmesh.connect(address) as db,
    ):
        with application.span("agent") as agent:
            db.count()
        db.count()
    ids = [getattr(record, "trace_id", None) for record in caplog.records]
    assert ids == [f"{agent.get_span_context().trace_id:032x}", None]
    assert application.spans() == []


def test_any_grpc_client_can_give_a_trace_and_a_malformed_one_is_ignored(tmp_path, application):
    good = f"00-{'a' * 32}-{'b' * 16}-01"
    bad = ["", "x", good[:-1], good.upper(), good.replace("a", "0"), good + "0" * 4000]
    with (
        standalone.serve(tmp_path, port=0, embedder="none") as address,
        grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        for header in (good, good[:-1] + "0", *bad):
            metadata = [("traceparent", header), ("tracestate", "vendor=1")]
            MemoryServiceStub(channel).Count(pb.CountRequest(), metadata=metadata)
    given, *others = application.spans()
    assert (given.context.trace_id, given.parent.span_id) == (int("a" * 32, 16), int("b" * 16, 16))
    assert given.context.trace_state["vendor"] == "1"
    assert [span.parent for span in others] == [None] * len(bad)
