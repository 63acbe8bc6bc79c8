"""What each reply says of its namespace, and the checks that need no order."""

from collections.abc import Iterator

from grainmesh_bench.faults.checker.states import ABSENT, COUNT, CURRENT, Answer, Question
from grainmesh_bench.faults.history import Operation


def claim_of(op: Operation) -> tuple[Question, Answer] | None:
    """A refusal is a read too. None for a write that may have taken effect, and for no reply."""
    grain = ("grain", op.target)
    match op.kind, op.outcome, op.error:
        case "get", "ok", _:
            return grain, op.seen[0].superseded_by or CURRENT
        case "get" | "forget" | "supersede", "failed", "NotFound":
            return grain, ABSENT
        case "supersede", "failed", "Conflict" if op.hashes:
            return grain, op.hashes[0]
        case "repeat", "ok", _:
            return grain, CURRENT
        case "repeat", "failed", "Denied":
            return ("forgotten", op.target), True
        case "scan" | "recall", "ok", _:
            # A hit that calls itself superseded belongs to no state of a group.
            hits = (s.hash + (" (superseded)" if s.superseded_by else "") for s in op.seen)
            return ("group", op.target), tuple(sorted(hits))
        case "count", "ok", _:
            return COUNT, op.count
    return None


def check(operations: list[Operation], homes: dict[str, str]) -> Iterator[tuple[str, str]]:
    """`homes` has the namespace of every address."""
    for op in operations:
        if op.outcome == "failed" and claim_of(op) is None:
            yield "wrong reply", f"nothing warrants the refusal of {op}"
        if (op.kind, op.outcome) == ("repeat", "ok") and op.hashes != (op.target,):
            yield "changed bytes", f"the same blob got another address: {op}"
        for seen in op.seen:
            if not seen.intact or (op.kind == "get" and seen.hash != op.target):
                yield "changed bytes", f"{seen} is not what was stored: {op}"
            if homes.get(seen.hash, op.namespace) != op.namespace:
                yield "crossed namespaces", f"{seen.hash} is of {homes[seen.hash]}: {op}"
