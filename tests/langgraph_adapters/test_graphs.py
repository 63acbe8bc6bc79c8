import asyncio
import json
import operator
import subprocess
import sys
from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.graph import START, StateGraph
from langgraph.types import Command

import grainmesh
from grainmesh.langgraph import GrainmeshSaver
from tests.langgraph_adapters import graphs
from tests.langgraph_adapters.graphs import Order, ordering, thread
from tests.support.running_cluster import running_cluster

SHIPPED = "shipped for the first run"


def test_a_graph_stops_resumes_and_forks(shared, space):
    graph = ordering(shared, space)
    assert graph.invoke({"steps": []}, thread("t"))["__interrupt__"][0].value == "ship it?"
    answered = asyncio.run(graph.ainvoke(Command(resume="yes"), thread("t")))
    assert answered == {"steps": ["drafted", "yes", SHIPPED]}
    history = list(graph.get_state_history(thread("t")))
    assert [state.next for state in history] == [(), ("ship",), ("approve",), ("draft",), (START,)]
    fork = graph.update_state(history[1].config, {"steps": ["twice"]})
    assert graph.invoke(None, fork) == {"steps": ["drafted", "yes", "twice", SHIPPED]}
    assert graph.get_state(history[0].config).values == answered


def test_a_subgraph_resumes_where_it_stopped(shared, space):
    inner = StateGraph(Order).add_node(graphs.approve).add_edge(START, "approve").compile()
    outer = StateGraph(Order).add_node("inner", inner).add_edge(START, "inner")
    graph = outer.compile(GrainmeshSaver(shared, namespace=space))
    graph.invoke({"steps": []}, thread("t"))
    assert graph.get_state(thread("t"), subgraphs=True).tasks[0].state.next == ("approve",)
    assert graph.invoke(Command(resume="yes"), thread("t")) == {"steps": ["yes"]}


def extended(state, writes):
    return [*state, *(item for write in writes for item in write)]


class Log(TypedDict):
    replayed: Annotated[list, DeltaChannel(extended, snapshot_frequency=5)]
    plain: Annotated[list, operator.add]


def test_pruning_and_copying_keep_what_a_delta_channel_is_replayed_from(embedded):
    saver = GrainmeshSaver(embedded)
    builder = StateGraph(Log).add_node("echo", lambda _: {"replayed": ["echo"], "plain": ["echo"]})
    graph = builder.add_edge(START, "echo").compile(saver)
    for turn in range(7):
        state = graph.invoke({"replayed": [turn], "plain": [turn]}, thread("t"))
        if turn % 2:
            graph.update_state(thread("t"), {"plain": []})
        saver.prune(["t"])
        saver.copy_thread("t", f"copy{turn}")
        assert state["replayed"] == state["plain"] and len(state["plain"]) == 2 * turn + 2
        for name in ("t", f"copy{turn}"):
            assert graph.get_state(thread(name)).values == state
    assert len(list(saver.list(thread("t")))) < 12


def test_a_graph_resumes_in_another_process_after_a_replica_of_its_cluster_is_killed(tmp_path):
    with running_cluster(tmp_path, "--cells", 1, "--replicas", 3, "--embedder", "none") as cluster:
        with grainmesh.connect(cluster.address, timeout=120) as db:
            large = "x" * 1_500_000
            assert "__interrupt__" in ordering(db, "shop").invoke({"steps": [large]}, thread("t"))
        cluster.kill(0, 0)
        command = [sys.executable, graphs.__file__, cluster.address, "shop", "t", "yes"]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout) == {"steps": [large, "drafted", "yes", SHIPPED]}
