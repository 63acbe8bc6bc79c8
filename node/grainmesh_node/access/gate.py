"""The one way into a server, a router or a node. Whatever carries a call sets `callers.presented`,
and hands the method's name and serialized request to `Gate.invoke` or `Gate.stream`.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

from grainmesh_api import callers, channel, deadlines, merging, secrets
from grainmesh_api.errors import (
    Denied,
    Error,
    InvalidArgument,
    Overloaded,
    Unauthenticated,
    Unavailable,
    token_revoked,
)
from grainmesh_api.telemetry import traces
from grainmesh_consensus.combiner import Combiner
from grainmesh_node.access import keyring, needs
from grainmesh_node.access.keyring import Caller, Keyring, Limits
from grainmesh_node.access.meters import Meters
from grainmesh_node.telemetry import served

Invoke = Callable[[str, bytes], bytes]
"""Answers a method's serialized request with its serialized reply, or raises an `Error`."""

Stream = Callable[[bytes], Iterator[bytes]]

# Apply checks the token of a write again, and it is too late to refuse one that has happened.
_CHANGING = frozenset({*channel.WRITES, "RevokeToken"})
_MAX_STRANGERS = 16
_MAX_REMEMBERED = 4096
_CATCH_UP_S = 3.0  # enough to give up on cell 0 and ask another
_PACE_S = 0.25


class Source(Protocol):
    """Where a process gets the tokens."""

    def keyring(self) -> Keyring:
        """The newest that it has. Raises `Unavailable` if it has none yet."""

    def catch_up(self) -> None:
        """Fetches what has changed since."""


