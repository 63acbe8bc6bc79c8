"""A client in a process of its own, with its side's variables. It runs a round for each line."""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import grainmesh
from grainmesh_bench.workload import Workload

_GRAINS = 1000
_NAMESPACES = 4


def _calls(db: grainmesh.Client) -> dict[str, Callable[[], object]]:
    workload = Workload(1, _NAMESPACES)
    samples = [workload.sample(name) for name in workload.namespaces * (_GRAINS // _NAMESPACES)]
    stored: list[tuple[str, str]] = []
    for name in workload.namespaces:
        own = [s for s in samples if s.namespace == name]
        grains = [{"grain_type": s.grain_type, "fields": s.fields} for s in own]
        stored += [(address, name) for address in db.add_batch(grains, namespace=name)]
    addresses = cycle(stored)
    queries = cycle([(workload.query(sample), sample.namespace) for sample in samples])
    events = cycle([{"content": workload.text(25)} for _ in range(_GRAINS)])

    def get() -> object:
        address, namespace = next(addresses)
        return db.get(address, namespace=namespace)

    def recall() -> object:
        query, namespace = next(queries)
        return db.recall(query, mode="keyword", namespace=namespace)[0]

    return {"get": get, "recall": recall, "add": lambda: db.add("event", next(events))}


def _repeat(call: Callable[[], object], until: float) -> int:
    made = 0
    while time.perf_counter() < until:
        call()
        made += 1
    return made


def main(kind: str, place: str) -> None:
    db = grainmesh.open(place, embedder="none") if kind == "open" else grainmesh.connect(place)
    with db, ThreadPoolExecutor(64) as pool:
        calls = _calls(db)
        print(json.dumps("ready"), flush=True)
        for line in sys.stdin:
            name, threads, seconds = json.loads(line)
            started = time.perf_counter()
            made = sum(pool.map(_repeat, [calls[name]] * threads, [started + seconds] * threads))
            print(json.dumps([made, time.perf_counter() - started]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
