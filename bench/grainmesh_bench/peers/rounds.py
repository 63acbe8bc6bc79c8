"""Times rounds of calls over the network, one at a time or many in flight."""

import asyncio
import gc
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from grainmesh import Error
from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.report import Figure
from grainmesh_bench.peers.targets import IN_FLIGHT

DIRECT = [("grpc.enable_http_proxy", 0)]

# Inputs are made before the time starts. A round that uses them up ends early.
_MOST_A_SECOND = 30_000


class WrongAnswer(Error):
    """A figure for wrong answers would mean nothing."""


class Round(NamedTuple):
    seconds: list[float]  # of each call
    elapsed_s: float


@dataclass
class Work[T]:
    name: str
    draw: Callable[[], T]
    call: Callable[[T], Any]
    are_right: Callable[[list[tuple[T, Any]]], bool]
    concurrent: bool  # then `call` returns an awaitable

    def __post_init__(self) -> None:
        self._inputs: list[T] = []

    async def round(self, seconds: float) -> Round:
        wanted = max(IN_FLIGHT, round(seconds * _MOST_A_SECOND))
        self._inputs += [self.draw() for _ in range(wanted - len(self._inputs))]
        inputs = iter(self._inputs)
        answers: list[tuple[T, Any]] = []
        spent: list[float] = []

        async def caller() -> None:
            for given in inputs:
                before = time.perf_counter()
                answer = await self.call(given) if self.concurrent else self.call(given)
                after = time.perf_counter()
                spent.append(after - before)
                answers.append((given, answer))
                if after - started > seconds:
                    return

        gc.freeze()  # or collecting the benchmark's own data would count against a side
        try:
            started = time.perf_counter()
            await asyncio.gather(*(caller() for _ in range(IN_FLIGHT if self.concurrent else 1)))
            elapsed_s = time.perf_counter() - started
        finally:
            gc.unfreeze()
        del self._inputs[: len(answers)]
        if not self.are_right(answers):
            raise WrongAnswer(f"{self.name} gave a wrong answer")
        return Round(spent, elapsed_s)


async def in_turns(plan: Plan, works: Sequence[Work[Any]], seconds: float) -> list[list[Round]]:
    """Each one's rounds, after one to warm up. Taking turns spreads the machine's noise evenly."""
    turns = [[await work.round(seconds) for work in works] for _ in range(1 + plan.rounds)]
    return [list(rounds) for rounds in zip(*turns[1:], strict=True)]


def rate(rounds: Sequence[Round], setting: str = "") -> Figure:
    return Figure.of([len(r.seconds) / r.elapsed_s for r in rounds], _calls(rounds), setting)


def p50_ms(rounds: Sequence[Round]) -> Figure:
    return Figure.of([statistics.median(r.seconds) * 1000 for r in rounds], _calls(rounds))


def _calls(rounds: Sequence[Round]) -> int:
    return sum(len(r.seconds) for r in rounds)
