"""Which log an etcd cluster holds. The same record is in etcd and in each replica's state."""

import os
from typing import Any, NamedTuple

import msgspec

from grainmesh_consensus.etcd.client import Etcd, rpc
from grainmesh_consensus.log import Refused

KEY = b"identity"


class Identity(msgspec.Struct, frozen=True):
    cluster: str
    cell: int
    epoch: str  # random, so a log that was founded again is never taken for the first
    base_index: int = 0  # entries up to here were in the logs that this one recovered from
    recovered_from: tuple[str, ...] = ()

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    def check_is_of(self, cluster: str, cell: int, what: str) -> None:
        if (self.cluster, self.cell) != (cluster, cell):
            raise Refused(
                f"{what} belongs to cell {self.cell} of cluster {self.cluster}, and this node is "
                f"in cell {cell} of cluster {cluster}"
            )

    def recovered_at(self, index: int) -> Identity:
        earlier = (*self.recovered_from, self.epoch)
        return Identity(self.cluster, self.cell, new_epoch(), index, earlier)


class Founded(NamedTuple):
    """An identity as etcd has it."""

    identity: Identity
    stored: bytes
    revision: int  # the log's entries come after this

    def guard(self, *operations: Any) -> Any:
        """A transaction that does nothing if the etcd cluster has become another log's."""
        same = rpc.Compare(key=KEY, target=rpc.Compare.VALUE, value=self.stored)
        return rpc.TxnRequest(compare=[same], success=operations)


def new_epoch() -> str:
    return os.urandom(8).hex()


def decode(stored: bytes) -> Identity:
    return msgspec.json.decode(stored, type=Identity)


def read(etcd: Etcd) -> Founded | None:
    found = etcd.get(KEY)
    return Founded(decode(found.value), found.value, found.mod_revision) if found else None


def found(etcd: Etcd, identity: Identity) -> None:
    """Sets the identity, unless there is one."""
    absent = rpc.Compare(key=KEY, target=rpc.Compare.CREATE, create_revision=0)
    put = rpc.RequestOp(request_put=rpc.PutRequest(key=KEY, value=identity.encode()))
    etcd.txn(rpc.TxnRequest(compare=[absent], success=[put]))


def founded_again() -> Refused:
    return Refused(
        "the cell's etcd does not hold the log that this replica followed: it was wiped or "
        "founded again. If its quorum is lost for good, run `grainmesh cluster recover`"
    )
