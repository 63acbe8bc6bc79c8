"""The last stage of a search: from relevance to hits, weighed by what each grain has earned."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from grainmesh_api.calls import Hit, Hits
from grainmesh_api.grain import Grain

Ranking = list[tuple[int, float]]  # (seq, score), best first


class Relevance(NamedTuple):
    """How well grains match a query, before any of them is tested against the filter."""

    ranking: Iterable[tuple[int, float]]  # may be read only once
    parts: Callable[[int], dict[str, float]]  # by seq; they add up to its score
    complete: bool  # a deeper search would add no grain


class Weigher(Protocol):
    """Scales the relevance of the grains of one namespace, for one call."""

    @property
    def most(self) -> float:
        """No grain's factors multiply to more than this."""

    @property
    def spare(self) -> int:
        """How many grains past the k-th it looks at. It brings none up from further down."""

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
    lowered: list[float] = []  # the scores of the hits, negated so that they rise
    spare = weigher.spare if weigher else 0
    reach = weigher.most - 1 if weigher else 0.0
    for seq, score in relevance.ranking:
        is_full = len(hits) >= k
        if is_full and not (spare and score + abs(score) * reach > -lowered[k - 1]):
            break
        grain = admitted(seq)
        if grain is None:
            continue
        spare -= is_full
        parts = relevance.parts(seq) if explain else None
        for name, factor in weigher.factors(seq, grain) if weigher else ():
            effect = abs(score) * (factor - 1)  # a factor below 1 lowers a negative cosine too
            score += effect
            if parts is not None and effect:
                parts[name] = effect
        if is_full and score <= -lowered[k - 1]:
            continue
        hit = tuple.__new__(Hit, (grain, score))
        if parts is not None:
            hit.explanation = parts
        place = bisect_right(lowered, -score)
        lowered.insert(place, -score)
        hits.insert(place, hit)
    del hits[k:]
    return hits