class Gate:
    """With an `admin_token`, it lets nothing through until the store has tokens.

    `of_node` says that the cluster's own methods are served here, to its certificate alone.
    """

    def __init__(self, source: Source, admin_token: str | None, of_node: bool = False) -> None:
        self._source = source
        self._awaited = secrets.digest_of(admin_token) if admin_token else None
        self._of_node = of_node
        self._meters = Meters()
        self._catching_up = Combiner(self._catch_up, lambda _: 1, _MAX_STRANGERS)
        self._strangers = threading.Semaphore(_MAX_STRANGERS)
        self._unknown: set[str] = set()
        self._was_guarded = bool(admin_token)

    @property
    def ready(self) -> bool:
        with suppress(Unavailable):
            return bool(self._keyring())
        return False

    def check_caller(self, method: str) -> None:
        """Refuses whoever may not use the method at all, before their request is worked on."""
        if caller := self._identify(method):
            needs.check_verbs(caller, method)

    def invoke(self, serve: Invoke, method: str, request: bytes) -> bytes:
        caller = self._identify(method)
        if caller is None:
            return serve(method, request)
        waits = method in channel.WAITING
        self._meters.enter(caller, waits)
        try:
            with keyring.current.set(caller):
                if method == "Merge":
                    return self._merge(caller, serve, request)
                payers = self._admit(caller, method, request)
                reply = self._serve(caller, serve, method, request, method not in _CHANGING)
                self._meters.charge(payers, len(reply))
                return reply
        finally:
            self._meters.leave(caller, waits)

    def stream(self, serve: Stream, method: str, request: bytes) -> Iterator[bytes]:
        """Checks the token before each reply. An empty reply only gives the occasion."""
        caller = self._identify(method)
        if caller is None:
            for piece in serve(request):
                if self._identify(method):  # the store has gained tokens
                    raise Unavailable("the store now has tokens; call again", reason="ERR_CLOSED")
                yield piece
            return
        waits = method in channel.WAITING
        self._meters.enter(caller, waits)
        try:
            payers, replies = self._admit(caller, method, request), serve(request)
            while (reply := _next_as(caller, replies)) is not None:
                self._identify(method)
                yield reply
                resume_at = time.monotonic() + self._meters.charge(payers, len(reply))
                while (pause_s := resume_at - time.monotonic()) > 0:
                    time.sleep(min(pause_s, _PACE_S))
                    self._identify(method)
                    yield b""
        finally:
            self._meters.leave(caller, waits)

    def _keyring(self) -> Keyring:
        ring = self._source.keyring()
        self._was_guarded |= ring.guards
        if self._was_guarded and not ring.guards:
            raise _not_ready()
        return ring

    def _identify(self, method: str) -> Caller | None:
        """None if the call needs no token."""
        secret, certified = callers.presented.get()
        if self._of_node and method in needs.OF_THE_CLUSTER:
            if not certified:
                self._check_unguarded(method)
            return None
        ring = self._keyring()
        if not ring.guards:
            if method == "CreateToken":  # or whoever came first could lock everyone else out
                cause = "tokens are off; start the server with --admin-token-file to turn them on"
                raise Denied(cause, reason="ERR_TOKENS_OFF")
            return None
        if not secret:
            cause = (
                "this store needs a token; give one with token=, --token-file or GRAINMESH_TOKEN"
            )
            raise Unauthenticated(cause, reason="ERR_NO_TOKEN")
        digest = secrets.digest_of(secret)
        return ring.caller(digest) or self._stranger(ring, digest)

    def _check_unguarded(self, method: str) -> None:
        with suppress(Unavailable):  # a node tells its peers how it is doing before it is open
            self._keyring()
        if self._was_guarded:
            raise Denied(f"{method} needs the cluster's certificate", reason="ERR_CERTIFICATE")

    def _stranger(self, ring: Keyring, digest: str) -> Caller:
        """The token may be so new that this process has not heard of it."""
        if not ring.has_revoked(digest) and digest not in self._unknown:
            if not self._strangers.acquire(blocking=False):
                raise Overloaded("too many unknown tokens are being looked up")
            try:
                is_current = self._catching_up.submit(None)
            finally:
                self._strangers.release()
            ring = self._keyring()
            if caller := ring.caller(digest):
                return caller
            awaited = digest == self._awaited and digest not in ring.access.from_files
            if awaited or not is_current:
                raise _not_ready()
            if len(self._unknown) >= _MAX_REMEMBERED:
                self._unknown.clear()
            self._unknown.add(digest)
        if ring.has_revoked(digest):
            raise token_revoked()
        raise Unauthenticated("the token is not one of this store's", reason="ERR_TOKEN_UNKNOWN")

    def _catch_up(self, waiting: list[None]) -> list[bool]:
        try:
            with deadlines.within(_CATCH_UP_S):
                self._source.catch_up()
        except Unavailable:
            return [False] * len(waiting)
        return [True] * len(waiting)

    def _admit(self, caller: Caller, method: str, request: bytes) -> list[Limits]:
        """Returns those whose quotas the call counts against."""
        namespaces, ring, payers = needs.check(caller, method, request), caller.keyring, []
        if ring.has_quotas:
            payers = [limits for name in namespaces if (limits := ring.limits_of(name))]
        payers.insert(0, caller.limits)
        self._meters.admit(payers, len(namespaces) or 1, len(request))
        return payers

    def _serve(
        self, caller: Caller, serve: Invoke, method: str, request: bytes, reads: bool
    ) -> bytes:
        try:
            return serve(method, request)
        finally:
            # The read's barrier, or its wait, may have brought the token's end.
            if reads and (method in channel.WAITING or self._keyring() is not caller.keyring):
                self._identify(method)

    def _merge(self, caller: Caller, serve: Invoke, request: bytes) -> bytes:
        parts = merging.read_request(request)
        outcomes: list[merging.Outcome] = [None] * len(parts)
        admitted: dict[int, list[Limits]] = {}
        for position, (method, part) in enumerate(parts):
            try:
                if method not in merging.METHODS:
                    raise InvalidArgument(f"{method!r:.80} cannot be merged", field="method")
                admitted[position] = self._admit(caller, method, part)
            except Error as error:
                outcomes[position] = error
        if not (whole := len(admitted) == len(parts)):
            served.merged(parts, outcomes)
        if not admitted:
            return merging.write_reply(outcomes)
        kept = parts if whole else [parts[position] for position in admitted]
        reads = any(method in merging.READS for method, _ in kept)
        request = request if whole else merging.write_request(kept)
        with traces.only(admitted):
            reply = self._serve(caller, serve, "Merge", request, reads)
        if whole and not caller.keyring.has_quotas:
            self._meters.charge([caller.limits], len(reply))
            return reply
        for position, outcome in zip(admitted, merging.read_reply(reply), strict=True):
            outcomes[position] = outcome
            if isinstance(outcome, bytes):
                self._meters.charge(admitted[position], len(outcome))
        return reply if whole else merging.write_reply(outcomes)


def _next_as(caller: Caller, replies: Iterator[bytes]) -> bytes | None:
    with keyring.current.set(caller):
        return next(replies, None)


def _not_ready() -> Unavailable:
    return Unavailable("this process does not know the store's tokens yet", reason="ERR_NOT_READY")
