"""The asyncio client. It has the methods of `grainmesh.Client`, to be awaited."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from sys import modules
from typing import Any, Concatenate, Protocol, Self

from grainmesh import access, cal, client, fleet, governance, graph, operations, states, telemetry
from grainmesh import primitives as of_primitives
from grainmesh.operations import Steps, as_method
from grainmesh.telemetry import API
from grainmesh_api.arguments import check_identity
from grainmesh_api.calls import NOW, Call, Changes, Page, Write
from grainmesh_api.limits import DEFAULT_PURGE_AFTER_S


class Backend(Protocol):
    async def call[R](self, call: Call[R]) -> R: ...

    async def close(self) -> None: ...


def _awaitable[**P, R](
    operation: Callable[P, Steps[R]],
) -> Callable[Concatenate[_Caller, P], Coroutine[Any, Any, R]]:
    async def method(self: _Caller, /, *args: P.args, **kwargs: P.kwargs) -> R:
        steps, result = operation(*args, **kwargs), None
        try:
            while True:
                result = await self._call(steps.send(result), operation.__name__)
        except StopIteration as stop:
            value: R = stop.value
            return value

    return as_method(operation, method)


class Items[R]:
    """An async iterator over the pages of a call, for one task at a time.

    `watch("now")` sees all that its client writes after that call. Await it, and it also sees all
    that others write from then on.
    """

    def __init__(self, client: _Caller, call: Call[Page[R]], name: str) -> None:
        self._client = client
        self._name = name
        self._next: Call[Page[R]] | None = call
        self._unread: deque[R] = deque()
        self._first: asyncio.Task[Page[R]] | None = None
        from_now: bool = isinstance(call, Changes) and call.page_token == NOW
        if from_now:
            with suppress(RuntimeError):  # outside a loop, "now" is the first read
                self._first = client._call_first(call, name)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> R:
        """A wait that is cancelled, as by a timeout, loses nothing and can be taken up again."""
        while not self._unread:
            if self._next is None:
                raise StopAsyncIteration
            call, first = self._next, self._first
            page = await (asyncio.shield(first) if first else self._client._call(call, self._name))
            self._first, self._next = None, operations.next_page(call, page)
            self._unread.extend(page.items)
        return self._unread.popleft()

    async def aclose(self) -> None:
        self._next = None
        self._unread.clear()

    def __await__(self) -> Generator[Any, None, Self]:
        if self._first:
            yield from asyncio.shield(self._first).__await__()
        return self


def _paged[**P, R](
    operation: Callable[P, Call[Page[R]]],
) -> Callable[Concatenate[_Caller, P], Items[R]]:
    def method(self: _Caller, /, *args: P.args, **kwargs: P.kwargs) -> Items[R]:
        return Items(self, operation(*args, **kwargs), operation.__name__)

    return as_method(operation, method)


class _Caller:
    def __init__(self, backend: Backend, going_first: set[asyncio.Task[Any]] | None = None) -> None:
        self._backend = backend
        self._going_first = set() if going_first is None else going_first

    def _call_first[R](self, call: Call[R], name: str) -> asyncio.Task[R]:
        """Starts a call that the client's later writes wait for."""
        task = asyncio.get_running_loop().create_task(self._call(call, name))
        self._going_first.add(task)
        task.add_done_callback(self._going_first.discard)
        return task

    async def _call[R](self, call: Call[R], name: str = "") -> R:
        """Without a name, it is part of a call that has its span already."""
        if self._going_first and isinstance(call, Write):
            await asyncio.wait(self._going_first)
        if name and API in modules:
            return await telemetry.call_async(name, self._backend.call, call)
        return await self._backend.call(call)


class _ActingAs:
    def __init__(self, client: Client, identity: str) -> None:
        self._client = client
        self._identity = identity

    async def call[R](self, call: Call[R]) -> R:
        return await self._client._call(operations.by(self._identity, call))

    async def close(self) -> None:
        """The client that this is a view of stays open."""


