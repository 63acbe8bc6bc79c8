"""What each stage and set operator does to rows. Nothing here reads the store."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

from grainmesh_api.calls import Hit
from grainmesh_node.cal.fields import Column, column_named
from grainmesh_node.cal.program import (
    Dedup,
    Extract,
    Slice,
    Sort,
    Stage,
    Tally,
)
from grainmesh_node.query.conditions import identity

_SORT_SLACK = 1000
_BEST_FIRST = Sort([(column_named("score"), True), (column_named("time"), True)])


def through(stage: Stage, rows: Iterable[Any], wanted: int | None) -> Iterable[Any]:
    match stage:
        case Slice(offset, limit):
            return islice(rows, offset, limit and offset + limit)
        case Sort():
            return _sorted(stage, rows, wanted)
        case Dedup(column):
            return without_repeats(rows, column, set())
        case Extract(column):
            return map(column.read, without_repeats(_having(rows, column), column, set()))
        case Tally(column):
            return _groups(rows, column)
    return [sum(1 for _ in rows)]


def combined(operator: str, operands: Iterable[list[Hit]]) -> Iterator[Hit]:
    """A grain has its best score in a union, and its worst in an intersection."""
    kept, *others = ({hit.grain.hash: hit for hit in hits} for hits in operands)
    for other in others:
        if operator == "union":
            kept |= {k: max(kept.get(k, h), h, key=_score) for k, h in other.items()}
        elif operator == "intersect":
            kept = {k: min(h, other[k], key=_score) for k, h in kept.items() if k in other}
        else:
            kept = {k: hit for k, hit in kept.items() if k not in other}
    return _sorted(_BEST_FIRST, kept.values(), None)


def _score(hit: Hit) -> float:
    return hit.score


def _having(hits: Iterable[Hit], column: Column) -> Iterator[Hit]:
    return (hit for hit in hits if column.read(hit) is not None)


def without_repeats(hits: Iterable[Hit], column: Column, seen: set[Hashable]) -> Iterator[Hit]:
    """Grains that lack the field do not repeat one another."""
    for hit in hits:
        value = column.read(hit)
        if value is None or (key := identity(value)) not in seen:
            if value is not None:
                seen.add(key)
            yield hit


def _groups(hits: Iterable[Hit], column: Column) -> list[dict[str, Any]]:
    """The largest first. A grain counts once for each item of a list."""
    counts: Counter[Hashable] = Counter()
    values: dict[Hashable, Any] = {}
    for hit in hits:
        found = column.read(hit)
        items = {
            identity(item): item for item in (found or [None] if type(found) is list else [found])
        }
        values |= items
        counts.update(items.keys())
    ordered = sorted(counts, key=lambda key: (-counts[key], _rank(values[key], False)))
    return [{column.name: values[key], "count": counts[key]} for key in ordered]


def _rank(value: Any, descends: bool) -> tuple[int, Any]:
    """Numbers sort before text, and that before the rest. What is missing is last either way."""
    if value is None:
        return -1 if descends else 3, 0
    if type(value) in (int, float, bool):
        return 0, value
    return (1, value) if type(value) is str else (2, repr(value))


def _sorted(sort: Sort, rows: Iterable[Any], wanted: int | None) -> Iterator[Any]:
    """Stable. It holds little more than the first `wanted` rows, and gives only those."""
    held: list[tuple[Any, ...]] = []

    def settle() -> None:
        for place, (_, descends) in reversed(list(enumerate(sort.keys))):
            held.sort(key=itemgetter(place), reverse=descends)
        if wanted:
            del held[wanted:]

    for row in rows:
        held.append((*[_rank(column.read(row), down) for column, down in sort.keys], row))
        if wanted and len(held) > 2 * wanted + _SORT_SLACK:
            settle()
    settle()
    return (entry[-1] for entry in held)
