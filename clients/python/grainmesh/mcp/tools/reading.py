"""The tools that search and read grains."""

from typing import Annotated, Any

import msgspec

from grainmesh import cal, operations
from grainmesh.mcp.results import DEFAULT_CHARS, MaxChars, of_grains, of_name, present
from grainmesh.mcp.tool import Tool, about
from grainmesh.mcp.tools.arguments import Count, Map, PrimitiveName, TypeName
from grainmesh.operations import Steps
from grainmesh_api import limits
from grainmesh_api.calls import Mode, check_query
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.primitives import primitive_named

_MAX_HINTED = 10  # members of one hyperedge
_FILTER = (
    'Exact filter, such as {"subject":"john","tags":"ops","importance":{"gte":0.5}}. '
    "Also gt lt lte ne in contains exists, and or not"
)
_Budget = Annotated[
    int, msgspec.Meta(ge=100, le=limits.MAX_CONTEXT_TOKENS, description="Budget, by default 2000")
]


def _recall(
    namespace: str,
    query: str | None = None,
    type: TypeName | None = None,
    primitive: PrimitiveName | None = None,
    where: Annotated[Map | None, about(_FILTER)] = None,
    k: Count = 10,
    mode: Mode = "hybrid",
    valid_at: Annotated[str | None, about("What was true at this time")] = None,
    known_at: Annotated[str | None, about("What the store believed at this time")] = None,
    include_superseded: bool = False,
    max_chars: MaxChars = DEFAULT_CHARS,
) -> Steps[Map]:
    hits = yield from operations.recall(
        query,
        type=type,
        primitive=primitive_named(primitive) if primitive else None,
        k=k,
        mode=mode,
        where=where,
        valid_at=valid_at,
        known_at=known_at,
        include_superseded=include_superseded,
        namespace=namespace,
    )
    shown = of_grains([hit.grain for hit in hits], max_chars)
    for one, hit in zip(shown, hits, strict=True):
        hints = [
            {"hash": h.hyperedge, "label": of_name(h.label), "members": h.members[:_MAX_HINTED]}
            for h in hit.hints
        ]
        one.update(present(score=query and float(f"{hit.score:.3g}"), hyperedges=hints))
    return {"hits": shown} | present(still_embedding=hits.pending)


def _assemble(
    namespace: str,
    query: Annotated[str, about("The task or question at hand")],
    subject: Annotated[str | None, about("Puts what is known of this subject first")] = None,
    session_id: Annotated[str | None, about("Adds this session's latest events")] = None,
    tokens: _Budget = 2000,
) -> Steps[str]:
    if not check_query(query):  # or the error would point into a statement that nobody saw
        raise InvalidArgument("must not be empty", reason="ERR_EMPTY", field="query")
    sources = present(
        subject=subject and "RECALL beliefs ABOUT $subject",
        knowledge="RECALL beliefs LIKE $query",
        session=session_id and "RECALL events WHERE session_id = $session RECENT 50",
        related="RECALL LIKE $query LIMIT 50",
    )
    listed = ", ".join(f"{label}: ({source})" for label, source in sources.items())
    statement = f"ASSEMBLE FROM {listed} BUDGET {tokens} tokens FORMAT sml"
    parameters: dict[str, Any] = {"query": query} | present(subject=subject, session=session_id)
    return (yield from cal.query(statement, parameters, namespace=namespace)).text


def _get(
    namespace: str,
    hashes: Annotated[list[str], msgspec.Meta(max_length=100)],
    max_chars: MaxChars = DEFAULT_CHARS,
) -> Steps[Map]:
    found = yield from operations.get_many(hashes, namespace=namespace)
    missing = [hash for hash, grain in zip(hashes, found, strict=True) if grain is None]
    return {"grains": of_grains([*filter(None, found)], max_chars)} | present(missing=missing)


def _history(namespace: str, hash: str, k: Count = 20) -> Steps[Map]:
    versions = yield from operations.history(hash, namespace=namespace)
    return {"versions": of_grains(versions[-k:])} | present(earlier=len(versions[:-k]))


RECALL = Tool(
    "recall",
    "Search memory by words and meaning, best first; without a query, newest first. Use it "
    "before answering from what earlier sessions or other agents may know.",
    _recall,
    reads_only=True,
)
ASSEMBLE = Tool(
    "assemble_context",
    "The memories that bear on a task, as one block within a token budget. Use it when starting "
    "work; use recall when you need hashes.",
    _assemble,
    reads_only=True,
)
GET = Tool("get", "Read grains by hash.", _get, reads_only=True)
HISTORY = Tool(
    "history",
    "The last k versions of a memory, oldest first, given the hash of any.",
    _history,
    reads_only=True,
)
