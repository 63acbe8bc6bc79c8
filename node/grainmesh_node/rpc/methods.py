"""For each method of MemoryService: its request as a checked call, and its result as a reply."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec
from google.protobuf.message import Message

from grainmesh_api import arguments, calls, codec, limits, messages, mirror, request_ids, typed
from grainmesh_api.codec import Draft, created_ms
from grainmesh_api.errors import InvalidArgument, no_such_grain
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_api.values import DEFAULT_NAMESPACE, check_address, check_namespace

MAX_FLUSH_WAIT_MS = 10_000

_MODES: dict[int, calls.Mode] = {
    pb.MODE_UNSPECIFIED: "hybrid",
    pb.MODE_KEYWORD: "keyword",
    pb.MODE_VECTOR: "vector",
}


class Method(NamedTuple):
    request: type[Message]
    call: Callable[[Any], calls.Call[Any]]
    reply: Callable[[Any, Any], Message]  # from the request and the result


def _namespace(request: Any) -> str:
    return check_namespace(request.namespace or DEFAULT_NAMESPACE)


def _view(request: Any) -> int:
    return getattr(request, "view", pb.VIEW_BLOB)


def _room_bytes(request: Any) -> int:
    """How many bytes of blobs fit in a reply of the requested view."""
    return limits.MAX_REPLY_BYTES // (1 if _view(request) == pb.VIEW_BLOB else limits.TYPED_GROWTH)


def _reading(request: Any) -> dict[str, Any]:
    """The options that every read of grains has."""
    local = request.consistency == pb.CONSISTENCY_LOCAL
    return {"max_reply_bytes": _room_bytes(request), "local": local}


def _writing(request: Any) -> dict[str, Any]:
    """The options that every write has."""
    actor = request.actor and arguments.check_identity(request.actor, "actor")
    return {"request_id": request_ids.parse(request.request_id), "actor": actor}


def _with_grains(reply: Any, grains: Iterable[Grain], view: int) -> Message:
    for grain in grains:
        messages.write_stored(reply.grains.add(), grain, view)
    message: Message = reply
    return message


def _add(request: pb.AddRequest) -> calls.Add:
    namespace = _namespace(request)
    draft = messages.read_typed_draft(request.grain, namespace)
    draft.vector = messages.read_vector(request.vector)
    return calls.Add(namespace, [draft], **_writing(request))


def _add_batch(request: pb.AddBatchRequest) -> calls.Add:
    namespace = _namespace(request)
    limits.check_batch(len(request.grains), 0)
    drafts = calls.collect_batch(messages.read_draft(grain, namespace) for grain in request.grains)
    return calls.Add(namespace, drafts, **_writing(request))


def _put_blob(request: pb.PutBlobRequest) -> calls.Add:
    asked = _namespace(request) if request.namespace else None
    namespace = codec.check_blob(request.blob, asked) or asked or DEFAULT_NAMESPACE
    draft = Draft(request.blob, vector=messages.read_vector(request.vector))
    return calls.Add(namespace, [draft], **_writing(request))


def _supersede(request: pb.SupersedeRequest) -> calls.Supersede:
    return calls.Supersede(
        _namespace(request),
        check_address(request.hash),
        calls.check_changes(typed.read_map(request.changes)),
        messages.read_vector(request.vector),
        **_writing(request),
    )


def _forget(request: pb.ForgetRequest) -> calls.Forget:
    justification = arguments.check_justification(request.justification)
    address = check_address(request.hash)
    return calls.Forget(_namespace(request), address, justification, **_writing(request))


def _import(request: pb.ImportRequest) -> calls.Import:
    namespace = _namespace(request)
    limits.check_batch(len(request.transfers), 0)
    given = (messages.read_transfer(transfer, namespace) for transfer in request.transfers)
    transfers = calls.collect_batch(given, "transfers")
    return calls.Import(namespace, transfers, **_writing(request))


def _get(request: pb.GetRequest) -> calls.Get:
    return calls.Get(_namespace(request), [check_address(request.hash)], **_reading(request))


def _get_reply(request: pb.GetRequest, grains: list[Grain | None]) -> Message:
    if grains[0] is None:
        raise no_such_grain(_namespace(request), request.hash)
    reply = pb.GetResponse()
    messages.write_stored(reply.grain, grains[0], request.view)
    return reply


def _get_many(request: pb.GetManyRequest) -> calls.Get:
    if len(request.hashes) > limits.MAX_PAGE_RESULTS:
        raise limits.exceeded("one call reads at most 1,000 grains", "hashes")
    addresses = [check_address(hash, "hashes") for hash in request.hashes]
    return calls.Get(_namespace(request), addresses, **_reading(request))


def _get_many_reply(request: pb.GetManyRequest, grains: list[Grain | None]) -> Message:
    hashes = list(request.hashes)
    missing = [hash for hash, grain in zip(hashes, grains, strict=False) if grain is None]
    reply = pb.GetManyResponse(missing=missing, unread=hashes[len(grains) :])
    return _with_grains(reply, filter(None, grains), request.view)


def _history(request: pb.HistoryRequest) -> calls.History:
    return calls.History(
        _namespace(request),
        check_address(request.hash),
        request.page_token,
        **_reading(request),
    )


def _scan(request: pb.ScanRequest) -> calls.Scan:
    return calls.Scan(
        _namespace(request),
        messages.read_selection(request.selection),
        limits.check_page(request.page_size or 100, "page_size"),
        request.page_token,
        **_reading(request),
    )


def _page_reply(reply_type: Any) -> Callable[[Any, calls.Page[Grain]], Message]:
    return lambda request, page: _with_grains(
        reply_type(next_page_token=page.next_token), page.items, request.view
    )


def _recall(request: pb.RecallRequest) -> calls.Recall:
    if request.mode not in _MODES:
        raise InvalidArgument(f"{request.mode} is not a mode", field="mode")
    return calls.Recall(
        _namespace(request),
        calls.check_query(request.query),
        messages.read_selection(request.selection),
        limits.check_page(request.k or 10, "k"),
        _MODES[request.mode],
        messages.read_vector(request.vector),
        calls.check_namespaces(request.namespace, request.namespaces) if request.namespaces else [],
        explain=request.explain,
        **_reading(request),
    )


def _recall_reply(request: pb.RecallRequest, hits: calls.Hits) -> Message:
    reply = pb.RecallResponse(pending=hits.pending)
    room_bytes, view = _room_bytes(request), request.view
    for rank, found in enumerate(hits):
        grain, hit = found.grain, reply.hits.add(score=found.score)
        if found.explanation:
            for name, value in found.explanation.items():
                hit.explanation.add(name=name, value=value)
        for hint in found.hints:
            hit.hints.add(**hint._asdict())
        if request.namespaces:
            hit.namespace, hit.created_ms = (
                grain.namespace,
                created_ms(grain.blob, shared_payload(grain)),
            )
        room_bytes -= len(grain.blob)
        if room_bytes >= 0 or rank == 0:
            messages.write_stored(hit.grain, grain, view)
        else:
            hit.grain.hash = grain.hash
    return reply


def _count(request: pb.CountRequest) -> calls.Count:
    local = request.consistency == pb.CONSISTENCY_LOCAL
    return calls.Count(_namespace(request), messages.read_selection(request.selection), local=local)


def _changes(request: pb.ChangesRequest) -> calls.Changes:
    return calls.Changes(
        _namespace(request),
        messages.read_selection(request.selection),
        [calls.check_choice(kind, calls.ChangeKind, "kinds") for kind in request.kinds],
        request.cursor,
        max_reply_bytes=_room_bytes(request),
    )


def _changes_reply(request: pb.ChangesRequest, page: calls.Page[calls.Change]) -> Message:
    reply = pb.ChangesResponse(cursor=page.next_token)
    for change in page.items:
        message = reply.changes.add(
            kind=change.kind,
            successor=change.successor,
            time_ms=change.time_ms,
            cursor=change.cursor,
        )
        message.grain.hash = change.hash
        if change.grain:
            messages.write_stored(message.grain, change.grain, request.view)
    return reply


def _flush(request: pb.FlushRequest) -> calls.Flush:
    wait_ms = min(max(request.wait_ms, 0) or MAX_FLUSH_WAIT_MS, MAX_FLUSH_WAIT_MS)
    return calls.Flush(_namespace(request), wait_ms, request.mark)


def _export_reply(_: object, page: calls.Page[calls.Transfer]) -> Message:
    reply = pb.ExportResponse(next_page_token=page.next_token)
    for transfer in page.items:
        messages.write_transfer(reply.transfers.add(), transfer)
    return reply


def _namespaces_reply(_: object, page: calls.Page[calls.Namespace]) -> Message:
    summaries = [pb.Namespace(**msgspec.structs.asdict(summary)) for summary in page.items]
    return pb.ListNamespacesResponse(namespaces=summaries, next_page_token=page.next_token)


def _same_fields(reply_type: Any) -> Callable[[Any, Any], Message]:
    return lambda _, result: reply_type(**msgspec.structs.asdict(result))


def _mirrored(name: str, method: mirror.Mirrored) -> Method:
    options = _writing if issubclass(method.call, calls.Write) else _reading

    def call(request: Any) -> Any:
        given = mirror.read_arguments(name, request)
        if not issubclass(method.call, calls.NamespaceCall):
            return arguments.checked(method.call(**given))
        return arguments.checked(method.call(_namespace(request), **given, **options(request)))

    return Method(
        method.request,
        call,
        lambda request, result: mirror.write_reply(name, result, _view(request)),
    )


METHODS: dict[str, Method] = {
    **{name: _mirrored(name, method) for name, method in mirror.METHODS.items()},
    "Add": Method(pb.AddRequest, _add, lambda _, hashes: pb.AddResponse(hash=hashes[0])),
    "AddBatch": Method(
        pb.AddBatchRequest, _add_batch, lambda _, hashes: pb.AddBatchResponse(hashes=hashes)
    ),
    "PutBlob": Method(
        pb.PutBlobRequest, _put_blob, lambda _, hashes: pb.PutBlobResponse(hash=hashes[0])
    ),
    "Supersede": Method(
        pb.SupersedeRequest, _supersede, lambda _, hash: pb.SupersedeResponse(hash=hash)
    ),
    "Forget": Method(pb.ForgetRequest, _forget, lambda *_: pb.ForgetResponse()),
    "Import": Method(pb.ImportRequest, _import, _same_fields(pb.ImportResponse)),
    "Get": Method(pb.GetRequest, _get, _get_reply),
    "GetMany": Method(pb.GetManyRequest, _get_many, _get_many_reply),
    "History": Method(pb.HistoryRequest, _history, _page_reply(pb.HistoryResponse)),
    "Scan": Method(pb.ScanRequest, _scan, _page_reply(pb.ScanResponse)),
    "Count": Method(pb.CountRequest, _count, lambda _, count: pb.CountResponse(count=count)),
    "Changes": Method(pb.ChangesRequest, _changes, _changes_reply),
    "Recall": Method(pb.RecallRequest, _recall, _recall_reply),
    "Flush": Method(pb.FlushRequest, _flush, _same_fields(pb.FlushResponse)),
    "Export": Method(
        pb.ExportRequest,
        lambda request: calls.Export(_namespace(request), request.page_token),
        _export_reply,
    ),
    "ListNamespaces": Method(
        pb.ListNamespacesRequest,
        lambda request: calls.ListNamespaces(request.page_token, request.include_dropped),
        _namespaces_reply,
    ),
    "Purge": Method(
        pb.PurgeRequest,
        lambda request: calls.Purge(request.token),
        lambda _, token: pb.PurgeResponse(token=token),
    ),
    "Describe": Method(
        pb.DescribeRequest, lambda _: calls.Describe(), _same_fields(pb.DescribeResponse)
    ),
}
