"""The events around an event in its session, which often say what it is about."""

from collections.abc import Callable, Iterator
from itertools import islice

from grainmesh_api.codec import created_ms
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.schema import COMMON, TYPES
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader

REACH = 2  # events on either side

_LOOKED_AT = 12  # grains on either side, among which tool calls and filtered events are skipped
_EVENT = TYPES["event"].code
_SESSION = COMMON.fields["session_id"]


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
        standings = (indexes.CURRENT, indexes.SUPERSEDED)[: 1 + with_superseded]
        self._stems = [reader.prefix + standing for standing in standings]

    def around(self, seq: int, grain: Grain, session: str) -> list[int]:
        """The event and its neighbours, oldest first."""
        term = indexes.value_term(_SESSION.rule.index, session)
        place = indexes.position(created_ms(grain.blob, shared_payload(grain)), seq)
        before, after = (
            list(islice(self._events(term, place, newer), REACH)) for newer in (False, True)
        )
        return [*reversed(before), seq, *after]

    def _events(self, term: bytes, place: bytes, newer: bool) -> Iterator[int]:
        """Nearest first. Most often the nearest grains will do, so those are read alone."""
        snapshot, of_events = self._reader.snapshot, indexes.type_term(_EVENT)
        for count in (REACH, _LOOKED_AT - REACH):
            found = [
                (position, stem)
                for stem in self._stems
                for position in (
                    snapshot.suffixes_before(stem + term, place, count)
                    if newer
                    else snapshot.suffixes(stem + term, place + b"\0", count)
                )
            ]
            for position, stem in sorted(found, reverse=newer)[:count]:
                place, seq = position, indexes.seq_at(position)
                # The index tells the type, which spares reading a large tool result.
                if snapshot.get(stem + of_events + position) is not None and self._admitted(seq):
                    yield seq
            if len(found) < count:
                return
