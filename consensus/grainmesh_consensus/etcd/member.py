"""A replica's etcd member: its ports, its folder and its command line."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from grainmesh_api.addresses import Address
from grainmesh_api.errors import InvalidArgument, Unavailable

FOLDER = "etcd"
UNREAD_FOLDER = "etcd-unread-"  # and an epoch: the folder of a member that recovery could not start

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
            "conda-forge's etcd, or a release from etcd.io. In a clone of Grainmesh, "
            'this will do: scripts/get-etcd && export PATH="$PWD/.tools/bin:$PATH"',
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
