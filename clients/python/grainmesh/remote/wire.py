"""A call as the request of a gRPC method, and that method's reply as the call's result."""

from collections.abc import Callable
from functools import partial
from typing import Any

from google.protobuf.message import Message

from grainmesh_api import calls, messages, mirror, request_ids, typed
from grainmesh_api.calls import Hit, Hits, Page
from grainmesh_api.grain import Grain
from grainmesh_api.primitives import Hint
from grainmesh_api.v1 import service_pb2 as pb

Encoded = tuple[str, Message, Callable[[bytes], Any]]  # method, request, reader of the reply

_MODES = {"hybrid": pb.MODE_UNSPECIFIED, "keyword": pb.MODE_KEYWORD, "vector": pb.MODE_VECTOR}


def encode(call: calls.Call[Any]) -> Encoded:
    """A write gets its request id here, once, so that every retry carries the same one."""
    method, request, read = _ENCODERS.get(type(call), _mirrored)(call)
    if isinstance(call, calls.NamespaceCall):
        request.namespace = call.namespace
    if isinstance(call, calls.Write):
        request.request_id = (call.request_id or request_ids.mint()).hex()
        request.actor = call.actor
    elif isinstance(call, calls.Read) and call.local:
        request.consistency = pb.CONSISTENCY_LOCAL
    return method, request, read


def _mirrored(call: Any) -> tuple[str, Any, Callable[[bytes], Any]]:
    method, namespace = type(call).__name__, getattr(call, "namespace", "")
    return method, mirror.write_request(call), partial(mirror.read_reply, method, namespace)


def _fields(kind: Callable[..., Any], reply_type: type[Message]) -> Callable[[bytes], Any]:
    """For a reply whose fields are those of its result."""

    def read(serialized: bytes) -> Any:
        reply = reply_type.FromString(serialized)
        return kind(**{field.name: getattr(reply, field.name) for field in reply.DESCRIPTOR.fields})

    return read


def _grain_page(namespace: str, reply_type: Any) -> Callable[[bytes], Page[Grain]]:
    def read(serialized: bytes) -> Page[Grain]:
        reply = reply_type.FromString(serialized)
        grains = [messages.read_stored(grain, namespace) for grain in reply.grains]
        return Page(grains, reply.next_page_token)

    return read


def _add(call: calls.Add) -> Encoded:
    request = pb.AddBatchRequest()
    for draft in call.drafts:
        messages.write_draft(request.grains.add(), draft)
    return "AddBatch", request, lambda reply: list(pb.AddBatchResponse.FromString(reply).hashes)


def _supersede(call: calls.Supersede) -> Encoded:
    request = pb.SupersedeRequest(hash=call.address.hex())
    messages.write_vector(request, call.vector)
    typed.write_map(request.changes, call.changes)
    return "Supersede", request, lambda reply: pb.SupersedeResponse.FromString(reply).hash


def _forget(call: calls.Forget) -> Encoded:
    request = pb.ForgetRequest(hash=call.address.hex(), justification=call.justification)
    return "Forget", request, lambda _: None


def _import(call: calls.Import) -> Encoded:
    request = pb.ImportRequest()
    for transfer in call.transfers:
        messages.write_transfer(request.transfers.add(), transfer)
    return "Import", request, _fields(calls.Imported, pb.ImportResponse)


def _get(call: calls.Get) -> Encoded:
    hashes = [address.hex() for address in call.addresses]

    def read(serialized: bytes) -> list[Grain | None]:
        reply = pb.GetManyResponse.FromString(serialized)
        found = {grain.hash: messages.read_stored(grain, call.namespace) for grain in reply.grains}
        return [found.get(hash) for hash in hashes[: len(hashes) - len(reply.unread)]]

    return "GetMany", pb.GetManyRequest(hashes=hashes, view=pb.VIEW_BLOB), read


def _history(call: calls.History) -> Encoded:
    request = pb.HistoryRequest(
        hash=call.address.hex(), page_token=call.page_token, view=pb.VIEW_BLOB
    )
    return "History", request, _grain_page(call.namespace, pb.HistoryResponse)


