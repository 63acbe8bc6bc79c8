"""Live progress on standard error: a bar on a terminal, and elsewhere plain lines."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from grainmesh.cli.text import notice
from grainmesh_bench.load.figures import figure
from grainmesh_bench.load.timeline import Point

Show = Callable[[float, str], None]
"""Takes the share of the stage that is done, and how it is going."""

_LINE_EVERY_S = 5.0


@contextmanager
def shown(stage: str) -> Iterator[Show]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines(stage).show
        return
    columns = (stage, BarColumn(12), TaskProgressColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda share, state: bar.update(task, completed=min(share, 1), description=state)


class _Lines:
    def __init__(self, stage: str) -> None:
        self._stage = stage
        self._due = 0.0

    def show(self, share: float, state: str) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _LINE_EVERY_S
            notice(f"{self._stage} {min(share, 1):.0%}: {state}")


def state_of(point: Point, troubles: dict[str, int]) -> str:
    parts = [f"{point.per_second(sum(point.calls.values())):,.0f} calls/s"]
    if point.p50_ms is not None:
        parts.append(f"p50 {figure(point.p50_ms)} ms, p99 {figure(point.p99_ms)} ms")
    parts += [f"{name} {count:,}" for name, count in troubles.items() if count]
    return ", ".join(parts)
