"""Starts the etcd member of a replica."""

import os
from contextlib import closing
from functools import partial
from typing import NoReturn

from grainmesh_api.channel import Channel
from grainmesh_api.errors import Unavailable
from grainmesh_consensus.etcd import joining, member
from grainmesh_node.cell.config import ReplicaConfig
from grainmesh_node.storage.folder import check_format

_ASK_TIMEOUT_S = 2.0


def exec_member(config: ReplicaConfig) -> NoReturn:
    """Becomes the replica's etcd member, once it is safe to start."""
    member.executable()
    secure = config.trust is not None
    member.bound(config.listen or config.address, secure)
    check_format(config.data)
    config.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    member.settle_transport(config.data, secure)
    cell = config.cluster, config.cell
    flags = joining.start_flags(
        config.data,
        config.name,
        config.replicas,
        cell,
        config.may_found,
        config.trust,
        partial(_doubt, config),
    )
    command = config.member_command(**flags)
    os.execve(command[0], command, member.environment())


def _doubt(config: ReplicaConfig) -> str:
    """Why the cell may not be new. It is once every node has said that its folder is blank."""
    for name, address in config.replicas.items() if config.only_if_new else ():
        try:
            with closing(Channel(str(address), trust=config.trust)) as node:
                status = node.get_status(_ASK_TIMEOUT_S)
        except Unavailable:
            return f"the node of {name} does not answer, so the cell may not be new"
        if not status.blank:
            return f"the node of {name} has data, or has not yet opened its folder"
    return ""
