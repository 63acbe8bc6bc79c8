"""The log of a single replica: the state machine's own write-ahead log, with group commit."""

import _signal as signal  # type: ignore[import-not-found]
import threading
from collections.abc import Sequence
from itertools import islice
from typing import Any

from grainmesh_api.errors import Unavailable
from grainmesh_api.limits import MAX_BATCH_BYTES
from grainmesh_consensus.combiner import Combiner
from grainmesh_consensus.log import StateMachine


class LocalLog:
    may_repeat = False

    def __init__(self, machine: StateMachine) -> None:
        self._machine = machine
        self._group: Combiner[Sequence[bytes], list[Any]] = Combiner(
            self._commit, lambda commands: sum(map(len, commands)), MAX_BATCH_BYTES
        )

    def append(self, commands: Sequence[bytes]) -> list[Any]:
        """A Ctrl-C in the middle of a commit would stop the store, so it waits for the end.

        The `signal` module's wrappers of these functions would add a tenth to the time of a write.
        """
        in_main = threading.get_ident() == threading.main_thread().ident
        if not (in_main and callable(handler := signal.getsignal(signal.SIGINT))):
            return self._group.submit(commands)
        caught: list[object] = []
        signal.signal(signal.SIGINT, lambda *_: caught.append(None))
        try:
            return self._group.submit(commands)
        finally:
            signal.signal(signal.SIGINT, handler)
            if caught:
                signal.raise_signal(signal.SIGINT)

    def _commit(self, appends: list[Sequence[bytes]]) -> list[list[Any]]:
        machine = self._machine
        try:
            commands = [command for append in appends for command in append]
            results = iter(machine.apply(machine.applied + 1, commands))
            machine.sync()
            machine.publish()
        except BaseException as error:
            machine.fail(error)
            if isinstance(error, Exception) and not isinstance(error, Unavailable):
                raise Unavailable(f"the write could not be made durable: {error}") from error
            raise
        return [list(islice(results, len(append))) for append in appends]

    def barrier(self) -> None:
        """Nothing to wait for: a write is visible here before it is acknowledged."""

    def close(self) -> None:
        """Nothing to stop: the callers' own threads do the work."""
