"""The one selector behind a subject's report and its erasure."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from grainmesh_api import codec, limits
from grainmesh_api.calls import Selection
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition, Filter, Group
from grainmesh_api.governance import Kept
from grainmesh_api.messages import read_token, write_token
from grainmesh_api.schema import TYPE_KEY, type_of
from grainmesh_node.query.plan import Plan
from grainmesh_node.rules import fields, links, protection
from grainmesh_node.rules.links import Held
from grainmesh_node.rules.mentions import Mention
from grainmesh_node.storage import indexes
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import NamespaceState

_NAMING = ("subject", "object", "user_id", "subject_did", "entity_aliases")
_DERIVING = ("derived_from", "premises", "related_to")
_MAX_FOUND = 500
_MAX_EXAMINED = 5_000
_MAX_EXAMINED_BYTES = 8 * limits.MIB
_MAX_DERIVED = 10_000


class Found(NamedTuple):
    grains: list[Held]
    kept: list[Kept]
    derived: list[str]
    next_token: str


def _matcher(subject: str, mentions: bool) -> Callable[[Held], bool]:
    if mentions and subject.isspace():
        raise InvalidArgument("is blank, and nearly every text would mention it", field="subject")
    mention = Mention(subject)

    def matches(grain: Held) -> bool:
        if any(subject in fields.listed(grain.payload, name) for name in _NAMING):
            return True
        short_keys = type_of(grain.code).names
        return mentions and any(
            mention.is_in(value) or (key not in short_keys and mention.is_in(key))
            for key, value in grain.payload.items()
            if key not in (TYPE_KEY, codec.NAMESPACE)
        )

    return matches


def _candidates(
    reader: NamespaceReader, named: str | None, after: bytes
) -> Iterator[tuple[bytes, Held]]:
    if named is None:
        for seq, record in reader.records(int.from_bytes(after)):
            yield seq.to_bytes(SEQ_BYTES), links.held(seq, record)
        return
    any_of: list[Filter] = [Condition(name, "eq", named) for name in _NAMING]
    plan = Plan(Selection(None, Group("any_of", any_of), include_superseded=True))
    for position in plan.positions(reader, _MAX_FOUND, after):
        if grain := links.at(reader, indexes.seq_at(position)):
            yield position, grain


def _token(told_seq: int, place: bytes) -> str:
    """The last of the coming page's derived grains that was told, and where that page starts."""
    return write_token(told_seq.to_bytes(SEQ_BYTES) + place)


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
    named = None if mentions else subject
    place_bytes = indexes.POSITION_BYTES if named else SEQ_BYTES
    given = read_token(token, SEQ_BYTES, SEQ_BYTES + place_bytes)
    told_seq, start = int.from_bytes(given[:SEQ_BYTES]), given[SEQ_BYTES:]
    grains: list[Held] = []
    last, next_token, examined_bytes = b"", "", 0
    for count, (place, grain) in enumerate(_candidates(reader, named, start)):
        examined_bytes += (size_bytes := len(grain.record.blob))
        wanted = matches(grain)
        max_bytes -= size_bytes * wanted
        spent = count == _MAX_EXAMINED or examined_bytes > _MAX_EXAMINED_BYTES
        if spent or len(grains) == _MAX_FOUND or (max_bytes < 0 and grains):
            next_token = _token(0, last)
            break
        grains += [grain] * wanted
        last = place
    below = links.descendants(reader, (g.address for g in grains if subject), _DERIVING)
    untold = sorted((g.seq, g.address.hex()) for g in below if g.seq > told_seq and not matches(g))
    derived = [address for _, address in untold[:_MAX_DERIVED]]
    if len(untold) > _MAX_DERIVED:
        # The page's own grains come last, since nothing leads from them once they are erased.
        return Found([], [], derived, _token(untold[_MAX_DERIVED - 1][0], start))
    return Found(grains, protection.kept(reader, state, grains, time_ms), derived, next_token)
