"""The files of other memory stores, which are read and never written."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from grainmesh_api.formats import jsonl
from grainmesh_api.formats.entries import Entry
from grainmesh_api.formats.moving import engrava, mem0
from grainmesh_api.formats.moving.move import Move

Reader = Callable[[BinaryIO, Move], Iterator[Entry]]

_HEAD_BYTES = 64 * 1024
_KEY = re.compile(r'"(\w+)"\s*:')


def reader_of(path: Path) -> Reader | None:
    """Tells by the first keys. None is for a file of our own, which begins with one of ours."""
    extension = path.suffix.lower()
    keys: list[str] = []
    if extension in (".json", ".jsonl", ".ndjson") and path.is_file():  # a pipe is read only once
        with path.open("rb") as file:
            keys = _KEY.findall(file.read(_HEAD_BYTES).decode("latin-1"))
    if keys and keys[0] not in jsonl.KEYS:
        for key in keys:
            if key == "_type":
                return engrava.read
            if key in ("results", "memory"):
                return mem0.read
    return mem0.read if extension == ".json" else None
