"""Makes and renews what a guarded server or cluster starts from: `grainmesh init`.

Clients and the cluster have a CA each, so that no certificate for one side counts on the other.
"""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import filelock
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from grainmesh_api import certificates
from grainmesh_api.certificates import AS_CLIENT, AS_SERVER, CA, CERTIFICATE, KEY, to_pem
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.secrets import new_secret
from grainmesh_router import whole_files
from grainmesh_router.init.authority import Pair, general_name

SETTINGS, TOKEN, AUTHORITIES = "grainmesh.toml", "admin-token", "ca"
LOOPBACK = ("localhost", "127.0.0.1", "::1")

_OWN_DAYS = 3600
_SETTINGS = f"""\
# Any option of serve, router, node, member or cluster up. Paths start from this file's folder.
tls = "tls"
cluster-tls = "cluster-tls"
admin-token-file = "{TOKEN}"
"""


class _Side(NamedTuple):
    folder: str
    title: str
    stem: str  # of its CA's files, which hold every CA that it trusts, the newest last
    roles: tuple[x509.ObjectIdentifier, ...]


_SIDES = (
    _Side("tls", "Grainmesh server", "ca", (AS_SERVER,)),
    _Side("cluster-tls", "Grainmesh cluster", "cluster-ca", (AS_SERVER, AS_CLIENT)),
)


def create(folder: Path, names: Sequence[str], node_names: Sequence[str], days: float) -> None:
    """Without `node_names`, the cluster's certificate is for `names` too."""
    wanted = _checked(names, node_names or names)
    for name in (AUTHORITIES, *(side.folder for side in _SIDES), TOKEN, SETTINGS):
        if os.path.lexists(folder / name):
            raise InvalidArgument(
                f"{folder / name} exists, and init overwrites nothing. To replace the "
                "certificates, add --renew; to start again, name another folder"
            )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / AUTHORITIES).mkdir(mode=0o700)  # of two runs at once, this stops one
    for side, hosts in zip(_SIDES, wanted, strict=True):
        (folder / side.folder).mkdir(mode=0o700)
        _trust(folder, side, [authority := Pair.authority(f"{side.title} CA")])
        _issue(folder, side, authority, [*hosts, *LOOPBACK], days)
    whole_files.replace(folder / TOKEN, f"{new_secret()}\n".encode(), whole_files.PRIVATE)
    whole_files.replace(folder / SETTINGS, _SETTINGS.encode())


def renew(folder: Path, names: Sequence[str], node_names: Sequence[str], days: float) -> None:
    """New keys and certificates from the newest CAs, for the names so far and those given."""
    wanted = _checked(names, node_names)
    with _lock(folder):
        plans = [
            (
                side,
                _authorities(folder, side)[-1],
                [*certificates.names_of(_own(folder, side)), *new],
            )
            for side, new in zip(_SIDES, wanted, strict=True)
        ]
        for _, authority, _ in plans:
            _check_lasts(authority, days)
        for plan in plans:
            _issue(folder, *plan, days)


def add_authorities(folder: Path) -> None:
    """The first step to new CAs: they are trusted beside the old ones, and sign from now on."""
    with _lock(folder):
        for side, known in [(side, _authorities(folder, side)) for side in _SIDES]:
            _trust(folder, side, [*known, Pair.authority(f"{side.title} CA")])


def drop_old_authorities(folder: Path) -> None:
    with _lock(folder):
        newest = [(side, _authorities(folder, side)[-1]) for side in _SIDES]
        for side, authority in newest:
            if not certificates.is_issued_by(_own(folder, side), authority.certificate):
                path = folder / side.folder / CERTIFICATE
                raise InvalidArgument(f"{path} still comes from an old CA; --renew it first")
        for side, authority in newest:
            _trust(folder, side, [authority])


def own_cluster_tls(folder: Path) -> Path:
    """For a cluster whose processes all start together, so that its CA's key need not be kept."""
    side = _SIDES[1]._replace(folder="own-tls")
    authority = Pair.authority(f"{side.title} CA")
    (folder / side.folder).mkdir(mode=0o700, exist_ok=True)
    whole_files.replace(folder / side.folder / CA, to_pem([authority.certificate]))
    _issue(folder, side, authority, LOOPBACK, _OWN_DAYS)
    return folder / side.folder


def summary(folder: Path) -> list[str]:
    found = [(side, _own(folder, side)) for side in _SIDES]
    return [
        f"{folder / side.folder} is for {', '.join(certificates.names_of(certificate))}, "
        f"until {certificate.not_valid_after_utc:%Y-%m-%d}."
        for side, certificate in found
    ]


def _checked(*lists: Sequence[str]) -> tuple[Sequence[str], ...]:
    for host in (host for hosts in lists for host in hosts):
        general_name(host)
    return lists


def _check_lasts(authority: Pair, days: float) -> None:
    end = authority.certificate.not_valid_after_utc
    if (end - datetime.now(UTC)).total_seconds() < days * 86_400:
        raise InvalidArgument(
            f"the CA ends on {end:%Y-%m-%d}; give fewer --days, or --add-ca first"
        )


def _lock(folder: Path) -> filelock.BaseFileLock:
    if not (folder / AUTHORITIES).is_dir():
        raise InvalidArgument(f"{folder} has no {AUTHORITIES} folder from `grainmesh init`")
    return filelock.FileLock(folder / AUTHORITIES / ".lock")


def _own(folder: Path, side: _Side) -> x509.Certificate:
    path = folder / side.folder / CERTIFICATE
    return certificates.parse(certificates.read(path), path)[0]


def _authorities(folder: Path, side: _Side) -> list[Pair]:
    path = folder / AUTHORITIES / f"{side.stem}.crt"
    found = []
    for certificate in certificates.parse(certificates.read(path), path):
        key_path = _key_path(folder, side, certificate)
        try:
            key = load_pem_private_key(certificates.read(key_path), None)
        except ValueError, TypeError:
            key = None
        public = certificate.public_key()
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != public:
            raise certificates.refusal(f"{key_path} is not the key of a CA in {path}")
        found.append(Pair(certificate, key))
    return found


def _key_path(folder: Path, side: _Side, certificate: x509.Certificate) -> Path:
    """Each CA's key has a name of its own, so that no step replaces a key that is still needed."""
    return folder / AUTHORITIES / f"{side.stem}-{certificate.serial_number % 16**8:08x}.key"


def _trust(folder: Path, side: _Side, authorities: list[Pair]) -> None:
    keys = {_key_path(folder, side, pair.certificate): pair for pair in authorities}
    for path, pair in keys.items():
        whole_files.replace(path, pair.key_pem(), whole_files.PRIVATE)
    bundle = to_pem([pair.certificate for pair in authorities])
    whole_files.replace(folder / side.folder / CA, bundle)
    whole_files.replace(folder / AUTHORITIES / f"{side.stem}.crt", bundle)
    for path in set((folder / AUTHORITIES).glob(f"{side.stem}-{'[0-9a-f]' * 8}.key")) - set(keys):
        path.unlink()


def _issue(folder: Path, side: _Side, authority: Pair, hosts: Sequence[str], days: float) -> None:
    pair = authority.issue(side.title, hosts, side.roles, days)
    whole_files.replace(folder / side.folder / KEY, pair.key_pem(), whole_files.PRIVATE)
    whole_files.replace(folder / side.folder / CERTIFICATE, to_pem([pair.certificate]))
