"""LangGraph's store on an embedded Grainmesh, and the saver beside LangGraph's SQLite saver."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import PutOp

import grainmesh
from grainmesh.langgraph import GrainmeshSaver, GrainmeshStore
from grainmesh_bench.interfaces.scene import HITS, Caller, Scene
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.trials import Trial, in_turns
from grainmesh_bench.workload import Workload

_STATES = ((1, 25), (50, 100), (100, 3_000))  # messages, and the words of each
_OURS, _THEIRS = "GrainmeshSaver", "SqliteSaver"


class _StoreCaller:
    """A put answers nothing, so its key stands in for an address. Searches check the content."""

    def __init__(self, store: GrainmeshStore) -> None:
        self._store = store
        self._keys = (f"{number:064}" for number in count())

    def add(self, namespace: str, text: str) -> str:
        self._store.put((namespace,), key := next(self._keys), {"text": text})
        return key

    def batch(self, namespace: str, texts: list[str]) -> Sequence[str]:
        puts = [PutOp((namespace,), next(self._keys), {"text": text}) for text in texts]
        self._store.batch(puts)
        return [put.key for put in puts]

    def recall(self, namespace: str, query: str) -> Sequence[str]:
        found = self._store.search((namespace,), query=query, limit=HITS)
        return [item.value["text"] for item in found if item.score]


@contextmanager
def connect(scene: Scene) -> Iterator[Caller]:
    with grainmesh.open(scene.folder / "langgraph-store", embedder="none") as db:
        yield _StoreCaller(GrainmeshStore(db))


def figures(scene: Scene) -> Iterator[Figure]:
    with (
        grainmesh.open(scene.folder / "langgraph-saver", embedder="none") as db,
        closing(sqlite3.connect(scene.folder / "langgraph.sqlite")) as connection,
    ):
        connection.execute("PRAGMA synchronous=FULL")  # a sync for each commit, as ours has
        savers = {_OURS: GrainmeshSaver(db), _THEIRS: SqliteSaver(connection)}
        for messages, words in _STATES:
            yield from _of_state(scene, savers, messages, words)


def _of_state(
    scene: Scene, savers: dict[str, BaseCheckpointSaver[str]], messages: int, words: int
) -> Iterator[Figure]:
    workload, state = Workload(scene.seed, 0), f"{messages} × {words:,} words"
    values = {"messages": [HumanMessage(workload.text(words)) for _ in range(messages)]}
    thread: RunnableConfig = {"configurable": {"thread_id": state, "checkpoint_ns": ""}}

    def puts() -> dict[str, Trial]:
        checkpoint = empty_checkpoint()
        checkpoint["channel_values"] = values
        return {
            name: Trial(
                partial(saver.put, thread, checkpoint, {"source": "loop"}, {"messages": 1}),
                lambda stored: stored["configurable"]["checkpoint_id"] == checkpoint["id"],
            )
            for name, saver in savers.items()
        }

    def is_whole(found: Any) -> bool:
        return bool(found.checkpoint["channel_values"] == values)

    def gets() -> dict[str, Trial]:
        return {name: Trial(partial(s.get_tuple, thread), is_whole) for name, s in savers.items()}

    def first_gets() -> dict[str, Trial]:
        """As a graph leaves its thread: a task's writes, and then the last checkpoint."""
        for name, put in puts().items():
            savers[name].put_writes(put.call(), [("messages", values["messages"][-1])], "task")
        for put in puts().values():
            put.call()
        return gets()

    for call, next_round in (("put", puts), ("get after a put", first_gets), ("get again", gets)):
        spent = in_turns(next_round, scene.rounds, scene.seed)
        theirs_ms, what = spent[_THEIRS].p50_ms, f"checkpoint {call}, {state}"
        yield Figure(f"{what}: {_THEIRS}", theirs_ms, "ms p50")
        yield Figure(f"{what}: {_OURS}", spent[_OURS].p50_ms, "ms p50", round(theirs_ms, 3))
