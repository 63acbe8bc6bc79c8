"""The last stage of a search: from relevance to hits, weighed by what each grain has earned."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from grainmesh_api.calls import Hit, Hits
from grainmesh_api.grain import Grain

Ranking = list[tuple[int, float]]  # (seq, score), best first

# Weighing reorders close matches. It does not bring up a grain from far down the ranking.
SPARE_CANDIDATES = 30


class Relevance(NamedTuple):
    """How well grains match a query, before any of them is tested against the filter."""

    ranking: Iterable[tuple[int, float]]
    parts: Callable[[int], dict[str, float]]  # by seq; they add up to its score
    complete: bool  # a deeper search would add no grain


class Weigher(Protocol):
    """Scales the relevance of the grains of one namespace, for one call."""

    @property
    def most(self) -> float:
        """No grain's factors multiply to more than this."""

    def factors(self, seq: int, grain: Grain) -> Sequence[tuple[str, float]]:
        """Each is above 0, and has the name under which an explanation shows its effect."""


def best(
    relevance: Relevance,
    admitted: Callable[[int], Grain | None],
    k: int,
    weigher: Weigher | None,
    explain: bool,
) -> Hits:
    """At most k hits. `admitted` gives the grain of a seq if the call may return it."""
    hits = Hits()
    for seq, score in relevance.ranking:
        if len(hits) >= k and not (weigher and _may_enter(score, weigher, hits, k)):
            break
        grain = admitted(seq)
        if grain is None:
            continue
        parts = relevance.parts(seq) if explain else None
        for name, factor in weigher.factors(seq, grain) if weigher else ():
            effect = _effect(score, factor)
            score += effect
            if parts is not None and effect:
                parts[name] = effect
        hit = tuple.__new__(Hit, (grain, score))
        if parts is not None:
            hit.explanation = parts
        hits.append(hit)
        if weigher and len(hits) > 1 and score > hits[-2].score:
            hits.sort(key=lambda hit: -hit.score)
    del hits[k:]
    return hits


def _effect(score: float, factor: float) -> float:
    """A factor below 1 lowers a negative cosine too."""
    return abs(score) * (factor - 1)


def _may_enter(score: float, weigher: Weigher, hits: Hits, k: int) -> bool:
    in_reach = score + _effect(score, weigher.most) > hits[k - 1].score
    return in_reach and len(hits) < k + SPARE_CANDIDATES
