"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from grainmesh.cli.text import notice
from grainmesh.client import Client
from grainmesh.files import Progress

_LINE_EVERY_S = 5.0


@contextmanager
def shown_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _Lines().tell
        return
    columns = bars.Progress.get_default_columns()
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        tasks: dict[str, bars.TaskID] = {}

        def tell(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                for task in tasks.values():
                    bar.update(task, visible=False)
                tasks[stage] = bar.add_task(stage)
            bar.update(tasks[stage], completed=done, total=total)

        yield tell


class _Lines:
    def __init__(self) -> None:
        self._told = time.monotonic()

    def tell(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._told >= _LINE_EVERY_S:
            self._told = time.monotonic()
            notice(f"{stage}: {done / total:.0%}")


def wait_for_vectors(db: Client, namespaces: Iterable[str]) -> None:
    """One bar over all of the namespaces, as the share of their grains that have a vector."""
    wanted = set(namespaces)
    sizes = {n.name: n.grains + n.superseded for n in db.namespaces() if n.name in wanted}
    total, reached = max(sum(sizes.values()), 1), 0
    with shown_progress() as progress:

        def tell(pending: int) -> None:
            progress("embedding", max(reached - pending, 0), total)

        for name, size in sizes.items():
            reached += size
            db.flush(namespace=name, progress=tell)
