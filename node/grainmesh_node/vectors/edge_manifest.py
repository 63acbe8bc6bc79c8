"""The record of what an Edge folder should hold. Edge itself skips what it cannot find."""

import errno
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from grainmesh_node.storage.folder import sync_folder

NAME = "manifest"
# Seeds the manifest's checksum, so that an index in another format is rebuilt.
_FORMAT = 1
# Edge keeps this file only to mend a flush that was cut short, and removes it when it likes.
_TRANSIENT = "tracker_journal.dat"
_BLOCK_BYTES = 1 << 16
_ZEROS = bytes(_BLOCK_BYTES)


class ShardRecord(NamedTuple):
    """A shard as it was when last flushed."""

    name: str
    points: int
    written: int  # Points ever put in; those since deleted still take room.
    graphs: list[str] | None  # The tenants searched by HNSW, or None if the shard is not built.
    sizes: dict[str, int]
    checksum: int | None  # Only after a clean close: an open shard changes between flushes.


class Manifest(NamedTuple):
    bookmark: bytes
    dimensions: int
    shards: list[ShardRecord]


def read(folder: Path) -> Manifest | None:
    try:
        data = (folder / NAME).read_bytes()
    except FileNotFoundError:
        return None
    head, _, body = data.partition(b"\n")
    if head != b"%08x" % zlib.crc32(body, _FORMAT):
        return None
    bookmark, dimensions, shards = json.loads(body)
    return Manifest(bytes.fromhex(bookmark), dimensions, [ShardRecord(*row) for row in shards])


def write(folder: Path, manifest: Manifest) -> None:
    body = json.dumps([manifest.bookmark.hex(), manifest.dimensions, manifest.shards]).encode()
    draft = folder / f"{NAME}.new"
    draft.write_bytes(b"%08x\n" % zlib.crc32(body, _FORMAT) + body)
    sync_folder(draft)  # which does for a file too
    draft.replace(folder / NAME)
    sync_folder(folder)


def withdraw(folder: Path) -> None:
    (folder / NAME).unlink(missing_ok=True)
    sync_folder(folder)


def write_back(folder: Path) -> None:
    """Has the kernel write out what is pending, which leaves a flush that follows little to do."""
    for name in sizes(folder):
        sync_folder(folder / name)


def sizes(shard: Path) -> dict[str, int]:
    skip = len(str(shard)) + 1
    return {
        f"{parent}/{name}"[skip:]: Path(parent, name).stat().st_size
        for parent, _, names in os.walk(shard)
        for name in names
        if name != _TRANSIENT
    }


def covers(found: dict[str, int], recorded: dict[str, int]) -> bool:
    """Whether no file is missing or cut short. The one that may shrink will not parse if cut."""
    return all(
        name in found and (found[name] >= size or name.endswith("segment.json"))
        for name, size in recorded.items()
    )


def checksum(shard: Path) -> int:
    total = 0
    for name in sorted(sizes(shard)):
        for offset, block in _blocks(shard / name):
            total = zlib.crc32(block, zlib.crc32(b"%d" % offset, total))
    return total


def _blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """The blocks that are not all zeros. Edge's files are mostly holes, which a copy may fill."""
    with path.open("rb", buffering=0) as file:
        offset = 0
        while True:
            try:
                offset = file.seek(offset, os.SEEK_DATA) // _BLOCK_BYTES * _BLOCK_BYTES
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            block = os.pread(file.fileno(), _BLOCK_BYTES, offset)
            if not _ZEROS.startswith(block):
                yield offset, block
            offset += _BLOCK_BYTES
