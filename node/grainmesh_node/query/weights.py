"""The factors by which age and worth scale a grain's relevance."""

from collections.abc import Iterable, Sequence

from grainmesh_api.calls import Hit
from grainmesh_api.codec import created_ms
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.primitives import MARKED, NATURAL, primitive_of
from grainmesh_node.query.plan import Plan
from grainmesh_node.storage import usage
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import NamespaceState
from grainmesh_node.storage.usage import UNUSED, Usage

_CACHED_BYTES = 250


class Weights:
    """A `scoring.Weigher`. It also learns which of the grains a use would refresh."""

    __slots__ = ("_codes", "_half_lives_s", "_now_ms", "_reader", "_stale", "_state", "most")

    def __init__(self, reader: NamespaceReader, state: NamespaceState, codes: set[int]) -> None:
        self._reader = reader
        self._state = state
        self._codes = codes
        self._half_lives_s = usage.half_lives_s(state)
        self._now_ms = reader.snapshot.now_ms()
        self._stale: dict[str, int] = {}
        self.most = 1 + usage.strength(state) * state.has_worth

    def factors(self, seq: int, grain: Grain) -> Sequence[tuple[str, float]]:
        blob, state = grain.blob, self._state
        if blob[2] not in self._codes and not state.has_worth:
            return ()
        payload, found = shared_payload(grain), []
        earned = usage_at(self._reader, seq) if state.has_usage else UNUSED
        good, bad = counts = usage.outcomes(payload, earned) if state.has_worth else (0, 0)
        primitive = primitive_of(blob[2], payload)
        if half_life_s := self._half_lives_s.get(primitive or ""):
            since_ms, now_ms = created_ms(blob, payload), self._now_ms
            step_began_ms = now_ms - now_ms % usage.step_ms(half_life_s)
            if since_ms < step_began_ms:
                # A use counts from the next step on, or a recall would change its own answer.
                if earned.used_ms < step_began_ms:
                    self._stale[grain.hash] = seq
                    since_ms = max(since_ms, earned.used_ms)
                else:
                    since_ms = max(since_ms, earned.ranked_ms)
                active = usage.activation(primitive, half_life_s, counts, since_ms, now_ms)
                found.append(("decay", 1 - usage.strength(state) * (1 - active)))
        if good != bad:
            # As if it had begun with one of each, so that a long record outweighs one outcome.
            found.append(("worth", 1 + usage.strength(state) * (good - bad) / (good + bad + 2)))
        return found

    def mark_stale(self, hits: Iterable[Hit]) -> None:
        """Marks those that have not been used in this step of time."""
        for hit in hits if self._stale else ():
            if seq := self._stale.get(hit.grain.hash):
                hit.stale_seq = seq


def weigher(reader: NamespaceReader, state: NamespaceState, plan: Plan) -> Weights | None:
    """None if it would change no score. A question about another time is not a use, either."""
    if state.decay_strength == 0 or not plan.moment.is_present:
        return None
    half_lives_s, marks = usage.half_lives_s(state), state.marks
    held = state.current | state.superseded if plan.with_superseded else state.current
    codes = {
        code
        for code in ([plan.kind.code] if plan.kind else held)
        if half_lives_s.get(NATURAL.get(code, ""))
        or (marks and any(half_lives_s.get(p) for p in MARKED.get(code, ()) if p in marks))
    }
    return Weights(reader, state, codes) if codes or state.has_worth else None


def usage_at(reader: NamespaceReader, seq: int) -> Usage:
    key, snapshot = usage.key_of(reader, seq), reader.snapshot
    cached = snapshot.cache.entries.get(key)
    if cached and cached[0] <= snapshot.edition:
        earned: Usage = cached[1]
        return earned
    earned = usage.of(reader, seq)
    snapshot.cache.keep(snapshot.edition, key, earned, _CACHED_BYTES)
    return earned
