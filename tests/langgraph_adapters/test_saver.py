import asyncio
import dataclasses
import enum
import random
import sys
import uuid
from datetime import UTC, datetime

import ormsgpack
import pydantic
import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import INTERRUPT

import grainmesh
from grainmesh.langgraph import GrainmeshSaver
from grainmesh_api.limits import MIB
from tests.langgraph_adapters.graphs import thread
from tests.support.byte_scan import Scanner


def put(saver, name, id=None, ns="", run_id=None, **values):
    checkpoint = empty_checkpoint() | {"channel_values": values} | ({"id": id} if id else {})
    checkpoint["channel_versions"] = versions = dict.fromkeys(values, checkpoint["id"])
    metadata = {"run_id": run_id} if run_id else {}
    return saver.put(thread(name, checkpoint_ns=ns), checkpoint, metadata, versions)


def values_of(saver, config):
    return saver.get_tuple(config).checkpoint["channel_values"]


def test_it_passes_every_capability_of_the_conformance_suite(shared, space):
    @checkpointer_test(name="GrainmeshSaver")
    async def saver():
        yield GrainmeshSaver(shared, namespace=f"{space}/{uuid.uuid4()}")

    results = asyncio.run(validate(saver)).results
    assert len(results) >= 8
    assert {name: result.failures for name, result in results.items() if not result.passed} == {}


