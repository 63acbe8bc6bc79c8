"""How much of its source a pipeline needs. A run reads by this, and EXPLAIN tells of it."""

from collections.abc import Sequence
from itertools import takewhile

from grainmesh_node.cal.program import (
    Count,
    Find,
    Pipeline,
    Slice,
    Sort,
    Stage,
    Tally,
)


def demands(stages: Sequence[Stage], wanted: int | None) -> list[int | None]:
    """About how many rows go into each stage, and last come out. None stands for all."""
    found = [wanted]
    for stage in reversed(stages):
        if isinstance(stage, Slice):
            kept = min(filter(None, (wanted, stage.limit)), default=None)
            wanted = kept and kept + stage.offset
        elif isinstance(stage, Sort | Tally | Count):
            wanted = None
        found.append(wanted)
    return found[::-1]


def kept_by(stages: Sequence[Stage], cut: int | None) -> int | None:
    """How many of the first rows can reach the end of these stages, or None for any."""
    slices = [*takewhile(lambda stage: isinstance(stage, Slice), stages)]
    return demands(slices, cut if len(slices) == len(stages) else None)[0]


def by_time(stages: Sequence[Stage]) -> tuple[bool, Sequence[Stage]]:
    """Whether a listing should start with the oldest, and the stages that it then still needs."""
    oldest = False
    while stages and isinstance(first := stages[0], Sort):
        (column, descends), *others = first.keys
        if others or column.field != "created_at":
            break
        oldest, stages = not descends, stages[1:]
    return oldest, stages


def is_one_recall(pipeline: Pipeline) -> bool:
    """Whether it lists just what `recall` without a query does, whose answers are kept."""
    find = pipeline.source
    if not isinstance(find, Find) or find.text or find.about or find.contradicted is not None:
        return False
    oldest, stages = by_time(pipeline.stages)
    takes_the_first = all(isinstance(stage, Slice) and not stage.offset for stage in stages)
    return takes_the_first and not (oldest or find.awaits or pipeline.detects_contradictions)


def only_counts(find: Find, stages: Sequence[Stage]) -> bool:
    """Whether `count` answers for a listing with these stages, so that no row is made."""
    return bool(stages) and isinstance(stages[0], Count) and find.contradicted is None
