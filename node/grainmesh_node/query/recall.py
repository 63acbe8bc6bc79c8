"""Recall: embeds the query, and searches each namespace in one consistent state.

`search.py` asks the indexes, and then `fusion.py`, `signals.py` and `scoring.py` rank in turn.
"""

import time
from contextlib import nullcontext, suppress
from functools import cached_property

from grainmesh_api import calls, deadlines, turns
from grainmesh_api.calls import Hit, Hits
from grainmesh_api.codec import created_ms
from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_api.grain import shared_payload
from grainmesh_api.telemetry import traces
from grainmesh_node.embedding.backlog import Backlog
from grainmesh_node.embedding.embedder import Embedder
from grainmesh_node.embedding.nearness import least_related_cosine
from grainmesh_node.query import hyperedges, newest, weights
from grainmesh_node.query.plan import Plan, plan_of
from grainmesh_node.query.question import Question, question_of, with_aliases
from grainmesh_node.query.search import Search, Sources
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, latest_state
from grainmesh_node.storage.records import NamespaceState
from grainmesh_node.text.index import TextIndex
from grainmesh_node.uses import Uses
from grainmesh_node.vectors.index import VectorIndex

EMBEDDING_WAIT_S = 2.0

_ATTEMPTS_BESIDE_WRITES = 3


def _rank_among_namespaces(hit: Hit) -> tuple[float, int, str]:
    grain = hit.grain
    return calls.rank(hit.score, created_ms(grain.blob, shared_payload(grain)), grain.namespace)


class Recaller:
    def __init__(
        self,
        database: Database,
        machine: Machine,
        texts: TextIndex,
        vectors: VectorIndex,
        embedding: tuple[Embedder, Backlog] | None,
        uses: Uses,
    ) -> None:
        self._uses = uses
        self._database = database
        self._machine = machine
        self._texts = texts
        self._vectors = vectors
        self._embedding = embedding

    def recall(self, call: calls.Recall) -> Hits:
        hits = self.search(call)
        if call.query or call.vector:
            self.use(hits)
        return hits

    def use(self, hits: list[Hit]) -> None:
        self._uses.note(hits)

    @cached_property
    def least_related_cosine(self) -> float:
        assert self._embedding
        return least_related_cosine(self._embedding[0])

    def search(self, call: calls.Recall, weighed: bool = True) -> Hits:
        """The hits, which do not yet count as used. Age and worth count only if `weighed`."""
        plan, namespace = plan_of(call.selection), call.namespace
        question = None
        if call.query or call.vector:
            vector = self._query_vector(call)
            if vector and self._embedding:
                self._await_vectors(self._embedding[1], call.namespaces or [namespace])
            if vector or call.query:
                question = question_of(call, vector, self._database.now_ms())
                question.weighed = weighed
        if not call.namespaces:
            return self._in_namespace(namespace, plan, question, call)
        return self._across(plan, question, call)

    def _across(self, plan: Plan, question: Question | None, call: calls.Recall) -> Hits:
        hits = Hits()
        for namespace in call.namespaces:
            found = self._in_namespace(namespace, plan, question, call)
            hits += found
            hits.pending += found.pending
            if len(call.namespaces) > 1:
                hits.sort(key=_rank_among_namespaces)
                del hits[call.k :]
        return hits

    def _in_namespace(
        self, namespace: str, plan: Plan, question: Question | None, call: calls.Recall
    ) -> Hits:
        if question is None:
            hits, state = newest.read(self._database, namespace, plan, call.k)
            for hit in hits if call.explain else ():
                hit.explanation = {}
        else:
            hits, state = self._in_one_state(namespace, plan, question, call)
        if state.marks and "hyperedge" in state.marks:
            with self._database.read(namespace) as snapshot:
                hyperedges.give_hints(
                    NamespaceReader(snapshot, namespace), plan.moment, hits, call.k
                )
        if self._embedding:
            hits.pending = state.pending(self._machine.model)
        return hits

    def _in_one_state(
        self, namespace: str, plan: Plan, question: Question, call: calls.Recall
    ) -> tuple[Hits, NamespaceState]:
        """The search indexes may be newer than the snapshot. If they have dropped a forgotten grain
        meanwhile, the hits are of no one state, so it searches again: at last with writes held up.
        """
        sources = Sources(self._texts, self._vectors, self._machine.model, self._latest)
        scans = plan.narrows or question.blended
        for attempt in range(_ATTEMPTS_BESIDE_WRITES + 1):
            hold = nullcontext() if attempt < _ATTEMPTS_BESIDE_WRITES else self._database.applying
            with hold, self._database.read(namespace, scans=scans) as snapshot:
                reader = NamespaceReader(snapshot, namespace)
                state = reader.load_state()
                asked = with_aliases(question, reader, state, plan.moment)
                search = Search(sources, reader, state, plan, asked)
                weigher = weights.weigher(reader, state, plan) if question.weighed else None
                hits = search.best(call.k, weigher, call.explain)
                if weigher:
                    weigher.finish(hits)
            if self._latest(reader, state).forgotten == state.forgotten:
                break
        return hits, state

    def _latest(self, reader: NamespaceReader, state: NamespaceState) -> NamespaceState:
        unchanged = reader.snapshot.edition == self._database.cache.edition
        return state if unchanged else latest_state(self._database, reader.name)

    def _query_vector(self, call: calls.Recall) -> bytes | None:
        vector, model = call.vector, self._machine.model
        if vector and model:
            model.check_size(vector)
        if call.mode == "keyword" or not (vector or call.query):
            return None
        if self._embedding is None:
            if vector is None and call.mode == "vector":
                cause = "is needed in vector mode, since this store runs without an embedder"
                raise InvalidArgument(cause, field="vector")
            return vector
        embedder, backlog = self._embedding
        if model is None or model.id != backlog.model.id:
            raise Unavailable("the cell's model has changed since this node started; restart it")
        return vector or _embed_query(embedder, call.query)

    def _await_vectors(self, backlog: Backlog, namespaces: list[str]) -> None:
        """Within one bound for all of them. The reply counts what is left."""
        until = time.monotonic() + min(EMBEDDING_WAIT_S, deadlines.remaining_s() / 2)
        for namespace in namespaces:
            state = latest_state(self._database, namespace)
            if state.pending(backlog.model):
                turns.step_aside()
                with suppress(Unavailable):
                    backlog.wait(namespace, state.seq, until - time.monotonic())


@traces.spanned("embed query")
def _embed_query(embedder: Embedder, query: str) -> bytes:
    return embedder.embed([query])[0]
