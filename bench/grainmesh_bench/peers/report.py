"""Gathers each side's figures, and sets ours against the best peer's."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from grainmesh_bench.peers.plan import Plan
from grainmesh_bench.peers.targets import OURS, RATE, TARGETS, rows_named


class Figure(msgspec.Struct):
    value: float  # the median of the rounds
    rounds: list[float]
    calls: int
    setting: str = ""  # the best of those tried

    @classmethod
    def of(cls, rounds: Sequence[float], calls: int, setting: str = "") -> Figure:
        return cls(statistics.median(rounds), list(rounds), calls, setting)


class Row(msgspec.Struct):
    name: str
    work: str
    unit: str
    ours: Figure
    peers: dict[str, Figure]
    best_peer: str | None
    ratio: float | None  # above 1, Grainmesh is the better, whatever the unit
    target: float | None
    met: bool | None
    notes: list[str]


class Report(msgspec.Struct):
    grains: int
    namespaces: int
    seed: int
    rows: list[Row]


def _merit(row: str, figure: Figure) -> float:
    return figure.value if TARGETS[row].unit == RATE else 1 / figure.value


class Sheet:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._figures: dict[str, dict[str, Figure]] = defaultdict(dict)
        self._notes: dict[str, dict[str, None]] = defaultdict(dict)

    def record(self, row: str, side: str, figure: Figure) -> None:
        """A side that is measured at several settings keeps its best."""
        held = self._figures[row].get(side)
        if held is None or _merit(row, figure) > _merit(row, held):
            self._figures[row][side] = figure

    def note(self, name: str, side: str, text: str) -> None:
        for row in rows_named(name):
            self._notes[row][f"{side}: {text}"] = None

    def report(self) -> Report:
        plan = self._plan
        rows = [self._row(name) for name in TARGETS if name in plan.rows]
        return Report(plan.grains, plan.namespaces, plan.seed, rows)

    def _row(self, name: str) -> Row:
        work, unit, target = TARGETS[name]
        peers = dict(self._figures[name])
        ours = peers.pop(OURS)
        best = max(peers, key=lambda peer: _merit(name, peers[peer]), default=None)
        ratio = None if best is None else _merit(name, ours) / _merit(name, peers[best])
        met = None if ratio is None or target is None else ratio >= target
        return Row(name, work, unit, ours, peers, best, ratio, target, met, list(self._notes[name]))
