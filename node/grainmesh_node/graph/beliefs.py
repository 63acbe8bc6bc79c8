"""Beliefs as triples of subject, relation and object."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from grainmesh_api import graph
from grainmesh_api.calls import Page
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.messages import read_token
from grainmesh_api.primitives import MARK
from grainmesh_api.schema import COMMON, Field
from grainmesh_node.graph.replies import weight
from grainmesh_node.graph.view import View
from grainmesh_node.query.conditions import identity
from grainmesh_node.query.listings import page_of
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader

SUBJECT, RELATION, OBJECT = (COMMON.fields[name] for name in ("subject", "relation", "object"))


def terms_of(field: Field, texts: Iterable[str]) -> list[bytes]:
    return [indexes.value_term(field.rule.index, text) for text in texts]


def needs_of(view: View, ends: list[list[bytes]], relations: Collection[str]) -> list[list[bytes]]:
    """For `View.speakers`: the beliefs that have a term of each list, and one of any relations."""
    if ends and view.has_end_terms:
        among: Collection[str | None] = relations or [None]
        return [[indexes.end_term(term, r) for term in terms for r in among] for terms in ends]
    by_relation = [terms_of(RELATION, relations)] if relations else []
    return [*ends, *by_relation, [indexes.type_term(indexes.BELIEF)]]


def is_triple(belief: Grain) -> bool:
    """Entities and hyperedges are stored as beliefs, but are nodes. Foreign ones may lack parts."""
    payload = shared_payload(belief)
    if MARK in payload and belief.primitive in ("entity", "hyperedge"):
        return False
    return type(payload.get("s")) is str and type(payload.get("r")) is str and "o" in payload


def matching(
    view: View, subject: str | None, relation: str | None, said: Any = None, after: bytes = b""
) -> Iterator[tuple[bytes, Grain]]:
    """The beliefs with those parts, and their positions. Subject and object are nodes."""
    wanted: list[tuple[Field, list[Any]]] = []
    if subject is not None:
        wanted.append((SUBJECT, view.spellings(subject)))
    if said is not None:
        wanted.append((OBJECT, view.spellings(said) if type(said) is str else [said]))
    ends = [terms_of(field, values) for field, values in wanted if type(values[0]) is str]
    relations = [] if relation is None else [relation]
    if relations:
        wanted.append((RELATION, relations))
    tests = [(field.key, set(map(identity, values))) for field, values in wanted]
    for position, belief in view.speakers(needs_of(view, ends, relations), after):
        if all(identity(shared_payload(belief).get(key)) in values for key, values in tests):
            yield position, belief


def list_triples(reader: NamespaceReader, call: graph.ListTriples) -> Page[Grain]:
    view = View(reader, call.selection, call.exact_names)
    subject = call.subject and view.named(call.subject)
    said = view.named(call.object) if type(call.object) is str else call.object
    after = read_token(call.page_token, indexes.POSITION_BYTES)
    found = matching(view, subject, call.relation, said, after)
    return page_of(found, call.page_size or graph.PAGE_SIZE, weight, call.max_reply_bytes)
