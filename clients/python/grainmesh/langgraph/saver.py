"""LangGraph's checkpoint saver."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from grainmesh.client import Client
from grainmesh.langgraph import entries
from grainmesh.langgraph.entries import Place, Saved
from grainmesh.langgraph.serializer import data_serializer, load_view
from grainmesh.langgraph.space import Space, term
from grainmesh_api.codec import Draft
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.values import wrong_kind

Typed = tuple[str, bytes]  # as a serializer writes it
_Pending = list[tuple[str, str, Any]]  # each write's task, channel and value

_LISTED_A_PAGE = 100


class _Snapshot(msgspec.Struct, array_like=True):
    parent_id: str | None
    metadata: Typed
    checkpoint: tuple[str, memoryview]  # read without a copy


class _Write(NamedTuple):
    task_path: str
    task_id: str
    number: int
    channel: str
    value: Typed


_encode = msgspec.msgpack.Encoder().encode
_decode_snapshot = msgspec.msgpack.Decoder(_Snapshot).decode
_decode_writes = msgspec.msgpack.Decoder(list[_Write]).decode


def _line_of(config: RunnableConfig) -> tuple[str, str]:
    given = config["configurable"]
    return str(given["thread_id"]), given.get("checkpoint_ns") or ""


def _config_of(thread: str, ns: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": id}}


def _names(given: Sequence[str], field: str) -> Iterator[str]:
    if isinstance(given, str):  # each of its letters would be deleted
        raise wrong_kind("a list", given).within(field)
    return map(str, given)


class GrainmeshSaver(BaseCheckpointSaver[str]):
    """Keeps checkpoints of any size in one namespace, for blocking and async graphs alike.

    Without a `serde`, reading builds only data classes that the program has already imported.
    """

    def __init__(
        self,
        db: Client,
        *,
        namespace: str = "langgraph/checkpoints",
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde or data_serializer())
        self._space = Space(db, namespace)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        place, dump = Place(*_line_of(config), checkpoint["id"]), self.serde.dumps_typed
        metadata = get_checkpoint_metadata(config, metadata)
        kind, packed = dump(checkpoint)
        body = _encode(
            _Snapshot(get_checkpoint_id(config), dump(metadata), (kind, memoryview(packed)))
        )
        run = term(str(run_id)) if (run_id := metadata.get("run_id")) else ""
        entries.store(self._space, entries.drafts_of(self._space, "checkpoint", place, body, run))
        return _config_of(*place)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        place = Place(*_line_of(config), str(config["configurable"]["checkpoint_id"]))
        dump = self.serde.dumps_typed
        numbered = [
            _Write(task_path, task_id, WRITES_IDX_MAP.get(channel, number), channel, dump(value))
            for number, (channel, value) in enumerate(writes)
        ]
        if numbered:
            drafts = entries.drafts_of(self._space, "writes", place, _encode(numbered))
            entries.store(self._space, drafts)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        line, id = _line_of(config), get_checkpoint_id(config)
        while saved := (
            entries.at(self._space, Place(*line, id)) if id else entries.latest(self._space, *line)
        ):
            if found := self._load(saved, {}):  # or it was deleted meanwhile
                return found
        return None

    def _load(self, saved: Saved, filter: Mapping[str, Any]) -> CheckpointTuple | None:
        load = self.serde.loads_typed
        if (body := entries.body_of(self._space, saved.checkpoints[-1])) is None:
            return None
        snapshot = _decode_snapshot(body)
        metadata = load(snapshot.metadata)
        if filter and any(metadata.get(key) != value for key, value in filter.items()):
            return None
        if (writes := self._pending(saved.writes) if saved.writes else []) is None:
            return None
        (thread, ns, id), parent_id = saved.place, snapshot.parent_id
        return CheckpointTuple(
            _config_of(thread, ns, id),
            load_view(self.serde, *snapshot.checkpoint),
            metadata,
            _config_of(thread, ns, parent_id) if parent_id else None,
            writes,
        )

    def _pending(self, found: Sequence[entries.Entry]) -> _Pending | None:
        writes: dict[tuple[str, int], _Write] = {}
        for entry in found:
            if (body := entries.body_of(self._space, entry)) is None:
                return None
            for write in _decode_writes(body):
                # A task's first result stands, but its latest error, interrupt or answer.
                if write.number < 0 or (write.task_id, write.number) not in writes:
                    writes[write.task_id, write.number] = write
        ordered = sorted(writes.values(), key=lambda write: writes_sort_key(*write[:3]))
        return [(w.task_id, w.channel, self.serde.loads_typed(w.value)) for w in ordered]

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        where: dict[str, Any] = dict(entries.ANY_ENTRY)
        only, below = (get_checkpoint_id(given) if given else None for given in (config, before))
        if config and config["configurable"].get("checkpoint_ns") is not None:
            where = entries.of_line(*_line_of(config))
        elif config:
            where |= entries.of_thread(_line_of(config)[0])
        if only:
            where["created_at"] = entries.time_of(only)
        elif below and (time_ms := entries.time_of(below)):
            where["created_at"] = {"lte": time_ms}
        found = (
            self._load(saved, filter or {})
            for saved in entries.by_place(entries.scan(self._space, where, _LISTED_A_PAGE))
            if saved.checkpoints
            and (not only or saved.place.id == only)
            and (not below or saved.place.id < below)
        )
        yield from islice((one for one in found if one), None if limit is None else max(limit, 0))

    def delete_thread(self, thread_id: str) -> None:
        entries.erase(self._space, entries.scan(self._space, entries.of_thread(str(thread_id))))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        for run_id in _names(run_ids, "run_ids"):
            of_run = entries.scan(self._space, {"run_id": term(run_id)})
            places = {entry.label.place for entry in of_run}
            for thread in {place.thread for place in places}:
                times = [entries.time_of(place.id) for place in places if place.thread == thread]
                span = {"created_at": {"gte": min(times), "lte": max(times)}}
                found = entries.scan(self._space, entries.of_thread(thread) | span)
                entries.erase(self._space, (e for e in found if e.label.place in places))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        space, where = self._space, entries.ANY_ENTRY | entries.of_thread(str(source_thread_id))

        def copies() -> Iterator[Draft]:
            for saved in entries.by_place(entries.scan(space, where)):
                place = saved.place._replace(thread=str(target_thread_id))
                for entry in (*saved.writes, *saved.checkpoints[-1:]):
                    if body := entries.body_of(space, entry):
                        kind, run = entry.label.kind, entry.label.run
                        yield from entries.drafts_of(space, kind, place, body, run)

        if str(source_thread_id) != str(target_thread_id):
            entries.store(space, copies())

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete"):
            cause = f"must be keep_latest or delete, not {strategy!r:.80}"
            raise InvalidArgument(cause, field="strategy")
        for thread in _names(thread_ids, "thread_ids"):
            self.delete_thread(thread) if strategy == "delete" else self._keep_latest(thread)

    def _keep_latest(self, thread: str) -> None:
        """What is newer than the latest checkpoint belongs to one that is being stored."""
        scanned = entries.scan(self._space, entries.of_thread(thread))
        found = [msgspec.structs.replace(entry, body=b"") for entry in scanned]
        latest: dict[str, str] = {}
        for label in (entry.label for entry in found if entry.label.kind == "checkpoint"):
            latest[label.place.ns] = max(label.place.id, latest.get(label.place.ns, ""))
        kept = {place for ns, id in latest.items() for place in self._needed(Place(thread, ns, id))}
        old = (e for e in found if e.label.place.id < latest.get(e.label.place.ns, ""))
        entries.erase(self._space, (entry for entry in old if entry.label.place not in kept))

    def _needed(self, place: Place) -> Iterator[Place]:
        """A DeltaChannel is replayed from the ancestors, back to one that has its value."""
        found = self.get_tuple(_config_of(*place))
        channels = set(found.metadata.get("counters_since_delta_snapshot") or () if found else ())
        while found:
            yield place._replace(id=found.checkpoint["id"])
            channels -= found.checkpoint["channel_values"].keys()
            parent = found.parent_config if channels else None
            found = self.get_tuple(parent) if parent else None

    def get_next_version(self, current: str | int | None, channel: None) -> str:
        """As text, like those of LangGraph's savers, so that their threads can be carried over."""
        return f"{int(str(current or 0).partition('.')[0]) + 1:032}"

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self._space.in_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        await self._space.in_thread(self.put_writes, config, writes, task_id, task_path)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._space.in_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while one := await self._space.in_thread(next, found, None):
            yield one

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await self._space.in_thread(
            lambda: self.get_delta_channel_history(config=config, channels=channels)
        )

    async def adelete_thread(self, thread_id: str) -> None:
        await self._space.in_thread(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await self._space.in_thread(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._space.in_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await self._space.in_thread(lambda: self.prune(thread_ids, strategy=strategy))
