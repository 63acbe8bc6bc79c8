"""What every format's reader gives and its writer takes."""

from typing import NamedTuple

from grainmesh_api.calls import Transfer
from grainmesh_api.errors import InvalidArgument

Held = tuple[str, Transfer]
"""A transfer, after the namespace that holds it."""


class Entry(NamedTuple):
    """One checked line or record of a file."""

    place: str  # as an error names it, such as "line 7"
    namespace: str | None  # None only without a draft, if neither file nor caller names one
    transfer: Transfer
    content: bytes = b""  # what a line says, free of how it was saved


def located(place: object, error: InvalidArgument) -> InvalidArgument:
    return InvalidArgument(f"{place}: {error}", reason=error.reason, metadata=error.metadata)


def corrupt(cause: str) -> InvalidArgument:
    return InvalidArgument(cause, reason="ERR_CORRUPT")
