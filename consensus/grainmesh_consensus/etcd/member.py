"""Decides how a replica's etcd member starts: on its own data, as a founder, or as a newcomer."""

import logging
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from grainmesh_api.addresses import Address
from grainmesh_api.dialing import Trust
from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_consensus.etcd import identity
from grainmesh_consensus.etcd.client import Etcd

logger = logging.getLogger(__name__)

FOLDER = "etcd"
UNREAD_FOLDER = "etcd-unread-"  # and an epoch: the folder of a member that recovery could not start
DEAD_LEARNER_S = 60.0

_TLS_MARK = "etcd.tls"  # beside the folder of a member that knows its peers by https URLs

_FLAGS = {
    "heartbeat-interval": 40,
    "election-timeout": 400,
    "pre-vote": "true",
    "snapshot-count": 1000,
    "max-wals": 1,  # beside those that it still needs
    "quota-backend-bytes": 1 << 30,
    # It refuses a learner unless every voter is up, and a learner takes nothing from the quorum.
    "strict-reconfig-check": "false",
    "enable-grpc-gateway": "false",  # any web page could post to it on loopback
    "logger": "zap",
    "log-level": "warn",
}


def client_address(replica: Address) -> Address:
    """A replica has three ports in a row: its node's, and its member's for clients and peers."""
    return replica.shifted(1)


def peer_url(replica: Address, secure: bool = False) -> str:
    return _url(replica.shifted(2), secure)


def _url(address: Address, secure: bool) -> str:
    return f"{'https' if secure else 'http'}://{address}"


def executable() -> str:
    path = shutil.which("etcd")
    if path is None:
        raise Unavailable(
            "a cluster needs etcd 3.4 or later on PATH; install Debian's etcd-server, "
            "conda-forge's etcd, or a release from etcd.io",
            reason="ERR_NO_ETCD",
        )
    return path


def environment() -> dict[str, str]:
    return {**os.environ, "GOGC": "50"}  # with the default, etcd's heap grows to twice its use


def has_data(folder: Path) -> bool:
    return any((folder / FOLDER).glob("member/wal/*.wal"))


def settle_transport(folder: Path, secure: bool) -> None:
    """A member keeps its peers' URLs with its data, and would dial the wrong kind for ever."""
    mark = folder / _TLS_MARK
    if not has_data(folder):
        mark.touch() if secure else mark.unlink(missing_ok=True)
    elif mark.exists() != secure:
        raise InvalidArgument(
            f"this cell has run {'without' if secure else 'with'} --cluster-tls. Start it as "
            "before; or, to change over, stop it and run `grainmesh cluster recover` for each "
            "cell, or `grainmesh node --recover` with the new options"
        )


def bound(listen: Address, secure: bool) -> Address:
    return listen.bound(lacking=[] if secure else ["--cluster-tls"])


def _tls_flags(tls: Path) -> dict[str, object]:
    files = {"cert-file": "tls.crt", "key-file": "tls.key", "trusted-ca-file": "ca.crt"}
    flags = {flag: str(tls / name) for flag, name in files.items()} | {"client-cert-auth": "true"}
    # etcd would match a peer's source IP with its certificate through reverse DNS, which lags
    # behind a new pod and fails behind NAT. The certificate alone makes a member.
    skip = "peer-skip-client-san-verification"
    skip = skip if _version() >= (3, 6) else f"experimental-{skip}"
    return {**flags, **{f"peer-{flag}": value for flag, value in flags.items()}, skip: "true"}


def _version() -> tuple[int, ...]:
    said = subprocess.run([executable(), "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", said)[:2]))


def command(
    folder: Path, name: str, own: Address, listen: Address, tls: Path | None, /, **start: str
) -> list[str]:
    """etcd's command line. It listens on an IP address, and is known to its peers by name."""
    secure = tls is not None
    listen = bound(listen, secure)
    flags = _FLAGS | {
        "name": name,
        "data-dir": folder / FOLDER,
        "listen-client-urls": _url(client_address(listen), secure),
        "listen-peer-urls": peer_url(listen, secure),
        "advertise-client-urls": _url(client_address(own), secure),
        "initial-advertise-peer-urls": peer_url(own, secure),
        "initial-cluster": f"{name}={peer_url(own, secure)}",
    }
    flags |= _tls_flags(tls) if tls else {}
    flags |= {flag.replace("_", "-"): value for flag, value in start.items()}
    return [executable(), *(f"--{flag}={value}" for flag, value in flags.items())]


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
