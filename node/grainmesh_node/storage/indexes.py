"""The structural indexes: empty values under `INDEX | standing | term | position`.

A term is the type byte, or an index's number and the hash of a value. Positions sort newest first
and are the same in every index, so indexes can be joined by seeking. There is no index by time
alone, since merging those of the types gives it.
"""

from collections.abc import Iterator
from functools import cache
from hashlib import blake2b
from itertools import product
from typing import Any

from grainmesh_api import primitives
from grainmesh_api.codec import created_ms
from grainmesh_api.payload import Payload
from grainmesh_api.primitives import MARK
from grainmesh_api.schema import COMMON, TYPES, type_of
from grainmesh_node.storage import keys
from grainmesh_node.storage.keys import SEQ_BYTES

CURRENT = keys.INDEX + b"c"
SUPERSEDED = keys.INDEX + b"s"

_JOINT = 128
# The numbers of the indexes that no one field declares.
ENTITY_NAME, ENTITY_ALIAS, MEMBER = 125, 126, 127

BELIEF = TYPES["belief"].code
# By their keys in a payload, the indexes of the two ends of a triple.
ENDS = {COMMON.fields[name].key: COMMON.fields[name].rule.index for name in ("subject", "object")}
_RELATION = COMMON.fields["relation"].key
_END_BYTES = 6  # of a term's 9
_ANY_RELATION = bytes(3)

POSITION_BYTES = 6 + SEQ_BYTES
LAST_SEQ = (1 << 8 * SEQ_BYTES) - 1
_LAST_POSITION = (1 << 8 * POSITION_BYTES) - 1


def position(time_ms: int, seq: int) -> bytes:
    return (_LAST_POSITION - (time_ms << 8 * SEQ_BYTES | seq)).to_bytes(POSITION_BYTES)


def seq_at(place: bytes) -> int:
    return LAST_SEQ - int.from_bytes(place[-SEQ_BYTES:])


@cache
def type_term(code: int) -> bytes:
    return bytes((0, code))


def value_term(number: int, value: str) -> bytes:
    return number.to_bytes() + blake2b(value.encode(), digest_size=8).digest()


def joint_term(number: int, value: str, other: str) -> bytes:
    """For a field with `joint_with`. Joining two common terms could take long to find nothing."""
    return value_term(_JOINT + number, f"{len(value)}:{value}{other}")


def end_term(term: bytes, relation: str | None = None) -> bytes:
    """For the beliefs that have that term of a subject or an object, and that relation.

    It keeps the term's start, so its keys lie beside the term's and take little room. Terms this
    short can collide, so a reader must test each grain.
    """
    return term[:_END_BYTES] + (_ANY_RELATION if relation is None else _relation_part(relation))


def _relation_part(relation: str) -> bytes:
    return blake2b(relation.encode(), digest_size=3).digest()


def primitive_term(primitive: str) -> bytes:
    """Of the grains that are marked as such. The others have only the term of their type."""
    return value_term(COMMON.fields[MARK].rule.index, primitive)


def values_at(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    """What lies at a path below a value. A list stands for itself and for each of its items."""
    if not path:
        yield value
        if type(value) is list:
            yield from value
    elif type(value) is list:
        for item in value:
            yield from values_at(item, path)
    elif type(value) is dict and path[0] in value:
        yield from values_at(value[path[0]], path[1:])


def index_keys(
    stem: bytes, seq: int, blob: bytes, payload: Payload, has_end_terms: bool
) -> list[bytes]:
    """A grain's keys, under `stem`: its namespace's prefix and CURRENT or SUPERSEDED."""
    place = position(created_ms(blob, payload), seq)
    found = [stem + type_term(blob[2]) + place]
    kind = type_of(blob[2])
    for field, partner in kind.joints:
        others = {*_texts(payload.get(partner.key), ())}.intersection(partner.one_of)
        for value, other in product(_texts(payload.get(field.key), ()), sorted(others)):
            found.append(stem + joint_term(field.rule.index, value, other) + place)
    indexed = kind.indexes
    ends = ENDS if has_end_terms and blob[2] == BELIEF else ()
    tails = [_ANY_RELATION + place]  # what follows the start of an end's term
    if ends and type(relation := payload.get(_RELATION)) is str:
        tails.append(_relation_part(relation) + place)
    for key, value in payload.items():
        if key not in indexed:
            continue
        number, path = indexed[key]
        if key in ends:
            for text in (value,) if type(value) is str else _texts(value, ()):
                start = stem + value_term(number, text)[:_END_BYTES]
                found += [start + tail for tail in tails]
        elif type(value) is str and not path:
            found.append(stem + value_term(number, value) + place)
        else:
            found += [stem + value_term(number, text) + place for text in _texts(value, path)]
    if MARK in payload:
        found += [stem + term + place for term in _terms_of_primitive(blob[2], payload)]
    return found


def _terms_of_primitive(code: int, payload: Payload) -> list[bytes]:
    primitive = primitives.primitive_of(code, payload)
    if primitive == "entity":
        names = enumerate(map(primitives.folded, primitives.names_of(payload)))
        return [value_term(ENTITY_ALIAS if rank else ENTITY_NAME, name) for rank, name in names]
    members = primitives.members_of(payload) if primitive == "hyperedge" else []
    return [value_term(MEMBER, member) for member in members]


def _texts(value: Any, path: tuple[str, ...]) -> list[str]:
    return [item for item in values_at(value, path) if type(item) is str]
