"""The files that grains travel in, each read and written as a stream."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats import bundle, container, jsonl
from grainmesh_api.formats.entries import Entry, Held


class Format(NamedTuple):
    read: Callable[[BinaryIO, str | None], Iterator[Entry]]  # given the namespace asked for
    write: Callable[[Iterable[Held], Path], None]  # given each grain of a namespace once
    carries_vectors: bool


_JSON_LINES = Format(jsonl.read, jsonl.write, carries_vectors=True)
_BY_EXTENSION = {
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".mg": Format(container.read, container.write, carries_vectors=False),
    ".mgb": Format(bundle.read, bundle.write, carries_vectors=False),
}


def format_of(path: Path) -> Format:
    try:
        return _BY_EXTENSION[path.suffix.lower()]
    except KeyError:
        known = ", ".join(_BY_EXTENSION)
        cause = f"{path}: the extension chooses the format, and must be one of {known}"
        cause += ", or .json to import from mem0"
        raise InvalidArgument(cause, reason="ERR_FORMAT") from None
