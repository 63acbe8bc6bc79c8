"""The spans of a log entry on each replica: its apply, and what each index does with it.

A command carries its trace through the log. No rule reads it, and it is not stored.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter

from grainmesh_api.telemetry import metrics, traces
from grainmesh_api.telemetry.traces import Parent, Spans
from grainmesh_node.state.commands import Command
from grainmesh_node.state.transaction import Transaction

Observer = Callable[[int, Sequence[Transaction]], None]


class Applying:
    """Lasts from the start of an apply to the end of the block in which its observers run."""

    __slots__ = ("_commands", "_spans", "_started")

    def __init__(self, index: int, commands: list[Command]) -> None:
        self._commands = commands
        self._started = perf_counter()
        self._spans = None
        if traced := [Parent(c.trace, namespace=c.namespace) for c in commands if c.trace]:
            attributes = {"grainmesh.log.index": index, "grainmesh.batch.size": len(commands)}
            self._spans = Spans(dict.fromkeys(traced), "apply", attributes)

    def commands(self) -> Iterable[Command]:
        return self._each_in_its_trace() if self._spans else self._commands

    def _each_in_its_trace(self) -> Iterator[Command]:
        """So that a line logged about one command does not bear another's trace id."""
        for command in self._commands:
            with Spans([Parent(command.trace)] if command.trace else []):
                yield command

    def __enter__(self) -> None:
        if self._spans:
            self._spans.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._spans:
            self._spans.__exit__(kind, error, traceback)
        metrics.APPLY_DURATION.record((), perf_counter() - self._started)


def traced(name: str, observe: Observer, concerns: Callable[[Transaction], object]) -> Observer:
    """Gives an index's observer a span in the traces whose namespaces have changes for it."""

    def run(index: int, transactions: Sequence[Transaction]) -> None:
        if not (parents := traces.sampled.get()):
            return observe(index, transactions)
        changed = {txn.name for txn in transactions if concerns(txn)}
        with Spans([parent for parent in parents if parent.namespace in changed], name):
            return observe(index, transactions)

    return run
