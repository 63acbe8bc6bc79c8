"""The part of etcd's v3 API that a cell uses, with its failures as our errors."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import grpc
from aetcd.rpc import rpc_pb2, rpc_pb2_grpc

from grainmesh_api.dialing import Dialer, Trust
from grainmesh_api.errors import Error, Unavailable
from grainmesh_api.status import handshake_failure

rpc: Any = rpc_pb2
_stubs: Any = rpc_pb2_grpc

DEFAULT_TIMEOUT_S = 2.0
_SLOW_TIMEOUT_S = 20.0

# A member that is cut off then fails calls and ends watches, instead of going silent.
_REQUIRE_LEADER = (("hasleader", "true"),)
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),  # a watch that lags gets up to 1,000 events at once
    ("grpc.initial_reconnect_backoff_ms", 50),
    ("grpc.max_reconnect_backoff_ms", 250),
    ("grpc.min_reconnect_backoff_ms", 1500),  # despite its name, the time allowed to connect
    ("grpc.dns_min_time_between_resolutions_ms", 500),  # a member may come back on another IP
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("SingleThreadedUnaryStream", 1),  # the watcher's own thread reads its stream
]


class Trimmed(Error):
    """The log no longer has the entries that were asked for."""


class Etcd:
    def __init__(self, address: str, trust: Trust | None = None, name: str = "") -> None:
        """`name` is what the member's certificate must be for, if not the address's host."""
        self.address = address
        self._dialer = Dialer(address, _OPTIONS, trust, name=name)
        self._open()

    def _open(self) -> None:
        self._channel = self._dialer.open()
        self._kv = _stubs.KVStub(self._channel)
        # One request is all that a watch needs, and on the wire that is the same as a stream.
        self._watch: Any = self._channel.unary_stream(
            "/etcdserverpb.Watch/Watch",
            rpc.WatchRequest.SerializeToString,
            rpc.WatchResponse.FromString,
        )
        self._cluster = _stubs.ClusterStub(self._channel)
        self._leases = _stubs.LeaseStub(self._channel)
        self._maintenance = _stubs.MaintenanceStub(self._channel)

    def translate(self, error: grpc.RpcError) -> Error:
        details = error.details() or ""
        if "has been compacted" in details:
            return Trimmed(details)
        if error.code() is grpc.StatusCode.UNAVAILABLE and not details.startswith("etcdserver:"):
            if self._dialer.has_news():
                self._open()
            state = f"cannot be used: {why}" if (why := handshake_failure(details)) else "is down"
            return Unavailable(f"etcd at {self.address} {state}", reason="ERR_UNREACHABLE")
        cause = f"etcd at {self.address} has no quorum, or is too slow ({details})"
        return Unavailable(cause, reason="ERR_NO_QUORUM")

    def _call(
        self,
        method: Callable[..., Any],
        request: Any,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        needs_leader: bool = True,
    ) -> Any:
        try:
            return method(request, timeout_s, _REQUIRE_LEADER if needs_leader else None)
        except grpc.RpcError as error:
            raise self.translate(error) from None

    def txn(self, request: Any, timeout_s: float = DEFAULT_TIMEOUT_S) -> Any:
        return self._call(self._kv.Txn, request, timeout_s)

    def repeat(self, txn: Any, times: int) -> None:
        """Sends the copies together, so that they share etcd's syncs."""
        sent = [self._kv.Txn.future(txn, _SLOW_TIMEOUT_S, _REQUIRE_LEADER) for _ in range(times)]
        for future in sent:
            if error := future.exception():
                raise self.translate(error)

    def get(self, key: bytes) -> Any | None:
        found = self._call(self._kv.Range, rpc.RangeRequest(key=key)).kvs
        return found[0] if found else None

    def under(self, prefix: bytes) -> dict[bytes, bytes]:
        """The keys below a prefix, as this member has them even without a quorum."""
        request = rpc.RangeRequest(key=prefix, range_end=prefix + b"\xff", serializable=True)
        found = self._call(self._kv.Range, request, needs_leader=False).kvs
        return {kv.key[len(prefix) :]: kv.value for kv in found}

    def put(self, key: bytes, value: bytes) -> None:
        self._call(self._kv.Put, rpc.PutRequest(key=key, value=value))

    def delete(self, key: bytes, range_end: bytes = b"") -> None:
        self._call(self._kv.DeleteRange, rpc.DeleteRangeRequest(key=key, range_end=range_end))

    def compact(self, revision: int) -> None:
        self._call(self._kv.Compact, rpc.CompactionRequest(revision=revision))

    def compact_physically(self, revision: int) -> None:
        """Returns once this member's database has let go of the earlier revisions."""
        request = rpc.CompactionRequest(revision=revision, physical=True)
        with suppress(Trimmed):  # etcd waits for the other compaction before it says so
            self._call(self._kv.Compact, request, _SLOW_TIMEOUT_S)

    def defragment(self) -> None:
        self._call(self._maintenance.Defragment, rpc.DefragmentRequest(), _SLOW_TIMEOUT_S)

    def try_lock(self, key: bytes) -> int | None:
        """The lease under which the key was made, if it was absent. It outlasts any one call."""
        grant = rpc.LeaseGrantRequest(TTL=int(_SLOW_TIMEOUT_S) + 10)
        lease: int = self._call(self._leases.LeaseGrant, grant).ID
        absent = rpc.Compare(key=key, target=rpc.Compare.CREATE, create_revision=0)
        put = rpc.RequestOp(request_put=rpc.PutRequest(key=key, lease=lease))
        if self.txn(rpc.TxnRequest(compare=[absent], success=[put]), _SLOW_TIMEOUT_S).succeeded:
            return lease
        self.unlock(lease)
        return None

    def unlock(self, lease: int) -> None:
        self._call(self._leases.LeaseRevoke, rpc.LeaseRevokeRequest(ID=lease), _SLOW_TIMEOUT_S)

    def watch(self, key: bytes, from_revision: int) -> Any:
        """A stream of responses with `cancel()`. etcd goes on sending after the request ends."""
        create = rpc.WatchCreateRequest(key=key, start_revision=from_revision)
        return self._watch(rpc.WatchRequest(create_request=create), metadata=_REQUIRE_LEADER)

    def status(self) -> Any:
        return self._call(self._maintenance.Status, rpc.StatusRequest(), 1.0, needs_leader=False)

    def members(self) -> list[Any]:
        request = rpc.MemberListRequest()
        return list(self._call(self._cluster.MemberList, request, needs_leader=False).members)

    def add_learner(self, peer_url: str) -> Any:
        request = rpc.MemberAddRequest(peerURLs=[peer_url], isLearner=True)
        return self._call(self._cluster.MemberAdd, request)

    def promote(self, member_id: int) -> None:
        self._call(self._cluster.MemberPromote, rpc.MemberPromoteRequest(ID=member_id))

    def remove_member(self, member_id: int) -> None:
        self._call(self._cluster.MemberRemove, rpc.MemberRemoveRequest(ID=member_id))

    def close(self) -> None:
        self._dialer.close()
