"""Who makes the call that is being served, for whatever acts or forwards on their behalf."""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import NamedTuple

_HEADER, _SCHEME = "authorization", "Bearer "


class Credentials(NamedTuple):
    """What came with a call, before anything has checked it."""

    secret: str = ""
    certified: bool = False  # the connection showed the cluster's certificate


NOBODY = Credentials()

presented: ContextVar[Credentials] = ContextVar("presented", default=NOBODY)


def metadata_of(secret: str) -> tuple[tuple[str, str], ...]:
    return ((_HEADER, _SCHEME + secret),) if secret else ()


def forwarded() -> tuple[tuple[str, str], ...] | None:
    """A node checks each call for itself, so a router passes the caller's token on."""
    return metadata_of(presented.get().secret) or None


def secret_in(headers: Iterable[tuple[str, str | bytes]]) -> str:
    for key, value in headers:
        if key == _HEADER and isinstance(value, str):
            return value[len(_SCHEME) :].strip() if value[: len(_SCHEME)].title() == _SCHEME else ""
    return ""