def _scan(call: calls.Scan) -> Encoded:
    request = pb.ScanRequest(
        page_size=call.page_size, page_token=call.page_token, view=pb.VIEW_BLOB
    )
    messages.write_selection(request.selection, call.selection)
    return "Scan", request, _grain_page(call.namespace, pb.ScanResponse)


def _count(call: calls.Count) -> Encoded:
    request = pb.CountRequest()
    messages.write_selection(request.selection, call.selection)
    return "Count", request, lambda reply: pb.CountResponse.FromString(reply).count


def _recall(call: calls.Recall) -> Encoded:
    request = pb.RecallRequest(
        query=call.query,
        k=call.k,
        mode=_MODES[call.mode],
        namespaces=call.namespaces,
        explain=call.explain,
        view=pb.VIEW_BLOB,
    )
    messages.write_vector(request, call.vector)
    messages.write_selection(request.selection, call.selection)

    def read(serialized: bytes) -> Hits:
        reply = pb.RecallResponse.FromString(serialized)
        hits = Hits()
        for sent in reply.hits:
            grain = messages.read_stored(sent.grain, sent.namespace or call.namespace)
            hits.append(hit := Hit(grain, sent.score))
            if call.explain:
                hit.explanation = {part.name: part.value for part in sent.explanation}
            if sent.hints:
                hit.hints = [Hint(h.hyperedge, h.label, list(h.members)) for h in sent.hints]
        hits.pending = reply.pending
        return hits

    return "Recall", request, read


def _changes(call: calls.Changes) -> Encoded:
    request = pb.ChangesRequest(cursor=call.page_token, kinds=call.kinds, view=pb.VIEW_BLOB)
    messages.write_selection(request.selection, call.selection)

    def read(serialized: bytes) -> Page[calls.Change]:
        reply: Any = pb.ChangesResponse.FromString(serialized)
        changes = [
            calls.Change(
                change.kind,
                change.grain.hash,
                messages.read_stored(change.grain, call.namespace) if change.grain.blob else None,
                change.successor or None,
                change.time_ms,
                change.cursor,
            )
            for change in reply.changes
        ]
        return Page(changes, reply.cursor)

    return "Changes", request, read


def _flush(call: calls.Flush) -> Encoded:
    request = pb.FlushRequest(wait_ms=call.wait_ms, mark=call.mark)
    return "Flush", request, _fields(calls.Backlog, pb.FlushResponse)


def _export(call: calls.Export) -> Encoded:
    def read(serialized: bytes) -> Page[calls.Transfer]:
        reply = pb.ExportResponse.FromString(serialized)
        transfers = [messages.read_transfer(t, call.namespace) for t in reply.transfers]
        return Page(transfers, reply.next_page_token)

    return "Export", pb.ExportRequest(page_token=call.page_token), read


def _list_namespaces(call: calls.ListNamespaces) -> Encoded:
    def read(serialized: bytes) -> Page[calls.Namespace]:
        reply = pb.ListNamespacesResponse.FromString(serialized)
        found = [
            calls.Namespace(n.name, dict(sorted(n.types.items())), n.superseded, n.forgotten)
            for n in reply.namespaces
        ]
        return Page(found, reply.next_page_token)

    request = pb.ListNamespacesRequest(
        page_token=call.page_token, include_dropped=call.include_dropped
    )
    return "ListNamespaces", request, read


def _purge(call: calls.Purge) -> Encoded:
    return (
        "Purge",
        pb.PurgeRequest(token=call.token),
        lambda reply: pb.PurgeResponse.FromString(reply).token,
    )


def _describe(_: calls.Describe) -> Encoded:
    return "Describe", pb.DescribeRequest(), _fields(calls.Description, pb.DescribeResponse)


_ENCODERS: dict[type, Callable[[Any], tuple[str, Any, Callable[[bytes], Any]]]] = {
    calls.Add: _add,
    calls.Supersede: _supersede,
    calls.Forget: _forget,
    calls.Import: _import,
    calls.Get: _get,
    calls.History: _history,
    calls.Scan: _scan,
    calls.Count: _count,
    calls.Recall: _recall,
    calls.Changes: _changes,
    calls.Flush: _flush,
    calls.Export: _export,
    calls.ListNamespaces: _list_namespaces,
    calls.Purge: _purge,
    calls.Describe: _describe,
}
