"""Recall: ranks by the search indexes, and reads every hit from RocksDB through the filter."""

import time
from collections.abc import Collection
from contextlib import nullcontext, suppress
from itertools import islice

from grainmesh_api import calls, deadlines, turns
from grainmesh_api.calls import Hit, Hits
from grainmesh_api.codec import created_ms
from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_node.embedding.backlog import Backlog
from grainmesh_node.embedding.embedder import Embedder
from grainmesh_node.query import newest, scoring
from grainmesh_node.query.fusion import alone, fuse
from grainmesh_node.query.plan import Plan, plan_of
from grainmesh_node.query.scoring import Ranking, Relevance, Weigher
from grainmesh_node.state.machine import Machine
from grainmesh_node.state.transaction import check_dimensions
from grainmesh_node.storage import indexes
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, latest_state
from grainmesh_node.storage.records import NamespaceState
from grainmesh_node.text import analysis
from grainmesh_node.text.index import TextIndex
from grainmesh_node.vectors.index import VectorIndex

EMBEDDING_WAIT_S = 2.0

_ATTEMPTS_BESIDE_WRITES = 3
_MIN_FUSION_DEPTH = 50
_DEEPEN_BY = 8
_CANDIDATES_A_HIT = 8  # listing a grain in an index costs about an eighth of testing it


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
    ) -> None:
        self._database = database
        self._machine = machine
        self._texts = texts
        self._vectors = vectors
        self._embedding = embedding

    def recall(self, call: calls.Recall) -> Hits:
        plan, namespace = plan_of(call.selection), call.namespace
        vector = terms = None
        if call.query or call.vector:
            vector = self._query_vector(call)
            if vector and self._embedding:
                self._await_vectors(self._embedding[1], call.namespaces or [namespace])
            if call.query and call.mode != "vector":
                terms = analysis.query_terms(call.query)
        if not call.namespaces:
            return self._in_namespace(namespace, plan, terms, vector, call)
        hits = Hits()
        for namespace in call.namespaces:
            found = self._in_namespace(namespace, plan, terms, vector, call)
            hits += found
            hits.pending += found.pending
            if len(call.namespaces) > 1:
                hits.sort(key=_rank_among_namespaces)
                del hits[call.k :]
        return hits

    def _in_namespace(
        self,
        namespace: str,
        plan: Plan,
        terms: list[str] | None,
        vector: bytes | None,
        call: calls.Recall,
    ) -> Hits:
        if vector is None and terms is None:
            hits, state = newest.read(self._database, namespace, plan, call.k)
            for hit in hits if call.explain else ():
                hit.explanation = {}
        else:
            hits, state = self._search(namespace, plan, terms or [], vector, call)
        if self._embedding:
            hits.pending = state.pending(self._machine.model)
        return hits

    def _search(
        self, namespace: str, plan: Plan, terms: list[str], vector: bytes | None, call: calls.Recall
    ) -> tuple[Hits, NamespaceState]:
        """The search indexes may be newer than the snapshot. If they have dropped a forgotten grain
        meanwhile, the hits are of no one state, so it searches again: at last with writes held up.
        """
        for attempt in range(_ATTEMPTS_BESIDE_WRITES + 1):
            hold = nullcontext() if attempt < _ATTEMPTS_BESIDE_WRITES else self._database.applying
            with hold, self._database.read(namespace, scans=plan.narrows) as snapshot:
                reader = NamespaceReader(snapshot, namespace)
                state = reader.load_state()
                hits = self._best(reader, state, plan, terms, vector, call)
            if self._latest(reader, state).forgotten == state.forgotten:
                break
        return hits, state

    def _latest(self, reader: NamespaceReader, state: NamespaceState) -> NamespaceState:
        unchanged = reader.snapshot.edition == self._database.cache.edition
        return state if unchanged else latest_state(self._database, reader.name)

    def _query_vector(self, call: calls.Recall) -> bytes | None:
        vector, model = call.vector, self._machine.model
        if vector and model:
            check_dimensions(model, vector)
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
        return vector or embedder.embed([call.query])[0]

    def _await_vectors(self, backlog: Backlog, namespaces: list[str]) -> None:
        """Within one bound for all of them. The reply counts what is left."""
        until = time.monotonic() + min(EMBEDDING_WAIT_S, deadlines.remaining_s() / 2)
        for namespace in namespaces:
            state = latest_state(self._database, namespace)
            if state.pending(backlog.model):
                turns.step_aside()
                with suppress(Unavailable):
                    backlog.wait(namespace, state.seq, until - time.monotonic())

    def _best(
        self,
        reader: NamespaceReader,
        state: NamespaceState,
        plan: Plan,
        terms: list[str],
        vector: bytes | None,
        call: calls.Recall,
    ) -> Hits:
        """Digs deeper into the rankings until k grains pass the filter.

        Meanwhile it lists what the filter's indexes allow. If that list ends first, the search is
        confined to it, so a call costs about as much as the cheaper of the two ways.
        """
        with_superseded, k = plan.with_superseded, call.k
        weigher = self._weigher(reader, state, plan)
        depth = k + scoring.SPARE_CANDIDATES if weigher else k
        depth = max(depth, _MIN_FUSION_DEPTH) if terms and vector else depth
        listing = plan.positions(reader, depth) if plan.narrows else None
        listed: set[int] = set()
        among: set[int] | None = None
        tested: dict[int, Grain | None] = {}

        def admitted(seq: int) -> Grain | None:
            if seq not in tested:
                grain = reader.grain_at(seq)
                tested[seq] = grain if grain and plan.admits(reader, grain) else None
            return tested[seq]

        while True:
            if listing:
                room = depth * _CANDIDATES_A_HIT - len(listed)
                listed.update(more := [indexes.seq_at(place) for place in islice(listing, room)])
                if len(more) < room:
                    among, listing = listed, None
            if among is not None and not among:
                return Hits()
            relevance = self._rank(reader.name, state, terms, vector, depth, among, with_superseded)
            # The indexes may be newer than the snapshot, and have filed a grain as superseded
            # whose successor the snapshot lacks. Looking among those too finds it again.
            latest = self._latest(reader, state)
            if latest.supersessions != state.supersessions and not with_superseded:
                with_superseded = True
                continue
            hits = scoring.best(relevance, admitted, k, weigher, call.explain)
            if len(hits) == k or relevance.complete:
                return hits
            depth *= _DEEPEN_BY

    def _weigher(
        self, reader: NamespaceReader, state: NamespaceState, plan: Plan
    ) -> Weigher | None:
        """None if every grain of the namespace counts the same."""
        return None

    def _rank(
        self,
        namespace: str,
        state: NamespaceState,
        terms: list[str],
        vector: bytes | None,
        depth: int,
        among: Collection[int] | None,
        with_superseded: bool,
    ) -> Relevance:
        by_keyword: Ranking = []
        by_vector: Ranking = []
        full_match = 0.0
        if terms:
            by_keyword, full_match = self._texts.search(
                namespace,
                terms,
                depth,
                among,
                with_superseded=with_superseded,
                has_deletions=bool(state.supersessions or state.forgotten),
            )
        model = self._machine.model
        if vector and model and state.embedded_under(model)[0]:
            by_vector = self._vectors.search(
                namespace, model, vector, depth, among, with_superseded=with_superseded
            )
        if terms and vector:
            return fuse(by_keyword, full_match, by_vector, depth)
        return alone("keyword", by_keyword, depth) if terms else alone("vector", by_vector, depth)