class Ballots(_Caller):
    """Votes that end in a Consensus grain."""

    open = _awaitable(fleet.open_ballot)
    vote = _awaitable(fleet.vote)
    get = _awaitable(fleet.get_ballot)
    wait = _awaitable(fleet.wait_for_ballot)
    list = _paged(fleet.list_ballots)


class Actions(_Caller):
    """What was planned, what came of it, and why."""

    plan = _awaitable(fleet.plan_action)
    move = _awaitable(fleet.move_action)
    last = _awaitable(fleet.last_action)
    explain = _awaitable(fleet.explain_action)
    find = _paged(fleet.find_actions)
    unconfirmed = _paged(fleet.unconfirmed_actions)


class Goals(_Caller):
    """Goals and their states."""

    create = _awaitable(fleet.create_goal)
    move = _awaitable(fleet.move_goal)
    get = _awaitable(fleet.get_goal)


class Tasks(_Caller):
    """A pool of tasks that agents claim."""

    create = _awaitable(fleet.create_task)
    claim = _awaitable(fleet.claim_task)
    renew = _awaitable(fleet.renew_lease)
    move = _awaitable(fleet.move_task)
    get = _awaitable(fleet.get_task)


class Primitives(_Caller):
    """Memories by what they are to an agent, each stored as an ordinary grain."""

    fact = _awaitable(of_primitives.fact)
    decision = _awaitable(of_primitives.decision)
    episode = _awaitable(of_primitives.episode)
    entity = _awaitable(of_primitives.entity)
    strategy = _awaitable(of_primitives.strategy)
    workflow = _awaitable(of_primitives.workflow)
    skill = _awaitable(of_primitives.skill)
    task = _awaitable(fleet.create_task)
    event = _awaitable(of_primitives.event)
    reasoning = _awaitable(of_primitives.reasoning)
    hyperedge = _awaitable(of_primitives.hyperedge)
    hyperedges = _paged(of_primitives.hyperedges)
    promote = _awaitable(of_primitives.promote)
    resolve = _awaitable(of_primitives.resolve)
    add_aliases = _awaitable(of_primitives.add_aliases)
    find_reasoning = _awaitable(of_primitives.find_reasoning)


class Consents(_Caller):
    """What a subject allows."""

    grant = _awaitable(governance.grant_consent)
    withdraw = _awaitable(governance.withdraw_consent)
    check = _awaitable(governance.check_consent)


class Journal(_Caller):
    """The audit trail of a namespace."""

    read = _paged(governance.read_journal)
    head = _awaitable(governance.journal_head)
    verify = _awaitable(governance.verify_journal)


class Graph(_Caller):
    """Beliefs and links as a graph."""

    triples = _paged(graph.triples)
    walk = _awaitable(graph.walk)
    path = _awaitable(graph.path)
    links = _paged(graph.links)
    conflicts = _paged(graph.conflicts)


class Tokens(_Caller):
    """Who may call the store."""

    create = _awaitable(access.create_token)
    revoke = _awaitable(access.revoke_token)
    own = _awaitable(access.own_token)
    list = _paged(access.list_tokens)


class Quotas(_Caller):
    """How much the holders of tokens may do in a namespace."""

    set = _awaitable(access.set_quota)
    list = _awaitable(access.list_quotas)


