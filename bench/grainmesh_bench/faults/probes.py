"""Calls whose outcome a fault decides: they must be refused in time, or must be served."""

import itertools
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc

import grainmesh
from grainmesh_api.v1 import grain_pb2, service_pb2, service_pb2_grpc
from grainmesh_bench.faults.history import Violation
from grainmesh_bench.faults.rig.cluster import CELLS, RiggedCluster
from grainmesh_router.local.processes import Key

_DEADLINE_S = 2.0
_SDK_SLACK_S = 0.5  # for its thread to be woken; a stub's deadline is kept by gRPC itself
_SERVED_WITHIN_S = 5.0

Probe = Callable[[], Violation | None]


def spare_namespace(cluster: RiggedCluster, cell: int) -> str:
    """One in this cell that the history is not about."""
    names = (f"spare-{number}" for number in itertools.count())
    return next(name for name in names if cluster.owner(name) == cell)


def check_outage(cluster: RiggedCluster, cell: int) -> list[Violation]:
    """A cell without a quorum refuses everyone, and the other serves meanwhile."""
    routers = list(cluster.routers.values())
    namespace = spare_namespace(cluster, cell)
    nodes = [key for key in cluster.nodes(cell) if cluster.processes.is_running(key)]
    probes = _stub_refusals([*routers, *(str(cluster.dialled(key)) for key in nodes)], namespace)
    probes.append(partial(_sdk_is_refused, routers, namespace))
    for other in set(CELLS) - {cell}:
        probes += [partial(_is_served, at, spare_namespace(cluster, other)) for at in routers]
    return _run(probes)


def check_minority(cluster: RiggedCluster, node: Key) -> list[Violation]:
    """A node whose member is cut off refuses those who can still reach it, and its cell serves."""
    assert node.cell is not None
    namespace = spare_namespace(cluster, node.cell)
    served = partial(_is_served, cluster.address, namespace, 3 * _SERVED_WITHIN_S)
    return _run([*_stub_refusals([str(cluster.bound(node))], namespace), served])


def _run(probes: list[Probe]) -> list[Violation]:
    with ThreadPoolExecutor(len(probes)) as pool:
        return list(filter(None, pool.map(lambda probe: probe(), probes)))


def _stub_refusals(addresses: Iterable[str], namespace: str) -> list[Probe]:
    grain = grain_pb2.Grain(event=grain_pb2.Event(content="probe"))
    requests = {
        "Add": service_pb2.AddRequest(namespace=namespace, grain=grain),
        "Count": service_pb2.CountRequest(namespace=namespace),
    }
    return [partial(_stub_is_refused, at, *call) for at in addresses for call in requests.items()]


def _stub_is_refused(address: str, method: str, request: object) -> Violation | None:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as plain:
        try:
            getattr(service_pb2_grpc.MemoryServiceStub(plain), method)(request, _DEADLINE_S)
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                return None
            outcome = f"{error.code().name} ({error.details()})"
        else:
            outcome = "OK"
    evidence = f"{method} with a deadline of {_DEADLINE_S:g} s ended with {outcome}"
    return Violation("not refused", address, evidence)


def _sdk_is_refused(routers: list[str], namespace: str) -> Violation | None:
    with grainmesh.connect(routers, timeout=_DEADLINE_S) as db:
        started = time.monotonic()
        try:
            outcome: object = db.add("event", {"content": "probe"}, namespace=namespace)
        except grainmesh.Error as error:
            outcome = error
        spent_s = time.monotonic() - started
    if not isinstance(outcome, grainmesh.Unavailable) or spent_s > _DEADLINE_S + _SDK_SLACK_S:
        return Violation("not refused", "the SDK", f"add gave {outcome!r} after {spent_s:.2f} s")
    return None


def _is_served(
    router: str, namespace: str, timeout_s: float = _SERVED_WITHIN_S
) -> Violation | None:
    try:
        with grainmesh.connect(router, timeout=timeout_s) as db:
            db.get(db.add("event", {"content": "probe"}, namespace=namespace), namespace=namespace)
    except grainmesh.Error as error:
        return Violation("not served", router, f"a cell with a quorum answered {error!r}")
    return None
