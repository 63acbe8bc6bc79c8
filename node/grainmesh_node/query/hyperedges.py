"""The hyperedges that a grain is in, and their other members as hints on a hit."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice

from grainmesh_api.calls import Hit
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.primitives import Hint, members_of
from grainmesh_node.query import cursors
from grainmesh_node.query.moments import Moment
from grainmesh_node.rules import fields, links
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader

Admits = Callable[[Grain], bool]

_MAX_EARLIER_VERSIONS = 255
_HINTS_A_HIT = 10
_HINT_BYTES_A_REPLY = 400 * 1024
_ADDRESS_BYTES = 70
_READ_AHEAD = 4


def joining(
    reader: NamespaceReader,
    address: bytes,
    admits: Admits,
    with_superseded: bool = False,
    after: bytes = b"",
) -> Iterator[tuple[bytes, Grain]]:
    """Those that name the grain or an earlier version of it, newest first, with their positions."""
    versions = [address, *islice(links.earlier(reader, address), _MAX_EARLIER_VERSIONS)]
    ranges: list[cursors.Cursor] = [
        cursors.Range(reader.snapshot, stem + term, _READ_AHEAD)
        for term in (indexes.value_term(indexes.MEMBER, version.hex()) for version in versions)
        for stem in reader.stems(with_superseded)
    ]
    cursor = cursors.union(ranges)
    while (after := cursor.seek(after + b"\0")) != cursors.END:
        grain = reader.grain_at(indexes.seq_at(after))
        if grain and admits(grain):
            yield after, grain


def _version_of(reader: NamespaceReader, admits: Admits, member: str) -> Grain | None:
    """The last version that the call may see, from the one that was named on."""
    seen, address = None, fields.as_address(member)
    for version in [address, *links.later(reader, address)] if address else ():
        if (grain := reader.grain_of(version)) and admits(grain):
            seen = grain
    return seen


def current_members(reader: NamespaceReader, hyperedge: Grain, admits: Admits) -> list[Grain]:
    """In order, without those that are forgotten or hidden."""
    named = members_of(shared_payload(hyperedge))
    return [*dict.fromkeys(filter(None, (_version_of(reader, admits, m) for m in named)))]


def hint_bytes(hint: Hint) -> int:
    return len(hint.label.encode()) + _ADDRESS_BYTES * (len(hint.members) + 1)


def give_hints(reader: NamespaceReader, moment: Moment, hits: Iterable[Hit], k: int) -> None:
    """Each of the k hits has an equal share of the reply, whatever namespace it is from."""
    admits = partial(moment.admits, reader)
    members = cache(lambda hyperedge: [g.hash for g in current_members(reader, hyperedge, admits)])
    for hit in hits:
        address, room_bytes, hints = bytes.fromhex(hit.grain.hash), _HINT_BYTES_A_REPLY // k, []
        found = joining(reader, address, admits, moment.with_superseded)
        for _, hyperedge in islice(found, _HINTS_A_HIT):
            label = fields.text(shared_payload(hyperedge), "subject") or ""
            own = {version.hex() for version in (address, *links.later(reader, address))}
            hint = Hint(hyperedge.hash, label, [m for m in members(hyperedge) if m not in own])
            if (size_bytes := hint_bytes(hint)) <= room_bytes:
                room_bytes -= size_bytes
                hints.append(hint)
        if hints:
            hit.hints = hints