class Client(_Caller):
    """A store for the tasks of one event loop. An async context manager."""

    @property
    def ballots(self) -> Ballots:
        return Ballots(self._backend, self._going_first)

    @property
    def actions(self) -> Actions:
        return Actions(self._backend, self._going_first)

    @property
    def goals(self) -> Goals:
        return Goals(self._backend, self._going_first)

    @property
    def tasks(self) -> Tasks:
        return Tasks(self._backend, self._going_first)

    @property
    def primitives(self) -> Primitives:
        return Primitives(self._backend, self._going_first)

    @property
    def consents(self) -> Consents:
        return Consents(self._backend, self._going_first)

    @property
    def graph(self) -> Graph:
        return Graph(self._backend, self._going_first)

    @property
    def journal(self) -> Journal:
        return Journal(self._backend, self._going_first)

    @property
    def tokens(self) -> Tokens:
        return Tokens(self._backend, self._going_first)

    @property
    def quotas(self) -> Quotas:
        return Quotas(self._backend, self._going_first)

    add = _awaitable(operations.add)
    add_batch = _awaitable(operations.add_batch)
    put_blob = _awaitable(operations.put_blob)
    supersede = _awaitable(operations.supersede)
    put_states = _awaitable(states.put_states)
    forget = _awaitable(operations.forget)
    get = _awaitable(operations.get)
    get_many = _awaitable(operations.get_many)
    history = _awaitable(operations.history)
    recall = _awaitable(operations.recall)
    query = _awaitable(cal.query)
    scan = _paged(operations.scan)
    watch = _paged(operations.watch)
    count = _awaitable(operations.count)
    namespaces = _awaitable(operations.namespaces)
    flush = _awaitable(operations.flush)
    purge = _awaitable(operations.purge)
    describe = _awaitable(operations.describe)
    export_transfers = _paged(operations.export_transfers)
    import_transfers = _awaitable(operations.import_transfers)
    set_verification = _awaitable(governance.set_verification)
    lift_hold = _awaitable(governance.lift_hold)
    forget_subject = _awaitable(governance.forget_subject)
    report_subject = _awaitable(governance.report_subject)
    drop_namespace = _awaitable(governance.drop_namespace)
    set_expiry = _awaitable(governance.set_expiry)
    get_expiry = _awaitable(governance.get_expiry)
    feedback = _awaitable(of_primitives.feedback)
    worth = _awaitable(of_primitives.worth)
    set_decay = _awaitable(of_primitives.set_decay)
    get_decay = _awaitable(of_primitives.get_decay)

    def acting_as(self, identity: str) -> Client:
        """A view of this client whose writes are that identity's. Closing it closes nothing."""
        return Client(_ActingAs(self, check_identity(identity, "identity")))

    async def close(self) -> None:
        await self._backend.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        """`await connect(...)` reads naturally, and gives the same client."""
        return self.__aenter__().__await__()


class _InThreads:
    def __init__(self, blocking: client.Client) -> None:
        self._blocking = blocking
        # The loop's own pool has a few threads, which a few watchers would use up.
        self._threads = ThreadPoolExecutor(1024, "grainmesh-aio")

    async def call[R](self, call: Call[R]) -> R:
        sent = self._threads.submit(copy_context().run, self._blocking._backend.call, call)
        return await asyncio.wrap_future(sent)

    async def close(self) -> None:
        await asyncio.to_thread(self._blocking.close)


def open(
    path: str | os.PathLike[str],
    *,
    embedder: str | None = None,
    qdrant_url: str | None = None,
    purge_after: float = DEFAULT_PURGE_AFTER_S,
) -> Client:
    """As `grainmesh.open`. Opening blocks; the calls then run in threads."""
    return Client(
        _InThreads(
            client.open(path, embedder=embedder, qdrant_url=qdrant_url, purge_after=purge_after)
        )
    )


def connect(
    address: str | Sequence[str] = client.DEFAULT_ADDRESS,
    token: str | None = None,
    *,
    timeout: float = client.DEFAULT_TIMEOUT_S,
    ca: str | os.PathLike[str] | None = None,
    cluster_tls: str | os.PathLike[str] | None = None,
) -> Client:
    """As `grainmesh.connect`. Calls that tasks make at the same time share round trips."""
    from grainmesh.remote.nonblocking import Connection
    from grainmesh_api.dialing import Trust

    telemetry.prepare()
    return Client(Connection(address, token, timeout, Trust.of(ca, cluster_tls)))
