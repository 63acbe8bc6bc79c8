"""Writes a file so that neither a reader nor a crash sees a part of it."""

import os
from pathlib import Path
from typing import BinaryIO

from grainmesh_node.storage.folder import sync_folder

PRIVATE, PUBLIC = 0o600, 0o644


def create(path: Path, mode: int) -> BinaryIO:
    """A new file, which has its mode from the first moment."""
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")


def write_new(path: Path, content: bytes, mode: int) -> None:
    """The content is durable on return, and the name once its folder is synced."""
    with create(path, mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, content: bytes, mode: int = PUBLIC) -> None:
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    write_new(draft, content, mode)
    draft.replace(path)
    sync_folder(path.parent)