@pytest.mark.parametrize(
    "id_of",
    [
        lambda n: f"1f0a0000-0000-6{n * 7:03x}-8000-000000000000",  # all in one millisecond
        lambda n: f"1f0a0000-{n:04x}-6000-8000-000000000000",
        lambda n: f"step {n}",
    ],
)
def test_it_agrees_with_the_in_memory_saver_whatever_the_order_of_arrival(shared, space, id_of):
    pick, savers = random.Random(1), (GrainmeshSaver(shared, namespace=space), InMemorySaver())

    def seen(found):
        return found and (found.checkpoint["id"], found.checkpoint["channel_values"], found[4])

    for step in range(60):
        id, task = id_of(pick.randrange(2 + step // 3)), pick.choice("ab")
        at, line = thread("t", checkpoint_ns="", checkpoint_id=id), thread("t", checkpoint_ns="")
        channel, answers = pick.choice([None, None, "plain", INTERRUPT]), []
        for saver in savers:
            if channel:
                saver.put_writes(at, [(channel, step)], task, f"~{-ord(task)}")
            else:
                put(saver, "t", id, step=step)
            found = [*map(saver.get_tuple, (at, line)), *saver.list(line, before=at, limit=2)]
            answers.append(list(map(seen, found)))
        assert answers[0] == answers[1], step


def test_a_checkpoint_may_be_larger_than_a_grain_and_than_a_batch(shared, space):
    saver = GrainmeshSaver(shared, namespace=space)
    large = random.Random(1).randbytes(17 * MIB)
    first = put(saver, "t", run_id="first", data=large)
    saver.put_writes(first, [("data", large[: 2 * MIB])], "task")
    found = saver.get_tuple(thread("t"))
    whole = (found.checkpoint["channel_values"], found.pending_writes)
    assert bool(whole == ({"data": large}, [("task", "data", large[: 2 * MIB])]))

    put(saver, "t", data=large[:MIB])
    saver.delete_for_runs(["first"])
    assert shared.count(namespace=space) == 3
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    assert bool(values_of(saver, thread("copy")) == {"data": large[:MIB]})

    shared.forget(list(shared.scan(namespace=space))[-1].hash, namespace=space)
    with pytest.raises(grainmesh.Error, match=r"a part of the checkpoint .* 'copy' was erased"):
        saver.get_tuple(thread("copy"))


def test_a_put_that_fails_between_its_batches_leaves_the_thread_as_it_was(embedded, monkeypatch):
    saver, real = GrainmeshSaver(embedded), embedded._backend.call
    put(saver, "t", step=1)

    def fail_from_now(call):
        monkeypatch.setattr(embedded._backend, "call", lambda _: 1 / 0)
        return real(call)

    monkeypatch.setattr(embedded._backend, "call", fail_from_now)
    with pytest.raises(ZeroDivisionError):
        put(saver, "t", step=2, data=bytes(17 * MIB))
    monkeypatch.setattr(embedded._backend, "call", real)
    assert [found.checkpoint["channel_values"] for found in saver.list(None)] == [{"step": 1}]
    put(saver, "t", step=3)
    saver.prune(["t"])
    assert embedded.count(namespace="langgraph/checkpoints") == 1


def test_a_long_thread_is_read_without_reading_its_past(embedded, monkeypatch):
    from grainmesh_node.storage.namespace import NamespaceReader

    saver, read = GrainmeshSaver(embedded), []
    ids = [f"1f0a0000-{3 * n:04x}-6000-8000-000000000000" for n in range(1200)]
    configs = [put(saver, "t", id, n=n) for n, id in enumerate(ids)]
    real = NamespaceReader.grain_at
    monkeypatch.setattr(NamespaceReader, "grain_at", lambda *a: read.append(a[1]) or real(*a))
    assert values_of(saver, thread("t")) == {"n": 1199}
    assert values_of(saver, configs[5]) == {"n": 5}
    assert len(read) <= 4
    (found,) = saver.list(thread("t"), before=configs[600], limit=1)
    assert found.config == configs[599] and len(read) < 110
    saver.delete_thread("t")
    assert embedded.count(namespace="langgraph/checkpoints") == 0


def test_case_names_that_are_nearly_equal_are_other_threads(shared, space):
    saver = GrainmeshSaver(shared, namespace=space)
    names = ["foo", "foobar", "caf\u00e9", "cafe\u0301", "\ufefffoo", "", "foo\0", 7]
    numbers = [2**63 - 1, 1, 1.0, True]
    for name in names:
        put(saver, name, text=str(name), numbers=numbers)
    put(GrainmeshSaver(shared, namespace=space + "bar"), "foo", text="another's")
    saver.delete_thread("foobar")
    for name in names:
        found = [one.checkpoint["channel_values"] for one in saver.list(thread(name))]
        wanted = [] if name == "foobar" else [{"text": str(name), "numbers": numbers}]
        assert repr(found) == repr(wanted)
    with pytest.raises(grainmesh.InvalidArgument, match="thread_ids"):
        saver.prune("foo", strategy="delete")
    with pytest.raises(grainmesh.InvalidArgument, match="strategy"):
        saver.prune(["foo"], strategy="keep_lastest")


def test_a_deleted_thread_leaves_no_bytes_and_can_be_stored_again(embedded, tmp_path):
    saver, secret = GrainmeshSaver(embedded), "a9f3c1d7-private"
    scanner = Scanner(secret.encode())
    stored = put(saver, secret, text=secret, padding=bytes(MIB))
    saver.put_writes(stored, [("text", secret)], "task")
    put(saver, secret, ns="child", text=secret)
    saved = saver.get_tuple(stored)
    assert scanner.scan(tmp_path) and not embedded.recall(secret, namespace="langgraph/checkpoints")
    saver.delete_thread(secret)
    embedded.purge()
    assert scanner.scan(tmp_path) == {}
    saver.put(thread(secret), saved.checkpoint, saved.metadata, {})
    assert values_of(saver, stored)["text"] == secret


class Color(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Point:
    color: Color


class Plan(pydantic.BaseModel):
    when: datetime


def test_reading_builds_the_programs_data_classes_and_runs_nothing_else(
    embedded, tmp_path, monkeypatch
):
    saver = GrainmeshSaver(embedded)
    own = [Point(Color.RED), Plan(when=datetime.now(UTC)), AIMessage("hi"), {1}, uuid.uuid4()]
    assert values_of(saver, put(saver, "t", own=own)) == {"own": own}

    made = tmp_path / "made"
    (tmp_path / "never_imported.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    named = [("os", "mkdir", str(made)), ("never_imported", "Thing", 1)]
    stored = put(saver, "t", calls=[ormsgpack.Ext(0, ormsgpack.packb(call)) for call in named])
    assert values_of(saver, stored) == {"calls": [str(made), 1]}
    assert not made.exists() and "never_imported" not in sys.modules
    trusting = GrainmeshSaver(embedded, serde=JsonPlusSerializer(allowed_msgpack_modules=True))
    trusting.get_tuple(stored)
    assert made.exists() and sys.modules.pop("never_imported")

    pickling = GrainmeshSaver(embedded, serde=JsonPlusSerializer(pickle_fallback=True))
    with pytest.raises(NotImplementedError, match="pickle"):
        saver.get_tuple(put(pickling, "t", odd=object()))
