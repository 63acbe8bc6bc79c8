"""Starts the etcd member of a replica."""

import os
from typing import NoReturn

from grainmesh_consensus.etcd import member
from grainmesh_node.cell.config import ReplicaConfig


def exec_member(config: ReplicaConfig) -> NoReturn:
    """Becomes the replica's etcd member, once it is safe to start."""
    member.executable()
    listen = config.listen or config.address
    listen.loopback()
    config.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    cell = config.cluster, config.cell
    flags = member.start_flags(config.data, config.name, config.replicas, cell, config.may_found)
    command = member.command(config.data, config.name, config.address, listen, **flags)
    os.execve(command[0], command, member.environment())
