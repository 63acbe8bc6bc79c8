"""The one selector behind a subject's report and its erasure."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from grainmesh_api import codec, limits
from grainmesh_api.calls import Selection
from grainmesh_api.filters import Condition, Filter, Group
from grainmesh_api.governance import Kept
from grainmesh_api.messages import read_token, write_token
from grainmesh_api.payload import Payload
from grainmesh_api.schema import TYPE_KEY
from grainmesh_node.query.plan import Plan
from grainmesh_node.rules import fields, links, protection
from grainmesh_node.rules.links import Held
from grainmesh_node.storage import indexes
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import NamespaceState

_NAMING = ("subject", "object", "user_id", "subject_did")
_DERIVING = ("derived_from", "premises", "related_to")
_MAX_FOUND = 500
_MAX_EXAMINED = 5_000
_MAX_EXAMINED_BYTES = 8 * limits.MIB
_MAX_DERIVED = 10_000
_LETTER = "[0-9a-z\u00c0-\u052f]"  # of the scripts that set words apart, in lower case


class Found(NamedTuple):
    grains: list[Held]
    kept: list[Kept]
    derived: list[str]
    next_token: str


def _matcher(subject: str, mentions: bool) -> Callable[[Payload], bool]:
    folded = subject.casefold()
    before, after = (bool(re.match(_LETTER, edge)) for edge in (folded[0], folded[-1]))
    word = re.compile(f"(?<!{_LETTER})" * before + re.escape(folded) + f"(?!{_LETTER})" * after)

    def mentioned(value: Any) -> bool:
        if type(value) is bytes:
            value = value.decode(errors="replace")
        if type(value) is str:
            return folded in (text := value.casefold()) and bool(word.search(text))
        if type(value) is dict:
            return any(map(mentioned, value)) or any(map(mentioned, value.values()))
        return type(value) is list and any(map(mentioned, value))

    def matches(payload: Payload) -> bool:
        if any(subject in fields.listed(payload, name) for name in _NAMING):
            return True
        values = (v for key, v in payload.items() if key not in (TYPE_KEY, codec.NAMESPACE))
        return mentions and any(map(mentioned, values))

    return matches


def _candidates(
    reader: NamespaceReader, named: str | None, token: str
) -> Iterator[tuple[bytes, Held]]:
    if named is None:
        for seq, record in reader.records(int.from_bytes(read_token(token, SEQ_BYTES))):
            yield seq.to_bytes(SEQ_BYTES), links.held(seq, record)
        return
    any_of: list[Filter] = [Condition(name, "eq", named) for name in _NAMING]
    plan = Plan(Selection(None, Group("any_of", any_of), include_superseded=True))
    for position in plan.positions(reader, _MAX_FOUND, read_token(token, indexes.POSITION_BYTES)):
        if grain := links.at(reader, indexes.seq_at(position)):
            yield position, grain


def select(
    reader: NamespaceReader,
    state: NamespaceState,
    subject: str | None,
    mentions: bool,
    token: str,
    time_ms: int,
    max_bytes: int = _MAX_EXAMINED_BYTES,
) -> Found:
    """A page of a subject's grains; without a subject, of all. Mentions take a full scan."""
    matches = _matcher(subject, mentions) if subject else lambda _: True
    grains: list[Held] = []
    last, next_token, examined_bytes = b"", "", 0
    for count, (place, grain) in enumerate(
        _candidates(reader, None if mentions else subject, token)
    ):
        examined_bytes += (size_bytes := len(grain.record.blob))
        wanted = matches(grain.payload)
        max_bytes -= size_bytes * wanted
        spent = count == _MAX_EXAMINED or examined_bytes > _MAX_EXAMINED_BYTES
        if spent or len(grains) == _MAX_FOUND or (max_bytes < 0 and grains):
            next_token = write_token(last)
            break
        grains += [grain] * wanted
        last = place
    kept = [k for grain in grains if (k := protection.kept(reader, state, grain, time_ms))]
    below = links.descendants(reader, (g.address for g in grains if subject), _DERIVING)
    derived = (g.address.hex() for g in islice(below, _MAX_DERIVED) if not matches(g.payload))
    return Found(grains, kept, list(derived), next_token)
