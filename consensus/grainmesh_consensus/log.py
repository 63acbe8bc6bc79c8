"""The contract between a log and the state machine that follows it."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from grainmesh_api.errors import Error


class Refused(Error):
    """Following this log would mix two histories, or apply rules that this release lacks."""

    default_reason = "ERR_LOG_REFUSED"


class StateMachine(Protocol):
    """Called by one thread at a time: `apply`, perhaps `sync`, and then `publish` or `fail`."""

    @property
    def applied(self) -> int:
        """The index of the last entry applied."""

    def apply(
        self, index: int, commands: Sequence[bytes], notes: Mapping[bytes, bytes | None] = ..., /
    ) -> list[Any]:
        """Writes the effects of one entry, hidden from readers, and gives a result a command.

        `notes` are the log's own keys, to set or delete in the same atomic step.
        """

    def notes(self) -> dict[bytes, bytes]: ...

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
