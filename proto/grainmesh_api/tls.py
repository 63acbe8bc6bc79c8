"""A folder with a certificate, which may be replaced while it is in use."""

import logging
import os
import ssl
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc

from grainmesh_api import certificates
from grainmesh_api.addresses import is_loopback
from grainmesh_api.certificates import AS_CLIENT, CERTIFICATE, KEY, Certificate, refusal, to_pem
from grainmesh_api.errors import InvalidArgument

logger = logging.getLogger(__name__)


class TlsFolder:
    """`tls.crt`, `tls.key` and `ca.crt`. They are read again for each new connection."""

    def __init__(self, path: str | os.PathLike[str], *, mutual: bool = False) -> None:
        self.path = Path(path).expanduser().absolute()  # a link in it may be pointed elsewhere
        self.mutual = mutual
        self._lock = threading.Lock()
        self._problem = ""
        self._cluster: TlsFolder | None = None
        self._good = certificates.load(self.path, mutual)

    def current(self) -> Certificate:
        """The last content that was whole and valid."""
        with self._lock:
            try:
                found = certificates.load(self.path, self.mutual)
                if found != self._good:
                    self._check_apart(found)
                    self._good = found
                    logger.info("took the new certificate in %s", self.path)
                self._problem = ""
            except InvalidArgument as error:
                if error.cause != self._problem:
                    logger.warning("keeping the certificate in use: %s", error.cause)
                self._problem = error.cause
            return self._good

    def keep_apart_from(self, cluster: TlsFolder) -> None:
        """Refuses, now and later, a certificate for clients that could pass as the cluster's."""
        self._cluster = cluster
        self._check_apart(self._good)

    def _check_apart(self, outer: Certificate) -> None:
        if self._cluster is None or not outer.is_under(
            (inner := self._cluster.current()).authorities
        ):
            return
        shared = [name for name in outer.names if inner.covers(name)]
        shared += [name for name in inner.names if outer.covers(name)]
        shared = [name for name in shared if not is_loopback(name)]
        if outer.may_act(AS_CLIENT) or shared:
            flaw = f"it is also for {shared[0]}" if shared else "it is not for serverAuth only"
            raise refusal(
                f"{self.path / CERTIFICATE} could pass as the cluster: the cluster trusts its CA, "
                f"and {flaw}. Issue it from another CA, as `grainmesh init` does"
            )

    def server_credentials(self) -> grpc.ServerCredentials:
        given: Certificate | None = None

        def if_changed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal given
            if (now := self.current()) is given:
                return None
            given, pair = now, (now.key, to_pem(now.chain))
            authorities = to_pem(now.authorities) or None
            return grpc.ssl_server_certificate_configuration([pair], authorities)

        first = if_changed()
        assert first
        fetcher: Any = if_changed  # gRPC takes None for "no change", which its stubs omit
        return grpc.dynamic_ssl_server_credentials(first, fetcher, self.mutual)

    def ssl_context(self) -> ssl.SSLContext:
        """For an HTTP server. It asks for no client certificate."""

        first = latest = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        loaded: Certificate | None = None

        def choose(connection: Any, _name: str | None, _context: Any) -> None:
            nonlocal loaded, latest
            if (now := self.current()) is not loaded:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                with suppress(OSError):  # `ssl` reads only files, and these are changing again
                    context.load_cert_chain(self.path / CERTIFICATE, self.path / KEY)
                    latest, loaded = context, now
            connection.context = latest

        first.sni_callback = choose
        return first
