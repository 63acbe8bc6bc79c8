"""What a TLS folder holds, checked so that it is known to work before anything is given it."""

import codecs
import ipaddress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

from grainmesh_api.errors import InvalidArgument

CERTIFICATE, KEY, CA = "tls.crt", "tls.key", "ca.crt"
AS_SERVER, AS_CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH

_CURVES = ("secp256r1", "secp384r1")  # with any other, gRPC fails each handshake
_MAX_FILE_BYTES = 4 << 20  # a system's whole bundle has about 200 KiB


def refusal(cause: str) -> InvalidArgument:
    return InvalidArgument(cause, reason="ERR_CERTIFICATE")


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise refusal(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _MAX_FILE_BYTES:
        raise refusal(f"{path} is over {_MAX_FILE_BYTES >> 20} MiB, too large for a PEM file")
    return content


def _read_strictly(path: Path) -> bytes:
    """For the files that etcd and OpenSSL read too, which we cannot mend on the way."""
    if (content := read(path)).startswith(codecs.BOM_UTF8):
        raise refusal(f"{path} starts with a byte order mark; save it as plain ASCII")
    return content


def parse(pem: bytes, path: Path) -> list[x509.Certificate]:
    try:
        found = x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise refusal(f"{path} holds no whole certificate in PEM form") from None
    if len(found) != pem.count(b"-----BEGIN CERTIFICATE"):
        raise refusal(f"{path} ends in the middle of a certificate")
    return found


def to_pem(certificates: list[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)


def names_of(certificate: x509.Certificate) -> list[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    addresses = names.get_values_for_type(x509.IPAddress)
    return [*map(str.lower, names.get_values_for_type(x509.DNSName)), *map(str, addresses)]


def is_issued_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except ValueError, TypeError, InvalidSignature:
        return False
    return True


@dataclass(frozen=True)
class Certificate:
    """A certificate with its intermediates and its key, and the CAs that its holder trusts."""

    chain: list[x509.Certificate]
    key: bytes = field(repr=False)
    authorities: list[x509.Certificate]

    @property
    def names(self) -> list[str]:
        return names_of(self.chain[0])

    @property
    def expires(self) -> datetime:
        return self.chain[0].not_valid_after_utc

    def covers(self, host: str) -> bool:
        try:
            return str(ipaddress.ip_address(host)) in self.names
        except ValueError:
            host = host.lower().removesuffix(".")
            return not {host, "*." + host.partition(".")[2]}.isdisjoint(self.names)

    def may_act(self, role: x509.ObjectIdentifier) -> bool:
        try:
            usages = self.chain[0].extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
        except x509.ExtensionNotFound:
            return True
        return role in usages or ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE in usages

    def is_under(self, authorities: list[x509.Certificate]) -> bool:
        return any(is_issued_by(link, ca) for link in self.chain for ca in authorities)


def load(folder: Path, mutual: bool) -> Certificate:
    """Only a folder for mutual TLS needs `ca.crt`; a public CA's secrets come without it."""
    if not folder.is_dir():
        raise refusal(f"{folder} is not a folder; `grainmesh init` makes the TLS folders")
    path, key = folder / CERTIFICATE, _read_strictly(folder / KEY)
    chain = parse(_read_strictly(path), path)
    try:
        public = load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True).public_key()
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise refusal(f"{folder / KEY} holds no whole, unencrypted key in PEM form") from None
    if public != chain[0].public_key():
        raise refusal(f"{folder / KEY} is not the key of {path}")
    is_on_curve = isinstance(public, ec.EllipticCurvePublicKey) and public.curve.name in _CURVES
    if not (is_on_curve or (isinstance(public, rsa.RSAPublicKey) and public.key_size >= 2048)):
        raise refusal(f"{folder / KEY} must be ECDSA P-256 or P-384, or RSA of 2,048 bits or more")
    authorities = parse(_read_strictly(folder / CA), folder / CA) if mutual else []
    found = Certificate(chain, key, authorities)
    if (now := datetime.now(UTC)) > found.expires:
        when = f"{found.expires:%Y-%m-%d %H:%M} UTC"
        raise refusal(f"{path} expired on {when}; `grainmesh init DIR --renew` renews it")
    if now < (begins := chain[0].not_valid_before_utc):
        raise refusal(f"{path} is not valid until {begins:%Y-%m-%d %H:%M} UTC; check the clock")
    if not found.may_act(AS_SERVER):
        raise refusal(f"{path} may not serve: its extended key usage lacks serverAuth")
    if mutual and not found.may_act(AS_CLIENT):
        raise refusal(f"{path} is not a cluster's certificate: its key usage lacks clientAuth")
    if mutual and not found.is_under(found.authorities):
        raise refusal(f"{path} was not issued by a CA in {folder / CA}")
    return found
