"""What a recall looks for. All but aliases are worked out once for all of its namespaces."""

from functools import partial

import msgspec

from grainmesh_api import calls
from grainmesh_api.primitives import MAX_ALIASES
from grainmesh_node.query.entities import Names
from grainmesh_node.query.moments import Moment
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import NamespaceState
from grainmesh_node.text import analysis, dates
from grainmesh_node.text.identifiers import identifiers_in

_MAX_SPELLINGS = 2 + MAX_ALIASES  # with the query and the name


class Question(msgspec.Struct, gc=False):
    vector: bytes | None
    terms: list[str]
    blended: bool = False  # ranked by every signal, not by BM25 or the cosine alone
    identifiers: list[str] = []
    spans: list[dates.Span] = []
    asks_when: bool = False
    query: str = ""  # if it is blended
    weighed: bool = True  # by age and worth


def question_of(call: calls.Recall, vector: bytes | None, now_ms: int) -> Question:
    query = call.query
    terms = analysis.query_terms(query) if query and call.mode != "vector" else []
    if not terms or call.mode != "hybrid":
        return Question(vector, terms)
    known_at = call.selection.known_at
    spans = dates.spans_in(query, now_ms if known_at is None else known_at)
    identifiers, asks_when = identifiers_in(query), dates.asks_when(query)
    return Question(vector, terms, True, identifiers, spans, asks_when, query)


def with_aliases(
    question: Question, reader: NamespaceReader, state: NamespaceState, moment: Moment
) -> Question:
    """A query that is just the name of one of the namespace's entities asks for all its names."""
    if not (question.blended and "entity" in state.marks):
        return question
    names = Names(reader, partial(moment.admits, reader), moment.with_superseded)
    spellings = names.spellings(question.query)[:_MAX_SPELLINGS]
    terms = dict.fromkeys(term for name in spellings for term in analysis.query_terms(name))
    return msgspec.structs.replace(question, terms=list(terms))
