"""The factors by which age and worth scale a grain's relevance."""

import math
from collections.abc import Iterable, Sequence

from grainmesh_api.calls import Hit
from grainmesh_api.codec import created_ms
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.primitives import MARKED, NATURAL, Primitive, primitive_of
from grainmesh_node.query.plan import Plan
from grainmesh_node.storage import usage
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import NamespaceState

Factors = Sequence[tuple[str, float]]

_TABLE_BYTES, _ENTRY_BYTES = 2000, 500
# For each unit of strength: a tie-breaker looks at few more grains than were asked for.
_SPARE_CANDIDATES = 200


def _settings(state: NamespaceState) -> object:
    return state.half_lives_s, state.decay_strength, state.has_worth, state.marks


class _Table:
    """A namespace's factors, as far as they have been worked out.

    It is cached until an outcome is written, the settings change or a step of time ends.
    """

    def __init__(self, state: NamespaceState, now_ms: int) -> None:
        self.settings = _settings(state)
        self.strength = usage.strength(state)
        self.most = 1 + self.strength * state.has_worth
        self.spare = math.ceil(self.strength * _SPARE_CANDIDATES)
        self.half_lives_s = usage.half_lives_s(state)
        steps = {p: usage.step_ms(span_s) for p, span_s in self.half_lives_s.items() if span_s}
        self._steps_ms, self._has_worth = steps, state.has_worth
        self.began_ms = {primitive: now_ms - now_ms % step for primitive, step in steps.items()}
        self.from_ms = max(self.began_ms.values(), default=0)
        self.until_ms = min((self.began_ms[p] + steps[p] for p in steps), default=math.inf)
        self.aged_before_s: dict[int, int] = {}  # by type byte
        for code, marks in MARKED.items():
            held = [NATURAL.get(code, ""), *(mark for mark in marks if mark in state.marks)]
            self.aged_before_s[code] = max(self.began_ms.get(p, 0) for p in held) // 1000
        codes = () if state.has_worth else self.aged_before_s
        self.unweighed = {code for code in codes if not self.aged_before_s[code]}
        self.factors: dict[int, Factors] = {}  # by seq
        # By address, the seq of each grain that a use may refresh, and when its step began,
        # and the edition at which it was last seen unused.
        self.stale: dict[str, tuple[int, int, int]] = {}
        self.counted = 0  # how many of the factors the cache has made room for
        self._alike: dict[tuple[Primitive | None, int, tuple[int, int]], Factors] = {}

    def factors_of(
        self, primitive: Primitive | None, since_ms: int, counts: tuple[int, int]
    ) -> Factors:
        """Without a primitive, there is no decay. Grains of one step and record share them."""
        key = primitive, since_ms // self._steps_ms[primitive] if primitive else 0, counts
        if (known := self._alike.get(key)) is not None:
            return known
        found, (good, bad) = [], counts
        if primitive:
            half_life_s, began_ms = self.half_lives_s[primitive], self.began_ms[primitive]
            active = usage.activation(primitive, half_life_s, counts, since_ms, began_ms)
            found.append(("decay", 1 - self.strength * (1 - active)))
        if good != bad and self._has_worth:
            # As if it had begun with one of each, so that a long record outweighs one outcome.
            found.append(("worth", 1 + self.strength * (good - bad) / (good + bad + 2)))
        self._alike[key] = found
        return found


class Weights:
    """A `scoring.Weigher`."""

    __slots__ = ("_key", "_reader", "_state", "_table", "most", "spare")

    def __init__(
        self, reader: NamespaceReader, state: NamespaceState, key: bytes, table: _Table
    ) -> None:
        self._reader = reader
        self._state = state
        self._key = key
        self._table = table
        self.most, self.spare = table.most, table.spare

    def factors(self, seq: int, grain: Grain) -> Factors:
        table = self._table
        if grain.blob[2] in table.unweighed:
            return ()
        found = table.factors.get(seq)
        if found is None:
            found = table.factors[seq] = self._work_out(seq, grain)
        return found

    def _work_out(self, seq: int, grain: Grain) -> Factors:
        table, reader, payload = self._table, self._reader, shared_payload(grain)
        earned = usage.of(reader, seq) if self._state.has_usage else usage.UNUSED
        primitive, since_ms = primitive_of(grain.blob[2], payload), created_ms(grain.blob, payload)
        counts = usage.outcomes(payload, earned)
        if not (primitive and since_ms < (began_ms := table.began_ms.get(primitive, 0))):
            return table.factors_of(None, 0, counts)
        # A use counts from the next step on, or a recall would change its own answer.
        if is_stale := earned.used_ms < began_ms:
            table.stale[grain.hash] = seq, began_ms, reader.snapshot.edition
        since_ms = max(since_ms, earned.used_ms if is_stale else earned.ranked_ms)
        return table.factors_of(primitive, since_ms, counts)

    def finish(self, hits: Iterable[Hit]) -> None:
        """Leaves what was worked out for the next call."""
        table, snapshot = self._table, self._reader.snapshot
        self._mark_stale(hits)
        if len(table.factors) > table.counted:
            size_bytes = _TABLE_BYTES + _ENTRY_BYTES * (count := len(table.factors))
            if snapshot.cache.keep(snapshot.edition, self._key, table, size_bytes):
                table.counted = count

    def _mark_stale(self, hits: Iterable[Hit]) -> None:
        """Marks those that have not been used in this step of time."""
        stale, edition = self._table.stale, self._reader.snapshot.edition
        for hit in hits if stale else ():
            if entry := stale.get(address := hit.grain.hash):
                seq, began_ms, seen_at = entry
                if seen_at != edition and self._state.has_usage:
                    if usage.of(self._reader, seq).used_ms >= began_ms:
                        stale.pop(address, None)
                        continue
                    stale[address] = seq, began_ms, edition
                hit.stale_seq = seq


def weigher(reader: NamespaceReader, state: NamespaceState, plan: Plan) -> Weights | None:
    """None if it would change no score. A question about another time is not a use, either."""
    if state.decay_strength == 0 or not plan.moment.is_present:
        return None
    snapshot, key = reader.snapshot, usage.key_of_all(reader)
    now_ms, (edition, table, _) = snapshot.now_ms(), snapshot.cache.entries.get(key, (0, None, 0))
    is_of_now = table and edition <= snapshot.edition and table.from_ms <= now_ms < table.until_ms
    if not (is_of_now and table.settings == _settings(state)):
        table = _Table(state, now_ms)
        snapshot.cache.keep(snapshot.edition, key, table, _TABLE_BYTES)
    if state.has_worth:
        return Weights(reader, state, key, table)
    held = state.current | state.superseded if plan.with_superseded else state.current
    for code in (plan.kind.code,) if plan.kind else held:
        if code in held and state.earliest_s.get(code, 0) < table.aged_before_s.get(code, 0):
            return Weights(reader, state, key, table)
    return None
