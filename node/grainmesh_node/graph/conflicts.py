"""Beliefs that give one subject and relation different objects for the same time."""

import math
from bisect import bisect_left
from collections.abc import Hashable, Iterator
from heapq import nlargest
from itertools import chain, islice
from typing import NamedTuple

from grainmesh_api import graph, limits
from grainmesh_api.calls import Page
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.graph import Disagreement
from grainmesh_api.messages import read_token, write_token
from grainmesh_node.graph.beliefs import is_triple, matching
from grainmesh_node.graph.replies import weight
from grainmesh_node.graph.view import View
from grainmesh_node.query.conditions import identity
from grainmesh_node.storage import indexes, validity
from grainmesh_node.storage.namespace import NamespaceReader

_MAX_EXAMINED = 5_000  # beliefs for one page


class _Claim(NamedTuple):
    start_ms: float
    end_ms: float
    said: Hashable
    seq: int


def list_conflicts(reader: NamespaceReader, call: graph.ListConflicts) -> Page[Disagreement]:
    view = View(reader, call.selection, call.exact_names)
    subject = call.subject and view.named(call.subject)
    last = read_token(call.page_token, indexes.POSITION_BYTES)
    page: Page[Disagreement] = Page([])
    room_bytes = call.max_reply_bytes
    steps = disagreements(view, subject, call.relation, last, call.max_reply_bytes // 2)
    for examined, (position, found) in enumerate(steps):
        if found:
            room_bytes -= len(f"{found.subject}{found.relation}".encode())
            room_bytes -= sum(map(weight, found.beliefs))
        is_full = len(page.items) == (call.page_size or graph.PAGE_SIZE) or room_bytes < 0
        if examined == _MAX_EXAMINED or (found and page.items and is_full):
            page.next_token = write_token(last)
            break
        page.items += [found] if found else []
        last = position
    return page


def disagreements(
    view: View,
    subject: str | None = None,
    relation: str | None = None,
    after: bytes = b"",
    room_bytes: int = limits.MAX_REPLY_BYTES,
) -> Iterator[tuple[bytes, Disagreement | None]]:
    """A step for each belief. A disagreement comes with the newest of its subject and relation,
    so a position is all that a later page needs to know.
    """
    done: set[tuple[str, str]] = set()
    for position, belief in matching(view, subject, relation, after=after):
        payload, found = shared_payload(belief), None
        if is_triple(belief) and (topic := (view.id_of(payload["s"]), payload["r"])) not in done:
            done.add(topic)
            group = ((place, g) for place, g in matching(view, *topic) if is_triple(g))
            if (newest := next(group, None)) and newest[0] == position:
                claims = _contested([_claim(view, *member) for member in chain([newest], group)])
                if claims:
                    found = Disagreement(*topic, _shown(view, claims, room_bytes), len(claims))
        yield position, found


def _claim(view: View, position: bytes, belief: Grain) -> _Claim:
    payload = shared_payload(belief)
    said = view.id_of(payload["o"]) if type(payload["o"]) is str else identity(payload["o"])
    start_ms, end_ms = validity.start_of(payload), validity.end_of(payload)
    return _Claim(start_ms, end_ms, said, indexes.seq_at(position))


def _contested(claims: list[_Claim]) -> list[_Claim]:
    """Those that overlap in time with one that says something else, in the order given."""
    claims = [claim for claim in claims if claim.start_ms < claim.end_ms]
    if len({claim.said for claim in claims}) < 2:
        return []
    by_start = sorted(claims, key=lambda claim: claim.start_ms)
    # After each claim: the two objects that last longest among those begun, and until when.
    lasting: list[dict[Hashable, float]] = [{}]
    for claim in by_start:
        ends = dict(lasting[-1])
        ends[claim.said] = max(claim.end_ms, ends.get(claim.said, -math.inf))
        lasting.append(dict(nlargest(2, ends.items(), key=lambda item: item[1])))
    starts = [claim.start_ms for claim in by_start]
    return [
        claim
        for claim in claims
        if any(
            said != claim.said and end_ms > claim.start_ms
            for said, end_ms in lasting[bisect_left(starts, claim.end_ms)].items()
        )
    ]


def _shown(view: View, claims: list[_Claim], room_bytes: int) -> list[Grain]:
    """As many as fit and at least two, with the newest for each object before any repeat."""
    firsts = sorted({claim.said: n for n, claim in reversed(list(enumerate(claims)))}.values())
    shown: dict[int, Grain] = {}
    for number in islice(dict.fromkeys([*firsts, *range(len(claims))]), limits.MAX_PAGE_RESULTS):
        if belief := view.reader.grain_at(claims[number].seq):
            if (room_bytes := room_bytes - weight(belief)) < 0 and len(shown) >= 2:
                break
            shown[number] = belief
    return [shown[number] for number in sorted(shown)]
