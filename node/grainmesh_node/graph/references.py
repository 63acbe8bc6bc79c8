"""The fields in which one grain names another, and the links from and to a grain."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from grainmesh_api import graph
from grainmesh_api.calls import Page
from grainmesh_api.errors import no_such_grain
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.graph import Link
from grainmesh_api.messages import read_token
from grainmesh_api.schema import COMMON, type_of
from grainmesh_node.graph.replies import weight
from grainmesh_node.graph.view import View
from grainmesh_node.query.listings import page_of
from grainmesh_node.rules.fields import INDEX
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader

MEMBER = "member"

_RELATED = COMMON.fields["related_to"]
_FIELDS = (
    *("related_to", "derived_from", "premises", "depends_on", "parent_goals"),
    *("parent_message_id", "parent_task_id", "dissent_grains", "prior_consent"),
)
_NUMBER_BYTES = 4


class Reference(NamedTuple):
    relation: str
    address: str
    field: str
    is_member: bool = False

    def is_among(self, relations: Collection[str]) -> bool:
        return not relations or self.relation in relations or self.field in relations


@cache
def _keys(code: int) -> dict[str, str]:
    return {field.key: name for name, field in type_of(code).fields.items() if name in _FIELDS}


def references(grain: Grain) -> list[Reference]:
    """Each once. A blob from elsewhere may hold any kind of value in these fields."""
    payload, found = shared_payload(grain), []
    for key, field in _keys(grain.blob[2]).items():
        if key not in payload:
            continue
        joins = key == _RELATED.key and grain.primitive == "hyperedge"
        for item in payload[key] if type(payload[key]) is list else [payload[key]]:
            if key != _RELATED.key:
                found += [Reference(field, item, field)] if type(item) is str else []
            elif type(item) is dict and type(item.get("h")) is str:
                is_member, typed = joins and "rl" not in item, item.get("rl")
                relation = MEMBER if is_member else typed if type(typed) is str else field
                found.append(Reference(relation, item["h"], field, is_member))
    return list({reference[:2]: reference for reference in found}.values())


def terms_naming(addresses: Collection[str], relations: Collection[str]) -> list[bytes]:
    """A relation_type may be any text, so related_to is always looked at."""
    fields = [f for f in _FIELDS if not relations or f in relations or f == _RELATED.name]
    return [indexes.value_term(INDEX[f], address) for f in fields for address in addresses]


def list_links(reader: NamespaceReader, call: graph.ListLinks) -> Page[Link]:
    """A place is the number of a reference, after its grain's position if that is another grain."""
    view = View(reader, call.selection, exact_names=True)
    grain = view.grain(call.hash)
    if grain is None:
        raise no_such_grain(reader.name, call.hash)
    last = read_token(call.page_token, _NUMBER_BYTES, indexes.POSITION_BYTES + _NUMBER_BYTES)
    last_position, last_number = last[:-_NUMBER_BYTES], int.from_bytes(last[-_NUMBER_BYTES:])

    def unread(source: Grain, position: bytes) -> Iterator[tuple[bytes, Reference]]:
        for number, reference in enumerate(references(source), 1):
            is_new = position != last_position or number > last_number
            if is_new and reference.is_among(call.relations):
                yield position + number.to_bytes(_NUMBER_BYTES), reference

    def found(asked: Grain) -> Iterator[tuple[bytes, Link]]:
        if call.direction != "in" and not last_position:
            for place, (relation, address, *_) in unread(asked, b""):
                if target := view.grain(address):
                    yield place, Link(call.hash, relation, address, target)
        if call.direction != "out":
            terms = [terms_naming([call.hash], call.relations)]
            # The last page may have ended within a grain, so that one is read again.
            for position, source in view.speakers(terms, after=last_position[:-1]):
                for place, reference in unread(source, position):
                    if reference.address == call.hash and position >= last_position:
                        yield place, Link(source.hash, reference.relation, call.hash, source)

    def weigh(link: Link) -> int:
        return weight(link.grain) + len(link.relation.encode())

    return page_of(found(grain), call.page_size or graph.PAGE_SIZE, weigh, call.max_reply_bytes)
