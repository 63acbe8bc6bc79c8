"""JSON Lines: one grain, forget or change of status on each line."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from grainmesh_api import codec, limits
from grainmesh_api.calls import Transfer
from grainmesh_api.codec import Draft
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.entries import Entry, Held, located
from grainmesh_api.formats.strict_json import parse_json
from grainmesh_api.schema import suggest, type_named, type_of
from grainmesh_api.values import (
    DEFAULT_NAMESPACE,
    check_address,
    check_namespace,
    pack_vector,
    unpack_vector,
    wrong_kind,
)

MAX_LINE_BYTES = 16 * limits.MIB  # room for the largest grain with every byte escaped

_READABLE = ("grain_type", "type", "fields")
_STATUS = ("supersedes", "superseded_by", "system_valid_to", "verification_status")
_PAST = ("known_from", "retractions", "use")
KEYS = {*_READABLE, *_STATUS, *_PAST, "namespace", "vector", "hash", "blob_hex", "forgotten"}
_ONE_A_LINE = "JSON Lines has one whole object on each line"

_canonical = msgspec.msgpack.Encoder(order="sorted").encode


def read(file: BinaryIO, namespace: str | None) -> Iterator[Entry]:
    for number, raw in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
        try:
            if text := decode_text(raw):
                yield _entry(f"line {number}", _object(text), namespace)
        except InvalidArgument as error:
            raise located(f"line {number}", error) from None


def decode_text(raw: bytes) -> str:
    if len(raw) > MAX_LINE_BYTES:
        raise limits.exceeded("is longer than the limit of 16 MiB for one grain's JSON")
    try:
        return raw.decode().removeprefix("\ufeff").rstrip()
    except UnicodeDecodeError as error:
        cause = f"is not UTF-8 at byte {error.start + 1}; save it as UTF-8, not UTF-16 or ANSI"
        raise InvalidArgument(cause, reason="ERR_ENCODING") from None


def _object(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("["):
        raise InvalidArgument(f"is a JSON array, but {_ONE_A_LINE}; `jq -c '.[]'` converts it")
    try:
        line = parse_json(text)
    except InvalidArgument as error:
        if error.reason == "ERR_JSON":
            error.cause += f"; {_ONE_A_LINE}, in UTF-8"
        raise
    if type(line) is not dict:
        raise wrong_kind("a JSON object", line)
    if not KEYS.issuperset(line):
        key = next(key for key in line if key not in KEYS)
        hint = suggest(key, KEYS)
        cause = f'has the unknown key {key!r:.80}{hint}; a grain\'s fields go within "fields"'
        raise InvalidArgument(cause)
    if None in line.values():
        return {key: value for key, value in line.items() if value is not None}
    return line


def _entry(place: str, line: dict[str, Any], asked: str | None) -> Entry:
    namespace = _own_namespace(line) or asked
    draft = None
    if "blob_hex" in line:
        draft = Draft(_blob(line["blob_hex"]))
        namespace = codec.check_blob(draft.blob, namespace) or namespace or DEFAULT_NAMESPACE
        line = {key: value for key, value in line.items() if key not in _READABLE}
    elif "hash" not in line or not line.keys().isdisjoint(_READABLE):
        namespace = namespace or DEFAULT_NAMESPACE
        draft = codec.encode(_type_name(line), line.get("fields", {}), namespace)
    forgotten = line.get("forgotten", False)
    if draft and "hash" in line:
        _verify(draft, line["hash"])
    # A draft gives its own address, which then need not be verified again on its way.
    transfer = Transfer(draft, None if draft else line["hash"], forgotten, *map(line.get, _STATUS))
    # It stands in for the id that the whole file will give the line.
    transfer.lasting_id = b"\0" if draft and draft.stamp else None
    transfer.known_from, transfer.retractions, transfer.use = map(line.get, _PAST)
    transfer.check()
    if draft:
        draft.vector = pack_vector(line.get("vector"))
    elif "vector" in line or not (forgotten or any(key in line for key in _STATUS)):
        raise InvalidArgument('has a hash but no grain; add "grain_type" and "fields"')
    return Entry(place, namespace, transfer, _canonical(line))


def _own_namespace(line: dict[str, Any]) -> str | None:
    fields = line.get("fields")
    inner = fields.get("namespace") if type(fields) is dict else None
    name = line.get("namespace", inner)
    return None if name is None else check_namespace(name)


def _type_name(line: dict[str, Any]) -> str:
    if "grain_type" in line and "type" not in line:
        return type_named(line["grain_type"], "grain_type").name
    names = {type_named(line[key], key).name for key in ("grain_type", "type") if key in line}
    if not names:
        raise InvalidArgument("is required", reason="ERR_NO_TYPE", field="grain_type")
    if len(names) > 1:
        raise InvalidArgument('differs from "grain_type"; give one of the two', field="type")
    return names.pop()


def _blob(digits: Any) -> bytes:
    try:
        return bytes.fromhex(digits)
    except TypeError, ValueError:
        raise InvalidArgument("must be text of hex digit pairs", field="blob_hex") from None


def _verify(draft: Draft, claimed: object) -> None:
    actual = codec.address_of(draft.blob)
    if draft.stamp or actual != claimed:
        check_address(claimed)
        found = "has no created_at, so no address yet" if draft.stamp else f"has address {actual}"
        cause = (
            f"does not match the line's grain, which {found}. If the line was edited on purpose, "
            'remove "hash" to import it as a new grain; otherwise export the file again'
        )
        raise InvalidArgument(cause, reason="ERR_INTEGRITY", field="hash")


def write(held: Iterable[Held], path: Path) -> None:
    with path.open("wb") as file:
        for namespace, transfer in held:
            file.write(msgspec.json.encode(_line(namespace, transfer)) + b"\n")


def _line(namespace: str, transfer: Transfer) -> dict[str, Any]:
    line: dict[str, Any] = {"namespace": namespace}
    if draft := transfer.draft:
        line |= _grain(draft.blob, namespace)
    else:
        line["hash"] = transfer.hash
    if transfer.forgotten:
        line["forgotten"] = True
    for key in (*_STATUS, *_PAST):
        if (value := getattr(transfer, key)) is not None:
            line[key] = value
    if draft and draft.vector:
        line["vector"] = unpack_vector(draft.vector)
    return line


def _grain(blob: bytes, namespace: str) -> dict[str, Any]:
    type_name, fields = type_of(blob[2]).name, codec.fields_of(blob)
    for stated in ("type", "namespace"):
        fields.pop(stated, None)
    text = msgspec.json.encode(fields)
    grain = {"grain_type": type_name, "fields": msgspec.Raw(text), "hash": codec.address_of(blob)}
    try:
        if codec.encode(type_name, msgspec.json.decode(text), namespace) == Draft(blob):
            return grain
    except InvalidArgument:
        pass  # a foreign blob need not meet our rules
    return grain | {"blob_hex": blob.hex()}
