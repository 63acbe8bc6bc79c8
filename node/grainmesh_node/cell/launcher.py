"""Starts the etcd member of a replica."""

import os
from typing import NoReturn

from grainmesh_consensus.etcd import member
from grainmesh_node.cell.config import ReplicaConfig


def exec_member(config: ReplicaConfig) -> NoReturn:
    """Becomes the replica's etcd member, once it is safe to start."""
    member.executable()
    secure = config.trust is not None
    member.bound(config.listen or config.address, secure)
    config.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    member.settle_transport(config.data, secure)
    cell = config.cluster, config.cell
    flags = member.start_flags(
        config.data, config.name, config.replicas, cell, config.may_found, config.trust
    )
    command = config.member_command(**flags)
    os.execve(command[0], command, member.environment())
