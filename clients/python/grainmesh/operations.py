"""The SDK's methods, without I/O. Each checks its arguments, yields calls and gets their results.

`Client` and `aio.Client` run these, so the logic and the documentation stand once.
"""

import inspect
import time
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

from grainmesh_api import calls, codec, limits
from grainmesh_api.arguments import check_justification
from grainmesh_api.calls import (
    Change,
    ChangeKind,
    Consistency,
    Hits,
    Imported,
    Mode,
    Page,
    Transfer,
)
from grainmesh_api.codec import Draft
from grainmesh_api.errors import Unavailable, no_such_grain
from grainmesh_api.filters import Where
from grainmesh_api.grain import Grain
from grainmesh_api.inputs import batch_drafts, selection_of
from grainmesh_api.primitives import Primitive
from grainmesh_api.values import (
    DEFAULT_NAMESPACE,
    Vector,
    check_address,
    check_namespace,
    pack_vector,
    wrong_kind,
)

type Steps[R] = Generator[calls.Call[Any], Any, R]
When = datetime | str | int
"""A time: a datetime or ISO 8601 text with its zone, or epoch milliseconds."""

_FLUSH_POLL_MS = 500


def add(
    type: str,
    fields: Mapping[str, Any],
    *,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Stores a grain and returns its address. It is on disk and found by keyword on return."""
    namespace = check_namespace(namespace)
    draft = codec.encode(type, fields, namespace)
    draft.vector = pack_vector(vector)
    hashes: list[str] = yield calls.Add(namespace, [draft])
    return hashes[0]


def add_batch(
    grains: Iterable[Mapping[str, Any]], *, namespace: str = DEFAULT_NAMESPACE
) -> Steps[list[str]]:
    """Stores all of the grains or none. Each has "grain_type", "fields" and perhaps "vector"."""
    namespace = check_namespace(namespace)
    if isinstance(grains, Mapping) or not isinstance(grains, Iterable):
        raise wrong_kind("a list of grains", grains).within("grains")
    drafts = batch_drafts(grains, namespace)
    hashes: list[str] = (yield calls.Add(namespace, drafts)) if drafts else []
    return hashes


def put_blob(
    blob: bytes, *, vector: Vector | None = None, namespace: str | None = None
) -> Steps[str]:
    """Stores a `.mg` blob byte for byte, in the namespace that it names, or else the one given."""
    asked = None if namespace is None else check_namespace(namespace)
    if isinstance(blob, bytearray | memoryview):
        blob = bytes(blob)
    namespace = codec.check_blob(blob, asked) or asked or DEFAULT_NAMESPACE
    hashes: list[str] = yield calls.Add(namespace, [Draft(blob, vector=pack_vector(vector))])
    return hashes[0]


def supersede(
    hash: str,
    changes: Mapping[str, Any],
    *,
    vector: Vector | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[str]:
    """Replaces a grain with a version that has these fields changed; None removes a field.

    Raises `Conflict`, whose `winner` is the newer version, if the grain is already superseded.
    """
    successor: str = yield calls.Supersede(
        check_namespace(namespace),
        check_address(hash),
        calls.check_changes(changes),
        pack_vector(vector),
    )
    return successor


def forget(
    hash: str, *, justification: str = "", namespace: str = DEFAULT_NAMESPACE
) -> Steps[None]:
    """Removes one grain for good. Its other versions stay, and it cannot be stored again.

    Raises `Denied` if a policy protects it. A soft-locked grain needs a `justification`.
    """
    why = check_justification(justification)
    yield calls.Forget(check_namespace(namespace), check_address(hash), why)


def is_local(consistency: Consistency) -> bool:
    return consistency != "linearizable" and bool(
        calls.check_choice(consistency, Consistency, "consistency")
    )


def get(
    hash: str, *, consistency: Consistency = "linearizable", namespace: str = DEFAULT_NAMESPACE
) -> Steps[Grain]:
    """The grain at an address, current or superseded. Raises `NotFound`."""
    grains: list[Grain | None] = yield calls.Get(
        check_namespace(namespace), [check_address(hash)], local=is_local(consistency)
    )
    if grains[0] is None:
        raise no_such_grain(namespace, hash)
    return grains[0]


def get_many(
    hashes: Iterable[str],
    *,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[list[Grain | None]]:
    """The grain at each address, or None where there is none."""
    namespace = check_namespace(namespace)
    if isinstance(hashes, str) or not isinstance(hashes, Iterable):
        raise wrong_kind("a list of addresses", hashes).within("hashes")
    addresses = [check_address(hash, "hashes") for hash in hashes]
    grains: list[Grain | None] = []
    while unread := addresses[len(grains) : len(grains) + limits.MAX_PAGE_RESULTS]:
        grains += yield calls.Get(namespace, unread, local=is_local(consistency))
    return grains


def history(
    hash: str, *, consistency: Consistency = "linearizable", namespace: str = DEFAULT_NAMESPACE
) -> Steps[list[Grain]]:
    """Every version of a grain, oldest first, given the address of any of them."""
    call = calls.History(
        check_namespace(namespace), check_address(hash), "", local=is_local(consistency)
    )
    return (yield from _all_items(call))


def recall(
    query: str | None = None,
    *,
    type: str | None = None,
    primitive: Primitive | None = None,
    k: int = 10,
    mode: Mode = "hybrid",
    where: Where | None = None,
    vector: Vector | None = None,
    valid_at: When | None = None,
    known_at: When | None = None,
    include_superseded: bool = False,
    include_expired: bool = False,
    include_retracted: bool = False,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
    namespaces: Collection[str] | None = None,
    explain: bool = False,
) -> Steps[Hits]:
    """The k grains that best match a query or a vector; with neither, the newest.

    `where` is exact in every mode, as in `{"subject": "john", "importance": {"gt": 0.5}}`.
    `valid_at` asks what was true at a time, and `known_at` what the store believed then.
    With `namespaces`, those are searched as one; the call fails if any is out of reach.
    With `explain`, each hit's `explanation` has the parts that add up to its score.
    """
    namespace = check_namespace(namespace)
    hits: Hits = yield calls.Recall(
        namespace,
        "" if query is None else calls.check_query(query),
        selection_of(
            type,
            where,
            include_superseded,
            valid_at,
            known_at,
            include_expired,
            include_retracted,
            primitive,
        ),
        limits.check_page(k, "k"),
        mode if mode == "hybrid" else calls.check_choice(mode, Mode, "mode"),
        pack_vector(vector),
        [] if namespaces is None else calls.check_namespaces(namespace, namespaces),
        explain=bool(explain),
        local=is_local(consistency),
    )
    if hits and (namespaces or not hits[-1].grain.blob):
        yield from _fill_in(hits, consistency)
    return hits


def _fill_in(hits: Hits, consistency: Consistency) -> Steps[None]:
    """Once a reply is full, the rest of its hits come as bare addresses."""
    bare = [hit.grain for hit in hits if not hit.grain.blob]
    read: dict[Grain, Grain | None] = {}
    for name in {grain.namespace for grain in bare}:
        wanted = [grain for grain in bare if grain.namespace == name]
        hashes = [grain.hash for grain in wanted]
        found = yield from get_many(hashes, consistency=consistency, namespace=name)
        read.update(zip(wanted, found, strict=True))
    hits[:] = [hit.with_grain(whole) for hit in hits if (whole := read.get(hit.grain, hit.grain))]


def watch(
    cursor: str | None = None,
    *,
    type: str | None = None,
    primitive: Primitive | None = None,
    where: Where | None = None,
    kinds: Collection[ChangeKind] = (),
    namespace: str = DEFAULT_NAMESPACE,
) -> calls.Call[Page[Change]]:
    """Iterates over a namespace's changes in order, without gaps or repeats, waiting for new ones.

    It starts after `cursor`: that of an earlier change, "now", or None for the very beginning.
    """
    if not isinstance(cursor, str | None):
        raise wrong_kind("text", cursor).within("cursor")
    if isinstance(kinds, str):
        raise wrong_kind("a list", kinds).within("kinds")
    return calls.Changes(
        check_namespace(namespace),
        selection_of(type, where, primitive=primitive),
        [calls.check_choice(kind, ChangeKind, "kinds") for kind in kinds],
        cursor or "",
    )


def scan(
    *,
    type: str | None = None,
    primitive: Primitive | None = None,
    where: Where | None = None,
    page_size: int = 100,
    valid_at: When | None = None,
    known_at: When | None = None,
    include_superseded: bool = False,
    include_expired: bool = False,
    include_retracted: bool = False,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> calls.Call[Page[Grain]]:
    """Iterates over the matching grains, newest first, reading a page at a time."""
    return calls.Scan(
        check_namespace(namespace),
        selection_of(
            type,
            where,
            include_superseded,
            valid_at,
            known_at,
            include_expired,
            include_retracted,
            primitive,
        ),
        limits.check_page(page_size, "page_size"),
        "",
        local=is_local(consistency),
    )


def count(
    *,
    type: str | None = None,
    primitive: Primitive | None = None,
    where: Where | None = None,
    valid_at: When | None = None,
    known_at: When | None = None,
    include_superseded: bool = False,
    include_expired: bool = False,
    include_retracted: bool = False,
    consistency: Consistency = "linearizable",
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[int]:
    """How many grains match. Without `where` or a time, it reads no grain."""
    selection = selection_of(
        type,
        where,
        include_superseded,
        valid_at,
        known_at,
        include_expired,
        include_retracted,
        primitive,
    )
    total: int = yield calls.Count(
        check_namespace(namespace), selection, local=is_local(consistency)
    )
    return total


def namespaces(*, include_dropped: bool = False) -> Steps[list[calls.Namespace]]:
    """Every namespace with its counts, by name."""
    found = yield from _all_items(calls.ListNamespaces("", bool(include_dropped)))
    return sorted(found, key=lambda namespace: namespace.name)


def flush(
    *,
    timeout: float | None = None,
    progress: Callable[[int], object] | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> Steps[None]:
    """Returns when the grains written so far have their vectors.

    Meanwhile `progress` is told how many are pending. After `timeout` seconds, or if the embedder
    fails, it raises `Unavailable`.
    """
    namespace, started, mark = check_namespace(namespace), time.monotonic(), 0
    while True:
        backlog: calls.Backlog = yield calls.Flush(namespace, _FLUSH_POLL_MS, mark)
        mark = backlog.mark
        if progress:
            progress(backlog.pending)
        if not backlog.pending:
            return
        if timeout is not None and time.monotonic() - started >= timeout:
            cause = f"{backlog.pending:,} grains still have no vector after {timeout:g} s"
            raise Unavailable(cause, reason="ERR_DEADLINE")


def purge(*, timeout: float | None = None) -> Steps[None]:
    """Removes the bytes of all that was forgotten or erased before the call, from every replica.

    It raises `Unavailable` if a replica is away, or after `timeout` seconds. In both cases the
    purge goes on for as long as the store is open.
    """
    if timeout is not None:
        limits.check_seconds(timeout, "timeout")
    started, token = time.monotonic(), ""
    while token := (yield calls.Purge(token)):
        if timeout is not None and time.monotonic() - started >= timeout:
            cause = f"the purge has not finished after {timeout:g} s; ask again to see it through"
            raise Unavailable(cause, reason="ERR_DEADLINE")


def describe() -> Steps[calls.Description]:
    """The store's embedding model and the length of its vectors."""
    description: calls.Description = yield calls.Describe()
    return description


def export_transfers(*, namespace: str = DEFAULT_NAMESPACE) -> calls.Call[Page[Transfer]]:
    """Iterates over all that a namespace holds, in the form that `import_transfers` takes."""
    return calls.Export(check_namespace(namespace), "")


def import_transfers(
    transfers: Iterable[Transfer], *, namespace: str = DEFAULT_NAMESPACE
) -> Steps[Imported]:
    """Brings in one batch of grains with their histories, all or none. See `grainmesh.files`."""
    namespace = check_namespace(namespace)
    batch = calls.collect_batch((_checked(t, namespace) for t in transfers), "transfers")
    counts: Imported = yield calls.Import(namespace, batch)
    return counts


def _checked(transfer: Transfer, namespace: str) -> Transfer:
    if not isinstance(transfer, Transfer):
        raise wrong_kind("a Transfer", transfer)
    if transfer.draft:
        codec.check_draft(transfer.draft, namespace)
    transfer.check()
    return transfer


def by[R](identity: str, call: calls.Call[R]) -> calls.Call[R]:
    """The call as that identity's, unless a nearer view of the client has named another."""
    if isinstance(call, calls.Write) and not call.actor:
        call.actor = identity
    return call


def next_page[R](call: calls.Call[Page[R]], page: Page[R]) -> calls.Call[Page[R]] | None:
    return msgspec.structs.replace(call, page_token=page.next_token) if page.next_token else None


def every_page(call: calls.Call[Any], token_field: str = "next_page_token") -> Steps[list[Any]]:
    pages = [(yield call)]
    while token := getattr(pages[-1], token_field):
        pages.append((yield msgspec.structs.replace(call, page_token=token)))
    return pages


def _all_items[R](call: calls.Call[Page[R]]) -> Steps[list[R]]:
    pages = yield from every_page(call, "next_token")
    return [item for page in pages for item in page.items]


def as_method[M: Callable[..., Any]](operation: Callable[..., Any], method: M) -> M:
    """Gives a client's method the name, documentation and arguments of its operation."""
    signature = inspect.signature(operation)
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    shown = inspect.Signature([this, *signature.parameters.values()])
    vars(method)["__signature__"] = shown
    method.__name__, method.__doc__ = operation.__name__, operation.__doc__
    method.__qualname__ = f"Client.{operation.__name__}"
    return method
