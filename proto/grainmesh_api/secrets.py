"""The secrets of tokens: making one, reading one from a file, and what the store keeps of one."""

import os
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path

from grainmesh_api.errors import InvalidArgument

SEED_BYTES = 32

_MIN_ADMIN_CHARACTERS = 32
_MAX_CHARACTERS = 1024


def secret_of(seed: bytes) -> str:
    return "gm_" + urlsafe_b64encode(sha256(seed).digest()).decode().rstrip("=")


def new_secret() -> str:
    return secret_of(os.urandom(SEED_BYTES))


def digest_of(secret: str) -> str:
    """A secret is too long to guess, so a slow hash would add nothing."""
    return sha256(secret.encode()).hexdigest()


def id_of(digest: str) -> str:
    return digest[:16]


def read_secret(path: str | os.PathLike[str]) -> str:
    """Editors and shells add byte order marks and line ends, which are no part of it."""
    with Path(path).expanduser().open("rb") as file:
        content = file.read(8 * _MAX_CHARACTERS)
    is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    secret = content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace").strip()
    if not (0 < len(secret) <= _MAX_CHARACTERS and secret.isascii() and secret.isprintable()):
        form = f"one line of 1 to {_MAX_CHARACTERS:,} printable ASCII characters"
        raise InvalidArgument(f"{path} must hold a token: {form}")
    return secret


def read_admin_secret(path: str | os.PathLike[str]) -> str:
    if len(secret := read_secret(path)) < _MIN_ADMIN_CHARACTERS:
        raise InvalidArgument(
            f"the admin token in {path} must have at least {_MIN_ADMIN_CHARACTERS} characters; "
            "`grainmesh init` makes one"
        )
    return secret
