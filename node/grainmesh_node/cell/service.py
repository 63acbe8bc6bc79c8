"""A replica's gRPC methods: MemoryService once its node is open, and ClusterService."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
from google.protobuf.message import Message

from grainmesh_api import access, messages
from grainmesh_api.addresses import Address
from grainmesh_api.errors import InvalidArgument, Overloaded, Unavailable
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_api.v1.service_pb2 import PurgeRequest, PurgeResponse
from grainmesh_node.access import registry
from grainmesh_node.access.cluster import SharedCatalog
from grainmesh_node.access.keyring import Keyring
from grainmesh_node.backup import sending
from grainmesh_node.cell import checkpoints, mover, proposals
from grainmesh_node.cell.duties import stored_catalog
from grainmesh_node.cell.replica import Replica
from grainmesh_node.purge import polls
from grainmesh_node.rpc.methods import METHODS
from grainmesh_node.rpc.service import NodeService
from grainmesh_node.sizes import sizes_of
from grainmesh_node.state import commands
from grainmesh_node.state.cell import Place
from grainmesh_node.storage.records import encode
from grainmesh_node.telemetry.call_counts import call_counts


def _decode(packed: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(packed, type=kind)
    except msgspec.DecodeError as error:
        raise InvalidArgument(f"the request is malformed: {error}", reason="ERR_CORRUPT") from None


def _not_joined() -> Unavailable:
    return Unavailable("this cell has not joined a cluster yet", reason="ERR_NOT_READY")


class ReplicaService:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.shared = SharedCatalog(replica.cells)
        self._sending = threading.Semaphore(2)
        self._methods: dict[str, tuple[type[Message], Callable[[Any], Message]]] = {
            "GetCatalog": (pb.GetCatalogRequest, self._get_catalog),
            "GetStatus": (pb.GetStatusRequest, self._get_status),
            "Propose": (pb.ProposeRequest, self._propose),
            "ReadMove": (pb.ReadMoveRequest, self._read_move),
            "Restore": (pb.RestoreRequest, self._restore),
            "RemoveReplica": (pb.RemoveReplicaRequest, self._remove_replica),
            "PurgeReplica": (pb.PurgeReplicaRequest, self._purge_replica),
            "Purge": (PurgeRequest, self._purge),
            **{
                name: (METHODS[name].request, partial(self._access, name))
                for name in access.METHODS
            },
        }

    def keyring(self) -> Keyring:
        ring = self._replica.require_running().node.catalog.keyring()
        if self._replica.config.cell and not ring.version:
            raise _not_joined()
        return ring

    def catch_up(self) -> None:
        node, cells = self._replica.require_running().node, self._replica.cells
        node.log.barrier()
        if self._replica.config.cell:  # it may have missed a change that cell 0 sent
            cells.refresh()
            if cells.catalog.version > node.machine.catalog_version:
                node.propose(commands.put_catalog(cells.catalog))

    def invoke(self, method: str, request: bytes) -> bytes:
        if method not in self._methods:
            return NodeService(self._replica.require_running().node).invoke(method, request)
        kind, handle = self._methods[method]
        return handle(messages.parse(kind, request)).SerializeToString()

    def read_checkpoint(self, serialized: bytes) -> Iterator[bytes]:
        request = messages.parse(pb.ReadCheckpointRequest, serialized)
        node = self._replica.require_running().node
        if request.log_epoch != self._replica.status().log_epoch:
            raise Unavailable("this replica follows another log")
        if not self._sending.acquire(blocking=False):
            raise Overloaded("this replica is already sending checkpoints")
        try:
            yield from (piece.SerializeToString() for piece in checkpoints.send(node))
        finally:
            self._sending.release()

    def read_backup(self, serialized: bytes) -> Iterator[bytes]:
        return sending.send(self._replica.require_running().node, serialized)

    def _get_catalog(self, request: pb.GetCatalogRequest) -> Message:
        node = self._replica.require_running().node
        if request.linearizable:
            node.log.barrier()
        catalog = stored_catalog(node)
        if catalog is None:
            raise _not_joined()
        return pb.GetCatalogResponse(catalog=catalog)

    def _get_status(self, request: pb.GetStatusRequest) -> Message:
        status = self._replica.status()
        if counts := call_counts():
            status.calls.CopyFrom(counts)
        if request.sizes and (running := self._replica.running):
            grains, status.disk_bytes = sizes_of(running.node)
            status.slot_grains.update(grains)
        return status

    def _propose(self, request: pb.ProposeRequest) -> Message:
        operation = _decode(request.operation, commands.ProposedOperation)
        proposals.check(operation, now_ms := self._replica.peers.now_ms())
        if isinstance(operation, commands.Attest):
            operation.time_ms = now_ms  # so that no other cell's clock can move this one's
        result = self._replica.require_running().node.propose(operation)
        return pb.ProposeResponse(result=encode(result))

    def _read_move(self, request: pb.ReadMoveRequest) -> Message:
        node = self._replica.require_running().node
        node.log.barrier()
        with node.in_use(), node.database.read() as snapshot:
            page = mover.read_page(snapshot, request.epoch, _decode(request.place, Place))
        return pb.ReadMoveResponse(page=encode(page))

    def _restore(self, request: pb.RestoreRequest) -> Message:
        self._replica.restore(str(Address.parse(request.source, "source")))
        return pb.RestoreResponse()

    def _remove_replica(self, request: pb.RemoveReplicaRequest) -> Message:
        self._replica.require_running()
        self._replica.peers.remove(request.name)
        return pb.RemoveReplicaResponse()

    def _purge_replica(self, request: pb.PurgeReplicaRequest) -> Message:
        return self._replica.require_running().purge.answer(request)

    def _access(self, name: str, request: Message) -> Message:
        """Any node answers for the whole cluster."""
        method = METHODS[name]
        call: Any = method.call(request)
        return method.reply(request, registry.answer(self.shared, call))

    def _purge(self, request: PurgeRequest) -> Message:
        """Any node answers for the whole cluster."""
        replica = self._replica
        replica.require_running()
        token = polls.of_cluster(replica.cells, replica.peers.now_ms, request.token)
        return PurgeResponse(token=token)
