"""What `grainmesh init` makes, and certificates with flaws that it would not give them."""

import socket
import ssl
from pathlib import Path
from typing import NamedTuple

from cryptography import x509

import grainmesh
from grainmesh_api.addresses import Address
from grainmesh_api.certificates import AS_SERVER, to_pem
from grainmesh_router.init import folder as files


class Secrets(NamedTuple):
    """`running_cluster(folder, "--config", secrets.config)` has TLS, mutual TLS and tokens."""

    folder: Path

    @classmethod
    def made_in(cls, folder, names=(), node_names=()):
        files.create(folder, names, node_names, days=30)
        return cls(folder)

    config = property(lambda self: self.folder / "grainmesh.toml")
    tls = property(lambda self: self.folder / "tls")
    ca = property(lambda self: self.tls / "ca.crt")
    cluster_tls = property(lambda self: self.folder / "cluster-tls")
    token_file = property(lambda self: self.folder / "admin-token")
    token = property(lambda self: self.token_file.read_text().strip())
    client_options = property(lambda self: ("--ca", self.ca, "--token-file", self.token_file))

    def connect(self, address, **options):
        return grainmesh.connect(address, self.token, **{"ca": self.ca} | options)


def issue_into(folder, authority, hosts=("127.0.0.1",), roles=(AS_SERVER,), days=1, now=None):
    pair = authority.issue("test", hosts, roles, days, now)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tls.key").write_bytes(pair.key_pem())
    (folder / "tls.crt").write_bytes(to_pem([pair.certificate]))
    (folder / "ca.crt").write_bytes(to_pem([authority.certificate]))
    return folder


def shown_certificate(address, ca, own=None):
    """Makes a new connection, with the certificate in the folder `own` if that is given.

    In TLS 1.2, a server that refuses its client does so before the handshake ends.
    """
    context = ssl.create_default_context(cafile=ca)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["h2"])
    if own:
        context.load_cert_chain(own / "tls.crt", own / "tls.key")
    at = Address.parse(address)
    with (
        socket.create_connection(at, 30) as plain,
        context.wrap_socket(plain, server_hostname=at.host) as secure,
    ):
        return x509.load_der_x509_certificate(secure.getpeercert(binary_form=True))
