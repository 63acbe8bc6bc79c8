"""The blocking client, embedded or over gRPC."""

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from sys import modules
from typing import Concatenate, Protocol, Self

from grainmesh import access, cal, fleet, governance, graph, operations, states, telemetry
from grainmesh import primitives as of_primitives
from grainmesh.operations import Steps, as_method
from grainmesh.telemetry import API
from grainmesh_api.arguments import check_identity
from grainmesh_api.calls import NOW, Call, Changes, Page
from grainmesh_api.limits import DEFAULT_PURGE_AFTER_S

DEFAULT_ADDRESS = "127.0.0.1:7410"
DEFAULT_TIMEOUT_S = 30.0


class Backend(Protocol):
    def call[R](self, call: Call[R]) -> R: ...

    def close(self) -> None: ...


def _blocking[**P, R](operation: Callable[P, Steps[R]]) -> Callable[Concatenate[_Caller, P], R]:
    name = operation.__name__

    def method(self: _Caller, /, *args: P.args, **kwargs: P.kwargs) -> R:
        steps, result = operation(*args, **kwargs), None
        try:
            while True:
                call, send = steps.send(result), self._backend.call
                result = telemetry.call(name, send, call) if API in modules else send(call)
        except StopIteration as stop:
            value: R = stop.value
            return value

    return as_method(operation, method)


