"""The spans of a log entry on each replica: its apply, and what each index does with it.

A command carries its trace through the log. No rule reads it, and it is not stored.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter

from grainmesh_api.telemetry import instruments, metrics, traces
from grainmesh_api.telemetry.deferred import Deferred
from grainmesh_api.telemetry.traces import Parent, Spans
from grainmesh_node.state.commands import Command
from grainmesh_node.state.transaction import Observer, Transaction


class Applying:
    """Lasts from the start of an apply to the end of the block in which its observers run."""

    __slots__ = ("_changes", "_commands", "_spans", "_started")

    def __init__(self, index: int, commands: list[Command]) -> None:
        self._commands = commands
        self._started = perf_counter()
        self._spans = None
        self._changes: dict[str, list[Transaction]] = {
            header: [] for command in commands if command.trace for header in command.trace.split()
        }
        if self._changes:
            parents = [Parent(trace, changes=txns) for trace, txns in self._changes.items()]
            attributes = {"grainmesh.log.index": index, "grainmesh.batch.size": len(commands)}
            self._spans = Spans(parents, "apply", attributes)

    def commands(self, committed: list[Transaction]) -> Iterable[Command]:
        """`committed` is the list to which running them adds."""
        return self._each_in_its_trace(committed) if self._spans else self._commands

    def _each_in_its_trace(self, committed: list[Transaction]) -> Iterator[Command]:
        with Spans(()):  # not in the trace of whichever caller's thread applies the entry
            for command in self._commands:
                if not (headers := command.trace.split()):
                    yield command
                    continue
                before = len(committed)
                with Spans(map(Parent, headers)):
                    yield command
                for header in headers:
                    self._changes[header] += committed[before:]

    def __enter__(self) -> None:
        if self._spans:
            self._spans.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._commands, self._changes = [], {}  # which may be large
        if spans := self._spans:
            self._spans = None
            spans.__exit__(kind, error, traceback)
        if instruments.collected:
            metrics.APPLY_DURATION.record((), perf_counter() - self._started)


def traced(
    name: str, observe: Observer, concerns: Callable[[Transaction], object], later: Deferred
) -> Observer:
    """Gives an index's observer a span in the traces whose commands have changes for it."""

    def run(index: int, transactions: Sequence[Transaction]) -> None:
        if not (parents := traces.sampled.get()):
            return observe(index, transactions)
        with Spans([p for p in parents if any(map(concerns, p.changes))], name) as spans:
            for parent in spans.parents:
                for namespace in {txn.name for txn in parent.changes}:
                    later.note(parent, namespace, index, index)
            return observe(index, transactions)

    return run


def note_unembedded(later: Deferred) -> None:
    """Keeps the traces of the commands that added grains without vectors."""
    for parent in traces.sampled.get():
        for txn in parent.changes:
            if seqs := {change.seq for change in txn.texts if change.new} - set(txn.vector_seqs):
                later.note(parent, txn.name, min(seqs), max(seqs))
