"""The errors that every interface raises."""

from typing import Self


class Error(Exception):
    """Base of all Grainmesh errors.

    `reason` is a stable code for programs, the OMS one where OMS has one. `field` is the path of
    the input at fault, if any.
    """

    default_reason = "ERR_INTERNAL"

    def __init__(
        self,
        cause: str,
        *,
        reason: str = "",
        field: str = "",
        metadata: dict[str, str] | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.reason = reason or self.default_reason
        self.field = field
        self.metadata = metadata or {}

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}" if self.field else self.cause

    def within(self, parent: str | int) -> Self:
        """Extends `field` outwards by the key or list position that held it."""
        head = f"[{parent}]" if isinstance(parent, int) else parent
        joint = "." if self.field and not self.field.startswith("[") else ""
        self.field = head + joint + self.field
        return self


class InvalidArgument(Error):
    """The input is wrong or past a limit. Nothing was written."""

    default_reason = "ERR_SCHEMA"


class NotFound(Error):
    """The namespace holds no grain with that address."""

    default_reason = "ERR_NOT_FOUND"


class Conflict(Error):
    """Another write came first. Nothing was written."""

    default_reason = "ERR_CONFLICT"

    @property
    def winner(self) -> str | None:
        """The address of the grain that superseded the target first."""
        return self.metadata.get("winner")


class Denied(Error):
    """The store's rules forbid the call."""

    default_reason = "ERR_DENIED"


class Unauthenticated(Denied):
    """The call's token is missing, unknown, expired or revoked."""

    default_reason = "ERR_NO_TOKEN"


class Unavailable(Error):
    """The store or something that it needs cannot be reached. A write may have been applied."""

    default_reason = "ERR_UNAVAILABLE"


class Overloaded(Unavailable):
    """The server has more work than it will queue. Try again after a pause."""

    default_reason = "ERR_OVERLOADED"


BY_NAME = {kind.__name__: kind for kind in Error.__subclasses__()}

UNCONNECTED = ("ERR_UNREACHABLE", "ERR_TLS")

RATE_LIMIT = "ERR_RATE_LIMIT"
"""The caller's own quota is used up for the moment, so no other server would do better."""

PASSING = frozenset(
    {
        "ERR_UNREACHABLE",
        "ERR_TLS",
        "ERR_DEADLINE",
        "ERR_CLOSED",
        "ERR_OVERLOADED",
        "ERR_NOT_READY",
        "ERR_NO_QUORUM",
        "ERR_CELL_DOWN",
        "ERR_WRONG_CELL",
    }
)
"""The reasons for which a call may well succeed a moment later, or somewhere else."""


def token_revoked() -> Unauthenticated:
    return Unauthenticated("the token was revoked", reason="ERR_TOKEN_REVOKED")


def no_such_grain(namespace: str, address: str) -> NotFound:
    return NotFound(f"the namespace {namespace!r} has no grain {address}")