def _paged[**P, R](
    operation: Callable[P, Call[Page[R]]],
) -> Callable[Concatenate[_Caller, P], Iterator[R]]:
    def fetch(client: _Caller, call: Call[Page[R]]) -> Page[R]:
        send = client._backend.call
        return telemetry.call(operation.__name__, send, call) if API in modules else send(call)

    def items(client: _Caller, call: Call[Page[R]] | None, page: Page[R] | None) -> Iterator[R]:
        while call:
            page = page or fetch(client, call)
            yield from page.items
            call, page = operations.next_page(call, page), None

    def method(self: _Caller, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[R]:
        call = operation(*args, **kwargs)
        # "Now" is the time of this call, not that of the first read from the iterator.
        from_now = isinstance(call, Changes) and call.page_token == NOW
        return items(self, call, fetch(self, call) if from_now else None)

    return as_method(operation, method)


class _Caller:
    def __init__(self, backend: Backend, owner: Client | None = None) -> None:
        self._backend = backend
        self._owner = owner  # which closes the store when it is dropped


class _ActingAs:
    def __init__(self, client: Client, identity: str) -> None:
        self._client = client
        self._identity = identity

    def call[R](self, call: Call[R]) -> R:
        return self._client._backend.call(operations.by(self._identity, call))

    def close(self) -> None:
        """The client that this is a view of stays open."""


class Ballots(_Caller):
    """Votes that end in a Consensus grain."""

    open = _blocking(fleet.open_ballot)
    vote = _blocking(fleet.vote)
    get = _blocking(fleet.get_ballot)
    wait = _blocking(fleet.wait_for_ballot)
    list = _paged(fleet.list_ballots)


class Actions(_Caller):
    """What was planned, what came of it, and why."""

    plan = _blocking(fleet.plan_action)
    move = _blocking(fleet.move_action)
    last = _blocking(fleet.last_action)
    explain = _blocking(fleet.explain_action)
    find = _paged(fleet.find_actions)
    unconfirmed = _paged(fleet.unconfirmed_actions)


class Goals(_Caller):
    """Goals and their states."""

    create = _blocking(fleet.create_goal)
    move = _blocking(fleet.move_goal)
    get = _blocking(fleet.get_goal)


class Tasks(_Caller):
    """A pool of tasks that agents claim."""

    create = _blocking(fleet.create_task)
    claim = _blocking(fleet.claim_task)
    renew = _blocking(fleet.renew_lease)
    move = _blocking(fleet.move_task)
    get = _blocking(fleet.get_task)


class Primitives(_Caller):
    """Memories by what they are to an agent, each stored as an ordinary grain."""

    fact = _blocking(of_primitives.fact)
    decision = _blocking(of_primitives.decision)
    episode = _blocking(of_primitives.episode)
    entity = _blocking(of_primitives.entity)
    strategy = _blocking(of_primitives.strategy)
    workflow = _blocking(of_primitives.workflow)
    skill = _blocking(of_primitives.skill)
    task = _blocking(fleet.create_task)
    event = _blocking(of_primitives.event)
    reasoning = _blocking(of_primitives.reasoning)
    hyperedge = _blocking(of_primitives.hyperedge)
    hyperedges = _paged(of_primitives.hyperedges)
    promote = _blocking(of_primitives.promote)
    resolve = _blocking(of_primitives.resolve)
    add_aliases = _blocking(of_primitives.add_aliases)
    find_reasoning = _blocking(of_primitives.find_reasoning)


class Consents(_Caller):
    """What a subject allows."""

    grant = _blocking(governance.grant_consent)
    withdraw = _blocking(governance.withdraw_consent)
    check = _blocking(governance.check_consent)


class Journal(_Caller):
    """The audit trail of a namespace."""

    read = _paged(governance.read_journal)
    head = _blocking(governance.journal_head)
    verify = _blocking(governance.verify_journal)


class Graph(_Caller):
    """Beliefs and links as a graph."""

    triples = _paged(graph.triples)
    walk = _blocking(graph.walk)
    path = _blocking(graph.path)
    links = _paged(graph.links)
    conflicts = _paged(graph.conflicts)


class Tokens(_Caller):
    """Who may call the store."""

    create = _blocking(access.create_token)
    revoke = _blocking(access.revoke_token)
    own = _blocking(access.own_token)
    list = _paged(access.list_tokens)


class Quotas(_Caller):
    """How much the holders of tokens may do in a namespace."""

    set = _blocking(access.set_quota)
    list = _blocking(access.list_quotas)


class Client(_Caller):
    """A store, from `grainmesh.open` or `grainmesh.connect`. Thread-safe; a context manager."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        # A store that is left open is closed when it is dropped, or when Python exits.
        self._close = weakref.finalize(self, backend.close)

    @property
    def ballots(self) -> Ballots:
        return Ballots(self._backend, self)

    @property
    def actions(self) -> Actions:
        return Actions(self._backend, self)

    @property
    def goals(self) -> Goals:
        return Goals(self._backend, self)

    @property
    def tasks(self) -> Tasks:
        return Tasks(self._backend, self)

    @property
    def primitives(self) -> Primitives:
        return Primitives(self._backend, self)

    @property
    def consents(self) -> Consents:
        return Consents(self._backend, self)

    @property
    def graph(self) -> Graph:
        return Graph(self._backend, self)

    @property
    def journal(self) -> Journal:
        return Journal(self._backend, self)

    @property
    def tokens(self) -> Tokens:
        return Tokens(self._backend, self)

    @property
    def quotas(self) -> Quotas:
        return Quotas(self._backend, self)

    add = _blocking(operations.add)
    add_batch = _blocking(operations.add_batch)
    put_blob = _blocking(operations.put_blob)
    supersede = _blocking(operations.supersede)
    put_states = _blocking(states.put_states)
    forget = _blocking(operations.forget)
    get = _blocking(operations.get)
    get_many = _blocking(operations.get_many)
    history = _blocking(operations.history)
    recall = _blocking(operations.recall)
    query = _blocking(cal.query)
    scan = _paged(operations.scan)
    watch = _paged(operations.watch)
    count = _blocking(operations.count)
    namespaces = _blocking(operations.namespaces)
    flush = _blocking(operations.flush)
    purge = _blocking(operations.purge)
    describe = _blocking(operations.describe)
    export_transfers = _paged(operations.export_transfers)
    import_transfers = _blocking(operations.import_transfers)
    set_verification = _blocking(governance.set_verification)
    lift_hold = _blocking(governance.lift_hold)
    forget_subject = _blocking(governance.forget_subject)
    report_subject = _blocking(governance.report_subject)
    drop_namespace = _blocking(governance.drop_namespace)
    set_expiry = _blocking(governance.set_expiry)
    get_expiry = _blocking(governance.get_expiry)
    feedback = _blocking(of_primitives.feedback)
    worth = _blocking(of_primitives.worth)
    set_decay = _blocking(of_primitives.set_decay)
    get_decay = _blocking(of_primitives.get_decay)

    def acting_as(self, identity: str) -> Client:
        """A view of this client whose writes are that identity's. Closing it closes nothing."""
        return Client(_ActingAs(self, check_identity(identity, "identity")))

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(
    path: str | os.PathLike[str],
    *,
    embedder: str | None = None,
    qdrant_url: str | None = None,
    purge_after: float = DEFAULT_PURGE_AFTER_S,
) -> Client:
    """Runs the store in this process, on a data folder that is made if it is missing.

    `embedder` is "none", a Hugging Face model's name, a model's folder, or an OpenAI-compatible
    endpoint as "https://host/v1#model". By default a store keeps its model, and one that has no
    vectors yet gets MiniLM. With `qdrant_url`, vectors are searched by that server.

    A purge begins by itself `purge_after` seconds after an erasure; `close` waits for one that is
    due.
    """
    from grainmesh_node.node import Node

    telemetry.prepare(embedded=True)
    return Client(Node(path, embedder=embedder, qdrant_url=qdrant_url, purge_after_s=purge_after))


def connect(
    address: str | Sequence[str] = DEFAULT_ADDRESS,
    token: str | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT_S,
    ca: str | os.PathLike[str] | None = None,
    cluster_tls: str | os.PathLike[str] | None = None,
) -> Client:
    """Talks to a server, or to any of several routers or nodes of one cluster.

    Each call is retried, safely, for up to `timeout` seconds. Given nodes, the client learns the
    cluster's layout and sends each call straight to its cell.

    `ca` is the file of the CA that the server's certificate comes from, and turns TLS on. Without
    it, a token goes to any address but loopback over TLS with the public CAs. Nodes that have a
    certificate need `cluster_tls`, the folder with the cluster's.
    """
    from grainmesh.remote.blocking import Connection
    from grainmesh_api.dialing import Trust

    telemetry.prepare()
    return Client(Connection(address, token, timeout, Trust.of(ca, cluster_tls)))
