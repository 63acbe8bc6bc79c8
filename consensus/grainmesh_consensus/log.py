"""The contract between a log and the state machine that follows it."""

from collections.abc import Sequence
from typing import Any, Protocol


class StateMachine(Protocol):
    """Called by one thread at a time: `apply`, perhaps `sync`, and then `publish` or `fail`."""

    @property
    def applied(self) -> int:
        """The index of the last entry applied."""

    def apply(self, index: int, commands: Sequence[bytes], /) -> list[Any]:
        """Writes the effects of one entry, hidden from readers, and gives a result a command."""

    def sync(self) -> None:
        """Makes all that was applied durable."""

    def publish(self) -> None:
        """Lets readers see what was applied."""

    def fail(self, cause: BaseException) -> None:
        """Refuses all further use, since what is on disk is no longer known."""


class Log(Protocol):
    may_repeat: bool
    """Whether one append can reach the state machine twice, so that commands need request ids."""

    def append(self, commands: Sequence[bytes]) -> list[Any]:
        """Returns the commands' results once they are durable, applied and visible here."""

    def barrier(self) -> None:
        """Returns once every write that was acknowledged anywhere before the call is visible."""

    def close(self) -> None: ...
