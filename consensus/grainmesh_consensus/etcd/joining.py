"""Decides how a replica's etcd member starts: on its own data, as a founder, or as a newcomer."""

import logging
import shutil
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from grainmesh_api.addresses import Address
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import Unavailable
from grainmesh_consensus.etcd import identity
from grainmesh_consensus.etcd.client import Etcd
from grainmesh_consensus.etcd.member import FOLDER, client_address, has_data, peer_url

logger = logging.getLogger(__name__)

DEAD_LEARNER_S = 60.0


def start_flags(
    folder: Path,
    name: str,
    replicas: Mapping[str, Address],
    cell: tuple[str, int],
    may_found: bool,
    trust: Trust | None = None,
    doubt: Callable[[], str] = str,
) -> dict[str, str]:
    """Waits until the member of that cluster's cell can start safely.

    A member without data may once have voted and acknowledged entries, so it never takes its old
    place: it is removed, and joins again as a learner. Only `may_found` lets it start a cluster,
    and while no other member answers, only once `doubt` gives no reason to think that it has run.
    """
    if has_data(folder):
        return {}
    shutil.rmtree(folder / FOLDER, ignore_errors=True)
    urls = {other: peer_url(address, trust is not None) for other, address in replicas.items()}
    own_url = urls[name]
    others = [address for other, address in replicas.items() if other != name]
    said = False
    problem = "it has no peers; run `grainmesh cluster recover`"
    learners_heard: dict[int, float] = {}
    while True:
        has_run = is_awaited = False
        for address in others:
            with closing(Etcd(str(client_address(address)), trust)) as etcd:
                try:
                    if stored := etcd.under(identity.KEY).get(b""):
                        identity.decode(stored).check_is_of(*cell, f"the etcd at {etcd.address}")
                    members = etcd.members()
                    old = [m for m in members if own_url in m.peerURLs or m.name == name]
                    has_run = has_run or not old or any(m.clientURLs or m.isLearner for m in old)
                    if has_run or not may_found:
                        _drop_dead_learners(etcd, members, learners_heard)
                        return _rejoin(etcd, name, own_url, old)
                    is_awaited = True
                except Unavailable as error:
                    problem = str(error)
        if may_found and not has_run and (is_awaited or not (problem := doubt())):
            founders = ",".join(f"{other}={url}" for other, url in urls.items())
            return {"initial_cluster": founders, "initial_cluster_token": f"{cell[0]}-{cell[1]}"}
        if not said:
            said = True
            logger.warning("%s has no etcd data, and waits to be taken in: %s", name, problem)
        time.sleep(0.25)


def _drop_dead_learners(etcd: Etcd, members: list[Any], heard: dict[int, float]) -> None:
    """etcd takes one learner at a time, so one that died would keep all others out."""
    for learner in (m for m in members if m.isLearner):
        peer = Address.parse(learner.peerURLs[0].partition("://")[2])
        with suppress(OSError), socket.create_connection(peer, 1.0):
            heard[learner.ID] = time.monotonic()
        if time.monotonic() - heard.setdefault(learner.ID, time.monotonic()) > DEAD_LEARNER_S:
            etcd.remove_member(learner.ID)


def _rejoin(etcd: Etcd, name: str, own_url: str, old: list[Any]) -> dict[str, str]:
    for member in old:
        etcd.remove_member(member.ID)
    reply = etcd.add_learner(own_url)
    names = {member.ID: member.name or f"{member.ID:x}" for member in reply.members}
    names[reply.member.ID] = name
    members = ",".join(f"{names[m.ID]}={url}" for m in reply.members for url in m.peerURLs)
    return {"initial_cluster": members, "initial_cluster_state": "existing"}
