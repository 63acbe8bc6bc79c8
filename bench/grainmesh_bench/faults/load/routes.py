"""The ways by which clients reach the cluster."""

import random
import time
from collections.abc import Callable
from contextlib import ExitStack

import grainmesh
from grainmesh.remote import wire
from grainmesh_api.calls import Call, NamespaceCall
from grainmesh_bench.faults.calls import Attempt
from grainmesh_bench.faults.history import now_ms
from grainmesh_bench.faults.rig.cluster import RiggedCluster

# All workers start a burst on the same beat, so they race, and leave the processors time to heal.
BEAT_S = 0.5

_TO_ONE_NODE = 0.06
_PATIENT_S = 3.0
_HASTY_S = 0.5


class OneAttempt:
    """Sends each call once, to any node of its cell. Routers and the SDK soon avoid a node that is
    cut off or behind, and that is the one that might answer wrongly.
    """

    def __init__(self, cluster: RiggedCluster) -> None:
        self._cluster = cluster

    def call[R](self, call: Call[R]) -> R:
        assert isinstance(call, NamespaceCall)
        cluster = self._cluster
        address = random.choice(cluster.layout.nodes(cluster.owner(call.namespace)))
        method, request, read = wire.encode(call)
        channel = cluster.cells.link(address).channel
        result: R = read(channel.invoke(method, request.SerializeToString(), _HASTY_S))
        return result

    def close(self) -> None:
        """The channels are the cluster's."""


class Routes:
    """Short timeouts leave some outcomes unknown."""

    def __init__(self, cluster: RiggedCluster, stack: ExitStack) -> None:
        routers = list(cluster.routers.values())
        self.shared = {
            "routers": grainmesh.connect(routers, timeout=_PATIENT_S),
            "routers in haste": grainmesh.connect(routers, timeout=_HASTY_S),
            "nodes": grainmesh.connect(cluster.layout.nodes(), timeout=_PATIENT_S),
        }
        for client in self.shared.values():
            stack.enter_context(client)
        self._one_node = grainmesh.Client(OneAttempt(cluster))

    def attempt[R](
        self, record: Attempt, rng: random.Random, send: Callable[[grainmesh.Client], R]
    ) -> R | grainmesh.Error:
        """Makes a call, and notes in `record` how it went."""
        record.route, db = self._pick(rng)
        record.invoked_ms = now_ms()
        try:
            return send(db)
        except grainmesh.Error as error:
            record.outcome = "unknown" if isinstance(error, grainmesh.Unavailable) else "failed"
            record.error, record.reason = type(error).__name__, error.reason
            return error
        finally:
            record.completed_ms = now_ms()

    def _pick(self, rng: random.Random) -> tuple[str, grainmesh.Client]:
        """Most calls of one moment take the same client, so that they merge."""
        if rng.random() < _TO_ONE_NODE:
            return "one node", self._one_node
        return list(self.shared.items())[int(time.monotonic() / BEAT_S) % len(self.shared)]
