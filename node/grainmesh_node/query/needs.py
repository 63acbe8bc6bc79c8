"""What a filter needs of the structural indexes, and the cursor over the grains that have it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from grainmesh_api import primitives
from grainmesh_api.codec import created_ms, payload_of
from grainmesh_node.query import cursors
from grainmesh_node.query.cursors import Cursor
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader

_JOIN_READ_AHEAD = 4


class Need(NamedTuple):
    """A match has one of these index terms, or meets all the needs of one of these branches,
    or is at one of these addresses. It has none of the terms in `without`.
    """

    terms: list[bytes]
    branches: Sequence[list[Need]] = ()
    hashes: Sequence[str] = ()
    without: Sequence[bytes] = ()


def of_primitives(wanted: list[str]) -> Need:
    """Those marked so, and those of a type whose natural primitive it is, with no other mark."""
    plain = []
    for code, natural in primitives.NATURAL.items():
        if natural in wanted:
            others = [indexes.primitive_term(p) for p in primitives.MARKED[code] if p not in wanted]
            plain.append([Need([indexes.type_term(code)], without=others)])
    return Need([indexes.primitive_term(primitive) for primitive in wanted], plain)


def cursor_over(
    reader: NamespaceReader, stems: list[bytes], needs: list[Need], read_ahead: int
) -> Cursor:
    joined: list[Cursor] = []
    for terms, branches, hashes, without in needs:
        ahead = read_ahead if len(needs) == 1 and len(terms) <= 10 else _JOIN_READ_AHEAD
        options: list[Cursor] = [
            cursors.Range(reader.snapshot, stem + term, ahead) for term in terms for stem in stems
        ]
        options += [cursor_over(reader, stems, branch, ahead) for branch in branches]
        if hashes:
            options.append(cursors.Listed(_positions_of(reader, hashes)))
        cursor = cursors.union(options)
        if without:
            unwanted = cursor_over(reader, stems, [Need(list(without))], ahead)
            cursor = cursors.Difference(cursor, unwanted)
        joined.append(cursor)
    return cursors.intersection(joined)


def _positions_of(reader: NamespaceReader, hashes: Sequence[str]) -> Iterator[bytes]:
    for seq, record in filter(None, (reader.find(bytes.fromhex(hash)) for hash in hashes)):
        yield indexes.position(created_ms(record.blob, payload_of(record.blob)), seq)
