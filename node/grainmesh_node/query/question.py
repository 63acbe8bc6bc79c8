"""What a recall looks for, worked out once for all of its namespaces."""

import msgspec

from grainmesh_api import calls
from grainmesh_node.text import analysis, dates
from grainmesh_node.text.identifiers import identifiers_in


class Question(msgspec.Struct, gc=False):
    vector: bytes | None
    terms: list[str]
    blended: bool = False  # ranked by every signal, not by BM25 or the cosine alone
    identifiers: list[str] = []
    spans: list[dates.Span] = []
    asks_when: bool = False
    weighed: bool = True  # by age and worth


def question_of(call: calls.Recall, vector: bytes | None, now_ms: int) -> Question:
    query = call.query
    terms = analysis.query_terms(query) if query and call.mode != "vector" else []
    if not terms or call.mode != "hybrid":
        return Question(vector, terms)
    known_at = call.selection.known_at
    spans = dates.spans_in(query, now_ms if known_at is None else known_at)
    return Question(vector, terms, True, identifiers_in(query), spans, dates.asks_when(query))
