"""The ways by which clients reach the cluster."""

import random
from contextlib import ExitStack
from typing import TypeVar

import grainmesh
from grainmesh.remote import wire
from grainmesh_api.calls import Call, NamespaceCall
from grainmesh_bench.faults.rig.cluster import RiggedCluster

R = TypeVar("R")

_PATIENT_S = 4.0
_HASTY_S = 0.5


class OneAttempt:
    """Sends each call once, to any node of its cell. Routers and the SDK soon avoid a node that is
    cut off or behind, and that is the one that might answer wrongly.
    """

    def __init__(self, cluster: RiggedCluster) -> None:
        self._cluster = cluster

    def call(self, call: Call[R]) -> R:
        assert isinstance(call, NamespaceCall)
        cluster = self._cluster
        address = random.choice(cluster.layout.nodes(cluster.owner(call.namespace)))
        method, request, read = wire.encode(call)
        channel = cluster.cells.link(address).channel
        result: R = read(channel.invoke(method, request.SerializeToString(), _HASTY_S))
        return result

    def close(self) -> None:
        """The channels are the cluster's."""


def open_routes(cluster: RiggedCluster, stack: ExitStack) -> dict[str, grainmesh.Client]:
    """Threads share these, so their calls merge. Short timeouts leave outcomes unknown."""
    routers = list(cluster.routers.values())
    clients = {
        "routers": grainmesh.connect(routers, timeout=_PATIENT_S),
        "routers in haste": grainmesh.connect(routers, timeout=_HASTY_S),
        "nodes": grainmesh.connect(cluster.layout.nodes(), timeout=_PATIENT_S),
        "one node": grainmesh.Client(OneAttempt(cluster)),
    }
    return {name: stack.enter_context(client) for name, client in clients.items()}
