"""Times calls that take turns in a shuffled order, so that noise reaches them all alike."""

import random
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import grainmesh

_WARM_UP_ROUNDS = 5


@dataclass(frozen=True)
class Plan:
    rounds: int
    small: int  # grains
    large: int
    seed: int


class Trial(NamedTuple):
    call: Callable[[], Any]
    is_right: Callable[[Any], bool]


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float


def in_turns(
    next_round: Callable[[], dict[str, Trial]], rounds: int, seed: int
) -> dict[str, Latency]:
    """Times one call of each kind a round. Preparing a round and checking it are not timed."""
    order, spent_ms = random.Random(seed), defaultdict(list)
    for _ in range(_WARM_UP_ROUNDS + rounds):
        trials, answers = next_round(), {}
        for name in order.sample(list(trials), len(trials)):
            started = time.perf_counter()
            answers[name] = trials[name].call()
            spent_ms[name].append((time.perf_counter() - started) * 1000)
        for name, trial in trials.items():
            if not trial.is_right(answers[name]):
                raise grainmesh.Error(f"{name}: a call gave a wrong answer")
    return {
        name: Latency(*np.percentile(spent_ms[name][_WARM_UP_ROUNDS:], [50, 99]).tolist())
        for name in trials
    }
