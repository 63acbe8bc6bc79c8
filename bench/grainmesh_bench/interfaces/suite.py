"""Times add, batch and recall through each interface, in turns, with the same texts."""

import importlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from grainmesh_bench.interfaces import through
from grainmesh_bench.interfaces.scene import HITS, SIZES, Caller, Scene, Size
from grainmesh_bench.scale.figures import Figure
from grainmesh_bench.trials import Trial, in_turns
from grainmesh_bench.workload import Workload

_ALLOWED = 2  # times the empty handler and the embedded call
_BATCH_SHARE = 4  # batches get this much fewer rounds
_SOUGHT = "marker"

Question = tuple[Any, Callable[[Any], bool]]  # what is sent, and the check of its answer


def run(names: Sequence[str], rounds: int, seed: int, scratch: Path | None) -> Iterator[Figure]:
    modules = {
        name: importlib.import_module(f"{through.__name__}.{name}") for name in ("embedded", *names)
    }
    with tempfile.TemporaryDirectory(dir=scratch) as folder, ExitStack() as stack:
        scene = Scene(Path(folder), rounds, seed, stack)

        def opened(way: str) -> dict[str, Caller]:
            ways = {name: getattr(module, way, None) for name, module in modules.items()}
            return {name: stack.enter_context(way(scene)) for name, way in ways.items() if way}

        callers, empty = opened("connect"), opened("connect_empty")
        for size in SIZES:
            yield from _of_size(scene, size, callers, empty)
        for module in modules.values():
            if hasattr(module, "figures"):
                yield from module.figures(scene)


def _of_size(
    scene: Scene, size: Size, callers: dict[str, Caller], empty: dict[str, Caller]
) -> Iterator[Figure]:
    workload = Workload(scene.seed, 0)
    words = workload.text(2 * size.words).split()

    def text() -> str:
        start = workload.random.randrange(size.words)
        return " ".join(words[start : start + size.words])

    sought = [f"{_SOUGHT} {number} {text()}" for number in range(HITS)]
    for name, caller in callers.items():
        caller.batch(f"{name}-{size.name}-recall", sought)
    questions: dict[str, Callable[[], Question]] = {
        "recall": lambda: (_SOUGHT, lambda found: sorted(found) == sought),
        "add": lambda: (text(), lambda hash: len(hash) == 64),
        "batch": lambda: (
            [text() for _ in range(size.batch)],
            lambda hashes: len(set(hashes)) == size.batch,
        ),
    }

    def next_round(call: str) -> dict[str, Trial]:
        given, is_right = questions[call]()

        def asking(name: str, caller: Caller) -> Callable[[], Any]:
            return partial(getattr(caller, call), f"{name}-{size.name}-{call}", given)

        return {name: Trial(asking(name, c), is_right) for name, c in callers.items()} | {
            f"{name}, empty handler": Trial(asking(name, c), lambda _: True)
            for name, c in empty.items()
        }

    for call, count in (("recall", HITS), ("add", 1), ("batch", size.batch)):
        rounds = max(scene.rounds // _BATCH_SHARE, 1) if call == "batch" else scene.rounds
        latencies = in_turns(partial(next_round, call), rounds, scene.seed)
        for name, latency in sorted(latencies.items()):
            idle, target = latencies.get(f"{name}, empty handler"), None
            if idle:
                target = round(_ALLOWED * (idle.p50_ms + latencies["embedded"].p50_ms), 3)
            what = f"{call}, {count} × {size.words:,} words: {name}"
            yield Figure(what, latency.p50_ms, "ms p50", target)
