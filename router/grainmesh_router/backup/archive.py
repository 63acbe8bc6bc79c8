"""A backup on disk: a folder of parts, a manifest, and a list of checksums that is written last.

A part has the pages of whole slots, each page after its length in four bytes.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from grainmesh_api.errors import Error, InvalidArgument
from grainmesh_api.slots import SLOTS
from grainmesh_api.v1.cluster_pb2 import Catalog
from grainmesh_node.backup import pages
from grainmesh_node.state.cell import SUPPORTED_FEATURE
from grainmesh_node.storage import folder as data_folder
from grainmesh_node.storage.folder import sync_folder
from grainmesh_node.storage.records import Model
from grainmesh_router import whole_files

FORMAT = 1

MANIFEST, CHECKSUMS, UNFINISHED = "manifest.json", "SHA256SUMS", "UNFINISHED"
PARTS = "part-*.pages"

Kind = Literal["backup", "tombstones"]

_LENGTH_BYTES = 4
_CHECKSUM_LINE = re.compile(r"^([0-9a-f]{64})  ([\w.-]+)$", re.MULTILINE | re.ASCII)


class Part(msgspec.Struct):
    """Slots of one cell at one log index."""

    file: str
    cell: int
    index: int
    slots: list[int] = []
    size_bytes: int = 0
    namespaces: int = 0
    grains: int = 0  # in an export of tombstones, those


class _Versioned(msgspec.Struct):
    format: int
    data_format: int = 0
    feature: int = 0


class Manifest(_Versioned, kw_only=True):
    kind: Kind
    began_ms: int  # it has every write that was acknowledged before this, by the store's clock
    clock_ms: int
    model: Model | None
    catalog: bytes
    parts: list[Part]


class Summary(msgspec.Struct):
    path: str
    kind: Kind
    began_ms: int
    namespaces: int
    grains: int
    size_bytes: int


def summary(path: Path, manifest: Manifest) -> Summary:
    parts = manifest.parts
    return Summary(
        str(path),
        manifest.kind,
        manifest.began_ms,
        sum(part.namespaces for part in parts),
        sum(part.grains for part in parts),
        sum(part.size_bytes for part in parts),
    )


def check_versions(what: str, own_format: int, data_format: int, feature: int) -> None:
    for name, found, known in (
        ("backup format", own_format, FORMAT),
        ("data format", data_format, data_folder.FORMAT),
        ("feature version", feature, SUPPORTED_FEATURE),
    ):
        if found > known:
            cause = f"{what} has {name} {found}, and this Grainmesh has {known}; upgrade Grainmesh"
            raise InvalidArgument(cause, reason="ERR_VERSION")


def framed(page: bytes) -> bytes:
    return len(page).to_bytes(_LENGTH_BYTES) + page


def seal(path: Path, manifest: Manifest, checksums: dict[str, str]) -> None:
    """The parts are on disk. The backup is whole once its mark of being unfinished is gone."""
    text = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    listed = checksums | {MANIFEST: hashlib.sha256(text).hexdigest()}
    lines = "".join(f"{checksum}  {name}\n" for name, checksum in sorted(listed.items()))
    for name, content in ((MANIFEST, text), (CHECKSUMS, lines.encode())):
        whole_files.write_new(path / name, content, whole_files.PRIVATE)
    sync_folder(path)
    (path / UNFINISHED).unlink()
    sync_folder(path)
    sync_folder(path.parent)


def _read_manifest(path: Path) -> Manifest:
    """The versions come first: a later format may differ in all else, and is not damaged."""
    text = (path / MANIFEST).read_bytes()
    versions = msgspec.json.decode(text, type=_Versioned)
    check_versions(f"the backup in {path}", *msgspec.structs.astuple(versions))
    return msgspec.json.decode(text, type=Manifest)


def glance(path: Path) -> Summary | None:
    """What a finished backup says of itself, unchecked, if this release can read that."""
    with suppress(InvalidArgument, msgspec.DecodeError, FileNotFoundError):
        return summary(path, _read_manifest(path)) if is_finished(path) else None
    return None


def is_finished(path: Path) -> bool:
    return (path / CHECKSUMS).is_file() and not (path / UNFINISHED).exists()


class Archive:
    """A finished backup of a format that is known, whose files all match their checksums."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if (path / UNFINISHED).exists():
            cause = f"the backup in {path} was interrupted, or is still being taken"
            raise InvalidArgument(cause, reason="ERR_UNFINISHED")
        if not any((path / name).exists() for name in (MANIFEST, CHECKSUMS)):
            raise InvalidArgument(f"there is no backup in {path}", reason="ERR_NO_BACKUP")
        try:
            self._open()
        except FileNotFoundError as error:
            raise self.damaged(f"{Path(error.filename).name} is missing") from None
        except msgspec.DecodeError as error:
            raise self.damaged(f"{MANIFEST} cannot be read: {error}") from None

    def _open(self) -> None:
        self.manifest = manifest = _read_manifest(self.path)
        lines = (self.path / CHECKSUMS).read_text(errors="replace")
        listed = {name: checksum for checksum, name in _CHECKSUM_LINE.findall(lines)}
        for name in (MANIFEST, *(part.file for part in manifest.parts)):
            if name not in listed:
                raise self.damaged(f"{CHECKSUMS} does not list {name:.80}")
            with (self.path / name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != listed[name]:
                    raise self.damaged(f"{name} does not match its checksum")
        if sorted(slot for part in manifest.parts for slot in part.slots) != list(range(SLOTS)):
            raise self.damaged("it does not have each slot once")
        self.id, self.summary = listed[MANIFEST], summary(self.path, manifest)

    def damaged(self, cause: str) -> Error:
        return InvalidArgument(
            f"the backup in {self.path} is damaged: {cause}", reason="ERR_CORRUPT"
        )

    @property
    def catalog(self) -> Catalog:
        return Catalog.FromString(self.manifest.catalog)

    def pages(self) -> Iterator[tuple[dict[bytes, bytes], int]]:
        """Each page's keys and values, and how many bytes of the backup are read with it."""
        done_bytes = 0
        for part in self.manifest.parts:
            with (self.path / part.file).open("rb") as file:
                while length := file.read(_LENGTH_BYTES):
                    page = file.read(min(int.from_bytes(length), pages.MAX_BYTES))
                    try:
                        rows = pages.unpack(page)
                    except InvalidArgument as error:
                        raise self.damaged(f"in {part.file}, {error}") from None
                    yield rows, (done_bytes := done_bytes + _LENGTH_BYTES + len(page))
