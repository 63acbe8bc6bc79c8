"""The events around an event in its session, which often say what it is about."""

from collections.abc import Callable

from grainmesh_api.codec import created_ms
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.schema import COMMON, TYPES
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader

REACH = 2  # events on either side

_LOOKED_AT = 12  # grains on either side, among which tool calls and filtered events are skipped
_EVENT = TYPES["event"].code
_SESSION = COMMON.fields["session_id"]
_SESSION_INDEX = _SESSION.rule.index


def session_of(grain: Grain) -> str | None:
    """Only events are the turns of a conversation."""
    session = shared_payload(grain).get(_SESSION.key) if grain.blob[2] == _EVENT else None
    return session if type(session) is str and session else None


class Conversations:
    """A grain that the call may not return is passed over, as if it were not there."""

    def __init__(
        self,
        reader: NamespaceReader,
        admitted: Callable[[int], Grain | None],
        with_superseded: bool,
    ) -> None:
        self._reader = reader
        self._admitted = admitted
        self._stems = reader.stems(with_superseded)
        # From the first grain that is no turn, the index of types spares reading large results.
        self._mixed = False

    def around(self, seq: int, grain: Grain, session: str) -> list[int]:
        """The event and its neighbours, oldest first."""
        term = indexes.value_term(_SESSION_INDEX, session)
        place = indexes.position(created_ms(grain.blob, shared_payload(grain)), seq)
        return [*reversed(self._events(term, place, False)), seq, *self._events(term, place, True)]

    def _events(self, term: bytes, place: bytes, newer: bool) -> list[int]:
        """Nearest first. Most often the nearest grains will do, so those are listed alone."""
        events: list[int] = []
        for count in (REACH, _LOOKED_AT - REACH):
            places = self._places(term, place, newer, count)
            for place in places:
                if self._mixed and not self._is_event(place):
                    continue
                grain = self._admitted(seq := indexes.seq_at(place))
                if grain is None or grain.blob[2] != _EVENT:
                    self._mixed = True
                    continue
                events.append(seq)
                if len(events) == REACH:
                    return events
            if len(places) < count:
                break
        return events

    def _places(self, term: bytes, place: bytes, newer: bool, count: int) -> list[bytes]:
        snapshot = self._reader.snapshot
        found: list[bytes] = []
        for stem in self._stems:
            if newer:
                found += snapshot.suffixes_before(stem + term, place, count)
            else:
                found += snapshot.suffixes(stem + term, place + b"\0", count)
        return sorted(found, reverse=newer)[:count] if len(self._stems) > 1 else found

    def _is_event(self, place: bytes) -> bool:
        key = indexes.type_term(_EVENT) + place
        return any(self._reader.get(stem + key) is not None for stem in self._stems)
