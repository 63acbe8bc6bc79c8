"""Checks what is there at the end: the grains, the watchers' streams and the replicas."""

from collections.abc import Iterator
from itertools import zip_longest

import msgspec

from grainmesh_bench.faults.checker.placement import Placement
from grainmesh_bench.faults.checker.states import ABSENT, CURRENT, States
from grainmesh_bench.faults.history import Held, Record, Replica, Violation


def check_held(
    namespace: str, held: dict[str, Held], placement: Placement, states: States
) -> Iterator[tuple[str, str]]:
    for address in sorted(held.keys() | states.grains.keys()):
        grain, expected = held.get(address), states.grains.get(address, ABSENT)
        found = (grain.superseded_by or CURRENT) if grain else ABSENT
        if found != expected:
            rule = "wrong final state" if grain else "lost write"
            yield rule, f"{address} is {found}, and by the journal {expected}"
        if grain and grain.namespace != namespace:
            yield "crossed namespaces", f"{address} is {grain}"
    for write, addresses in placement.written():
        for number, (given, address) in enumerate(zip(write.contents, addresses, strict=True)):
            if grain := held.get(address):
                stamp = given.created_at or grain.content.created_at
                content = msgspec.structs.replace(given, created_at=stamp)
                vector = "" if number else write.vector
                if (grain.intact, grain.content, grain.vector) != (True, content, vector):
                    yield "changed bytes", f"{address} is {grain}, but came from {write}"


def check_streams(record: Record) -> Iterator[tuple[str, str]]:
    for watcher, stream in record.streams.items():
        for index, (got, due) in enumerate(zip_longest(stream, record.journal)):
            if got != due:
                yield "broken watch", f"change {index} is {due}, but {watcher} got {got}"
                break


def check_replicas(replicas: list[Replica]) -> Iterator[Violation]:
    for cell in sorted({replica.cell for replica in replicas}):
        own = [replica for replica in replicas if replica.cell == cell]
        if len({(replica.applied_index, replica.digest) for replica in own}) > 1:
            yield Violation("unequal replicas", f"cell {cell}", str(own))
        for replica in own:
            if replica.problems:
                yield Violation("unsound replica", f"cell {cell}", str(replica))
