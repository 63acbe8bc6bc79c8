"""The quorum outcomes of a cell, and the Consensus grain of each."""

from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_consensus.etcd.identity import Identity
from grainmesh_node.state import commands

ELECTED, HAS_MEMBERS, TOOK_SLOTS = (
    "grainmesh:elected",
    "grainmesh:has_members",
    "grainmesh:took_slots",
)


def _digest(*parts: object) -> bytes:
    return blake2b(msgspec.msgpack.encode(parts), digest_size=12).digest()


class Outcome(NamedTuple):
    relation: str
    number: int  # tells it from the others of its kind in one log
    object: str
    details: dict[str, Any]

    def digest(self, log: Identity) -> bytes:
        """Replicas have the same one only if they saw the same thing."""
        return _digest(log.cell, log.epoch, self)

    def attested(
        self, log: Identity, witnesses: list[str], threshold: int, time_ms: int
    ) -> commands.Attest:
        """A replica that is not among the witnesses was not heard from, which is no dissent."""
        fields = {
            "subject": f"cell {log.cell}",
            "relation": self.relation,
            "object": self.object,
            "participating_observers": witnesses,
            "threshold": threshold,
            "agreement_count": len(witnesses),
            "dissent_count": 0,
            "agreed_content": {"cell": log.cell, "log_epoch": log.epoch, **self.details},
            "context": {"observed_at": time_ms},
        }
        return commands.Attest(_digest(log.cell, log.epoch, self.relation, self.number), fields, 0)


def election(leader: str, term: int) -> Outcome:
    return Outcome(ELECTED, term, leader, {"leader": leader, "term": term})


def membership(members: list[str], generation: int) -> Outcome:
    details = {"members": members, "generation": generation}
    return Outcome(HAS_MEMBERS, generation, ", ".join(members), details)


def slot_move(move: pb.Move) -> Outcome:
    details = {"move": move.epoch, "source": move.source, "slots": list(move.slots)}
    return Outcome(TOOK_SLOTS, move.epoch, f"cell {move.source}", details)
