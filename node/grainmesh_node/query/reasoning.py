"""Finds reasonings to use again: those with a similar question and a good record."""

from array import array

from grainmesh_api import calls, limits
from grainmesh_api.calls import Hit, Hits, Selection
from grainmesh_api.filters import Condition
from grainmesh_api.primitive_calls import CachedReasoning, FindReasoning
from grainmesh_node.query.primitives import worth_of
from grainmesh_node.query.recall import Recaller
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.uses import Uses

MIN_SIMILARITY = 0.88
MIN_WORTH = 0.7

_SPARE = 10
_COSINE_DIGITS = 5  # in float32, that of a vector with itself is not quite 1


class ReasoningCache:
    def __init__(self, database: Database, recaller: Recaller, embeds: bool, uses: Uses) -> None:
        self._database = database
        self._recaller = recaller
        self._embeds = embeds
        self._uses = uses

    def find(self, call: FindReasoning) -> list[CachedReasoning]:
        k = call.k or 1
        floor = MIN_SIMILARITY if call.min_similarity is None else call.min_similarity
        for depth in (k + _SPARE, limits.MAX_PAGE_RESULTS):
            near = [hit for hit in self._nearest(call, depth) if hit.score >= floor]
            found = self._proven(call, near)[:k]
            beaten = len(found) == k and near[-1].score < found[-1][1].similarity
            if len(near) < depth or beaten:
                break
        room_bytes, kept = call.max_reply_bytes, 0
        for _, reasoning in found:
            room_bytes -= len(reasoning.grain.blob)
            kept += room_bytes >= 0 or not kept
        faded = (seq for seq, reasoning in found[:kept] if reasoning.worth.activation < 1)
        self._uses.note_seqs((call.namespace, seq) for seq in faded)
        return [reasoning for _, reasoning in found[:kept]]

    def _nearest(self, call: FindReasoning, depth: int) -> list[Hit]:
        if call.vector or self._embeds:
            vector, wanted = array("f", call.vector).tobytes() or None, Selection("reasoning")
            recall = calls.Recall(call.namespace, call.question, wanted, depth, "vector", vector)
            hits: Hits = self._recaller.search(recall, weighed=False)
            return [Hit(grain, round(score, _COSINE_DIGITS)) for grain, score in hits]
        same = Selection("reasoning", Condition("subject", "eq", call.question))
        hits = self._recaller.recall(calls.Recall(call.namespace, "", same, depth, "hybrid", None))
        return [Hit(grain, 1.0) for grain, _ in hits]

    def _proven(self, call: FindReasoning, near: list[Hit]) -> list[tuple[int, CachedReasoning]]:
        floor = MIN_WORTH if call.min_worth is None else call.min_worth
        found = []
        with self._database.read(call.namespace, scans=False) as snapshot:
            reader = NamespaceReader(snapshot, call.namespace)
            state = reader.load_state()
            for grain, similarity in near:
                seq = reader.seq_of(bytes.fromhex(grain.hash))
                if seq > 0 and (worth := worth_of(reader, state, seq, grain)).value > floor:
                    found.append((seq, CachedReasoning(grain, similarity, worth)))
        return sorted(found, key=lambda pair: (-pair[1].similarity, -pair[1].worth.lower_bound))
