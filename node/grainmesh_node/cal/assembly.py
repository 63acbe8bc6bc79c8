"""Fills the budget of an ASSEMBLE from its sources."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from grainmesh_api.calls import Hit
from grainmesh_api.limits import MAX_REPLY_BYTES
from grainmesh_node.cal.elements import Element, Elements
from grainmesh_node.cal.formats import FORMATS, Frame
from grainmesh_node.cal.program import Assembly
from grainmesh_node.cal.rows import without_repeats
from grainmesh_node.cal.syntax import LIMIT, Mistake
from grainmesh_node.cal.tokens import CHARACTERS_A_TOKEN, count_tokens

_WEIGHTS = {2: (0.65, 0.35), 3: (0.5, 0.3, 0.2), 4: (0.4, 0.28, 0.2, 0.12)}
_DECAY = 0.7


class Context(NamedTuple):
    text: str
    hits: list[Hit]
    details: dict[str, Any]
    left_out: int


@dataclass(slots=True)
class _Candidate:
    hit: Hit
    element: Element
    cost: int = 0  # in tokens, once it is counted
    taken: bool = False


def shares(sources: int) -> list[float]:
    weights = _WEIGHTS.get(sources) or [_DECAY**rank for rank in range(sources)]
    return [weight / sum(weights) for weight in weights]


def assemble(
    assembly: Assembly,
    found: dict[str, list[Hit]],
    now_ms: int,
    contradicted: set[str],
    check_time: Callable[[], None],
) -> Context:
    style = assembly.style
    for level in ("full", "standard", "summary") if style.level == "fitting" else (style.level,):
        context = _Filling(assembly, level, check_time).fill(
            found, Elements(style, level, now_ms, contradicted)
        )
        if not context.left_out:
            break
    return context


def _sameness(element: Element) -> Hashable:
    """A belief that was stored twice is said once, whatever the confidence of each."""
    if element.triple:
        return element.triple, element.attributes.get("status")
    return element.type, element.content, *element.attributes.items()


class _Filling:
    def __init__(self, assembly: Assembly, level: str, check_time: Callable[[], None]) -> None:
        self._assembly, self._level, self._check_time = assembly, level, check_time
        self._format = FORMATS[assembly.style.format]
        self._frame = Frame(assembly.name, assembly.intent)
        self._by_tokens = assembly.unit == "tokens"
        self._empty = self._size([])
        self._left = assembly.budget - self._empty
        self._types: set[str] = set()  # those whose heading is paid for
        self._order: list[_Candidate] = []  # as they were taken
        if self._left < 0:
            cause = f"the heading alone takes {self._empty} tokens, which is over the budget"
            raise Mistake(assembly.at, "CAL-E030", cause, "Raise BUDGET, or shorten FOR.")

    def _size(self, elements: list[Element]) -> int:
        if not self._by_tokens:
            return len(elements)
        return count_tokens(self._format.write(self._frame, elements))

    def _cost(self, candidate: _Candidate, room: int) -> int:
        """Most candidates come when there is no room for them, and are not worth counting."""
        if not self._by_tokens:
            return 1
        if (least := candidate.element.characters // CHARACTERS_A_TOKEN + 1) > room:
            return least
        if not candidate.cost:
            self._check_time()
            candidate.cost = count_tokens(self._format.line(candidate.element)) + 1
        return candidate.cost

    def _candidates(
        self, found: dict[str, list[Hit]], elements: Elements
    ) -> list[list[_Candidate]]:
        """By source. What several have is left to the one of highest priority."""
        seen: set[Hashable] = set()
        values: set[Hashable] = set()
        dedup, sources = self._assembly.dedup, []
        for label, hits in found.items():
            candidates = []
            for hit in without_repeats(hits, dedup, values) if dedup else hits:
                self._check_time()
                element = elements.of(hit, self._assembly.sources[label].projection)
                if seen.isdisjoint(keys := (hit.grain.hash, _sameness(element))):
                    seen.update(keys)
                    candidates.append(_Candidate(hit, element))
            sources.append(candidates)
        return sources

    def _take(self, candidate: _Candidate, room: int) -> int:
        """What it cost, or 0 if it does not fit."""
        cost, element = self._cost(candidate, room), candidate.element
        if cost <= room and element.type not in self._types:
            cost = max(cost, self._size([element]) - self._empty)
        if cost > room:
            return 0
        candidate.taken = True
        self._types.add(element.type)
        self._order.append(candidate)
        self._left -= cost
        return cost

    def fill(self, found: dict[str, list[Hit]], elements: Elements) -> Context:
        """Each source gets its share, or its first grain if that is more. What is then left goes
        to the sources by priority.
        """
        sources, whole = self._candidates(found, elements), self._left
        for candidates, share in zip(sources, shares(len(sources)), strict=True):
            room, spent = int(whole * share), 0
            for candidate in candidates:
                cost = self._take(candidate, min(room - spent, self._left) if spent else self._left)
                if spent and not cost:
                    break
                spent += cost
        for candidate in (c for candidates in sources for c in candidates if not c.taken):
            self._take(candidate, self._left)

        # The costs leave out what depends on the neighbours, such as a comma or an empty cell.
        while True:
            taken = [c for candidates in sources for c in candidates if c.taken]
            if sum(c.element.characters for c in taken) > MAX_REPLY_BYTES:
                cause = "the context is larger than the limit of 3 MiB"
                raise Mistake(self._assembly.at, LIMIT, cause, "Give the budget in tokens.")
            text = self._format.write(self._frame, [c.element for c in taken])
            tokens = count_tokens(text)
            over = (tokens if self._by_tokens else len(taken)) - self._assembly.budget
            if over <= 0:
                break
            while over > 0 and self._order:
                dropped = self._order.pop()
                dropped.taken, over = False, over - dropped.cost
        return self._context(text, tokens, found, sources)

    def _context(
        self, text: str, tokens: int, found: dict[str, list[Hit]], sources: list[list[_Candidate]]
    ) -> Context:
        reports = [
            {
                "label": label,
                "grains": (count := sum(c.taken for c in candidates)),
                "left_out": len(candidates) - count,
                "repeats": len(hits) - len(candidates),
            }
            for (label, hits), candidates in zip(found.items(), sources, strict=True)
        ]
        details = {
            "tokens": tokens,
            "budget": self._assembly.budget,
            "unit": self._assembly.unit,
            "disclosure": self._level,
            "sources": reports,
        }
        hits = [c.hit for candidates in sources for c in candidates if c.taken]
        return Context(text, hits, details, sum(map(len, sources)) - len(hits))
