"""A private certificate authority, and the certificates that it issues."""

import ipaddress
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from grainmesh_api.errors import InvalidArgument

_CA_DAYS = 3650
_CLOCK_SKEW = timedelta(hours=1)
_LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?"
_HOST = re.compile(rf"(\*\.{_LABEL}\.)?({_LABEL}\.)*{_LABEL}")
_USAGES = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")


class Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def authority(cls, title: str) -> Self:
        """Its name is unique, so that an old and a new CA can be trusted side by side."""
        key, name = _new_key(), _name(f"{title} {os.urandom(4).hex()}")
        draft = _draft(name, key, datetime.now(UTC), _CA_DAYS, is_ca=True).issuer_name(name)
        return cls(draft.sign(key, hashes.SHA256()), key)

    def issue(
        self,
        title: str,
        hosts: Sequence[str],
        roles: Sequence[x509.ObjectIdentifier],
        days: float,
        now: datetime | None = None,
    ) -> Pair:
        key = _new_key()
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        names = dict.fromkeys(map(general_name, hosts))
        draft = (
            _draft(_name(title), key, now or datetime.now(UTC), days, is_ca=False)
            .issuer_name(self.certificate.subject)
            .add_extension(signer, critical=False)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage(roles), critical=False)
        )
        return Pair(draft.sign(self.key, hashes.SHA256()), key)

    def key_pem(self) -> bytes:
        form = serialization.PrivateFormat.PKCS8
        return self.key.private_bytes(
            serialization.Encoding.PEM, form, serialization.NoEncryption()
        )


def general_name(host: str) -> x509.GeneralName:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        name = host.lower().removesuffix(".")
        if len(name) <= 253 and _HOST.fullmatch(name) and not name.rpartition(".")[2].isdigit():
            return x509.DNSName(name)
    else:
        if not address.is_unspecified:
            return x509.IPAddress(address)
    raise InvalidArgument(
        f"{host!r:.80} is not a name to dial. Give an IP address, an ASCII host name or a wildcard "
        "such as *.nodes.example.com, without a port",
        field="name",
    )


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, days: float, is_ca: bool
) -> x509.CertificateBuilder:
    unused = dict.fromkeys((*_USAGES, "encipher_only", "decipher_only"), False)
    usage = x509.KeyUsage(digital_signature=True, key_cert_sign=is_ca, crl_sign=is_ca, **unused)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
