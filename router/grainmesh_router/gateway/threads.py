"""Runs work on a thread for the event loop, with fewer locks and futures than `run_in_executor`."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from grainmesh_api.errors import Overloaded

Inbox = SimpleQueue[Callable[[], None] | None]


def _serve(inbox: Inbox) -> None:
    while job := inbox.get():
        job()
        del job  # or an idle thread would keep the last request


def _dismiss(inboxes: list[Inbox]) -> None:
    for inbox in inboxes:
        inbox.put(None)


class Threads:
    """The last to finish gets the next job, since its caches are warm. Used only on the loop."""

    def __init__(self, most: int) -> None:
        self._room = most
        self._idle: list[Inbox] = []
        weakref.finalize(self, _dismiss, self._idle)

    def run[R](self, work: Callable[..., R], *arguments: Any) -> asyncio.Future[R]:
        if self._idle:
            inbox = self._idle.pop()
        elif self._room:
            inbox = SimpleQueue()
            threading.Thread(target=_serve, args=[inbox], name="grainmesh-api", daemon=True).start()
            self._room -= 1
        else:
            raise Overloaded("the server has too many calls in progress")
        outcome: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        inbox.put(partial(self._do, inbox, outcome, work, arguments))
        return outcome

    def _do(self, inbox: Inbox, outcome: Any, work: Any, arguments: Any) -> None:
        try:
            settle = partial(outcome.set_result, work(*arguments))
        except Exception as error:
            settle = partial(outcome.set_exception, error)
        with suppress(RuntimeError):  # the loop has closed
            outcome.get_loop().call_soon_threadsafe(self._finish, inbox, outcome, settle)

    def _finish(self, inbox: Inbox, outcome: Any, settle: Callable[[], None]) -> None:
        self._idle.append(inbox)
        if not outcome.cancelled():
            settle()
