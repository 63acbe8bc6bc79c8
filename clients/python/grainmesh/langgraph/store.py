"""LangGraph's long-term store."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal

import msgspec
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    NamespaceMatchType,
    Op,
    PutOp,
    Result,
    SearchOp,
    ensure_embeddings,
    get_text_at_path,
    validate_op_namespace,
)

from grainmesh.client import Client
from grainmesh.langgraph import filters, items
from grainmesh.langgraph.search import Search
from grainmesh.langgraph.space import Space, batches
from grainmesh_api import limits
from grainmesh_api.calls import check_choice
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.values import wrong_kind

Vectors = Mapping[str, list[float]]  # by text

_WHOLE = "$"
_INDEX_KEYS = Literal["dims", "embed", "fields"]


def _check(op: Op) -> None:
    if not isinstance(op, GetOp | PutOp | SearchOp | ListNamespacesOp):
        raise wrong_kind("a GetOp, PutOp, SearchOp or ListNamespacesOp", op).within("ops")
    validate_op_namespace(op)
    if isinstance(op, SearchOp | ListNamespacesOp) and min(op.limit, op.offset) < 0:
        raise InvalidArgument("must not be negative", field="limit" if op.limit < 0 else "offset")
    if isinstance(op, PutOp) and op.ttl is not None:
        raise NotImplementedError("an item has no TTL; db.set_expiry sets one for the namespace")
    if isinstance(op, PutOp) and isinstance(op.index, str):
        raise wrong_kind("a list of paths", op.index).within("index")


class _Batch:
    """Operations that are checked. Of several puts to one key, the last counts."""

    def __init__(self, ops: Iterable[Op], fields: Sequence[str], own_vectors: bool) -> None:
        self.ops = list(ops)
        for op in self.ops:
            _check(op)
        last = {items.key_of(op.namespace, op.key): op for op in self.ops if isinstance(op, PutOp)}
        self.deleted = [key for key, op in last.items() if op.value is None]
        self.puts = [
            (items.Packed(op), _texts(op, fields, own_vectors))
            for op in last.values()
            if op.value is not None
        ]
        self.texts = list(dict.fromkeys(text for _, texts in self.puts for text in texts))
        self.queries = {op.query for op in self.ops if isinstance(op, SearchOp) and op.query}


def _texts(op: PutOp, fields: Sequence[str], own_vectors: bool) -> list[str]:
    texts: list[str] = []
    for path in fields if op.index is None else op.index or ():
        if path == _WHOLE and not own_vectors:
            texts.append(" ".join(items.words_of(op.value)))
        else:
            texts += get_text_at_path(op.value, path)
    if len(texts := list(dict.fromkeys(texts))) > limits.MAX_LISTED:
        raise limits.exceeded("picks more than the limit of 1,000 texts from one value", "index")
    return texts


def _weigh(states: list[dict[str, Any]]) -> tuple[int, int]:
    fields = msgspec.msgpack.encode([state["fields"] for state in states], enc_hook=str)
    numbers = sum(len(state["vector"]) for state in states if state["vector"] is not None)
    return len(states), len(fields) + 4 * numbers


class GrainmeshStore(BaseStore):
    """Keeps all of LangGraph's namespaces in one of Grainmesh's, for blocking and async graphs.

    A search goes by Grainmesh's embedding model, or by keywords if it has none. `index` is as in
    LangGraph's own stores: `fields` picks what is searched, and `embed` brings a model of your own.
    """

    def __init__(
        self, db: Client, *, namespace: str = "langgraph/store", index: IndexConfig | None = None
    ) -> None:
        self._space = Space(db, namespace)
        index = index or {}
        for key in index:
            check_choice(key, _INDEX_KEYS, "index")
        self._fields = index.get("fields") or [_WHOLE]
        if isinstance(self._fields, str):
            raise wrong_kind("a list of paths", self._fields).within("index.fields")
        self.embeddings = ensure_embeddings(index["embed"]) if "embed" in index else None
        if self.embeddings and self._has_model:
            raise InvalidArgument(
                "would mix its vectors with those of the store's own model; leave it out, or run "
                'the store with the embedder "none"',
                field="index.embed",
            )

    @cached_property
    def _has_model(self) -> bool:
        return self._space.db.describe().embedder != "none"

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        batch = _Batch(ops, self._fields, bool(self.embeddings))
        if not (model := self.embeddings):
            return self._run(batch, {}, {})
        texts = model.embed_documents(batch.texts) if batch.texts else []
        queries = {query: model.embed_query(query) for query in batch.queries}
        return self._run(batch, dict(zip(batch.texts, texts, strict=True)), queries)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        if not (model := self.embeddings):
            return await self._space.in_thread(self.batch, ops)
        batch = _Batch(ops, self._fields, own_vectors=True)
        texts = await model.aembed_documents(batch.texts) if batch.texts else []
        queries = {query: await model.aembed_query(query) for query in batch.queries}
        vectors = dict(zip(batch.texts, texts, strict=True))
        return await self._space.in_thread(self._run, batch, vectors, queries)

    def _run(self, batch: _Batch, texts: Vectors, queries: Vectors) -> list[Result]:
        """As in LangGraph's own stores, the reads of a batch do not see its writes."""
        space = self._space
        results = [self._read(op, queries) for op in batch.ops]
        for keys in batches(batch.deleted, lambda _: (1, 0)):
            versions = space.db.scan(
                type="state",
                where={"entity_id": {"in": keys}},
                include_superseded=True,
                include_retracted=True,
                namespace=space.name,
            )
            # The current value goes last, so a deletion that was cut short still shows.
            space.erase([grain.hash for grain in versions][::-1])
        for puts in batches((item.states(own, texts) for item, own in batch.puts), _weigh):
            space.db.put_states([state for put in puts for state in put], namespace=space.name)
        return results

    def _read(self, op: Op, queries: Vectors) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            return Search(self._space, op, self._question(op.query, queries)).run()
        return self._list_namespaces(op) if isinstance(op, ListNamespacesOp) else None

    def _get(self, op: GetOp) -> Item | None:
        where = {"entity_id": items.key_of(op.namespace, op.key)} | items.WITH_VALUE
        for grain, _ in self._space.db.recall(where=where, k=1, namespace=self._space.name):
            found = items.item_of(grain)
            return Item(**{name: getattr(found, name) for name in Item.__slots__})
        return None

    def _question(self, query: str | None, queries: Vectors) -> dict[str, Any] | None:
        if query and self.embeddings:
            return {"vector": queries[query], "mode": "vector"} if any(queries[query]) else None
        # Agents search by whole messages, and a model reads only the start of a long one.
        if not (start := items.searchable((query or "").strip(), limits.MAX_QUERY_BYTES)):
            return None
        return {"query": start, "mode": "vector" if self._has_model else "keyword"}

    def _list_namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions = op.match_conditions or ()
        prefix: tuple[str, ...] = ()
        for condition in conditions:
            if check_choice(condition.match_type, NamespaceMatchType, "match_type") == "prefix":
                prefix = tuple(takewhile("*".__ne__, condition.path))
        grains = self._space.db.scan(
            where=items.under(prefix) | items.WITH_VALUE,
            page_size=limits.MAX_PAGE_RESULTS,
            namespace=self._space.name,
        )
        found = {items.item_of(grain).namespace for grain in grains}
        fitting = (name for name in found if all(filters.fits(name, c) for c in conditions))
        return sorted({name[: op.max_depth] for name in fitting})[op.offset :][: op.limit]
