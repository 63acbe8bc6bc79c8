"""Files built byte by byte from the specifications, so that no reader is tested by its writer."""

import json
import struct
from compression import zstd
from hashlib import sha256

import lz4.frame
import msgspec

from grainmesh_api import codec

EXTENSIONS = [".jsonl", ".mg", ".mgb"]
COMPRESSORS = {1: zstd.compress, 2: lz4.frame.compress}


def foreign_blob(code=1, **payload):
    """A blob as another store might write it. It names a namespace only if given `ns`."""
    packed = msgspec.msgpack.encode({"t": "fact", "ca": 1000} | payload, order="sorted")
    return bytes([1, 0, code, 0, 0, 0, 0, 0, 1]) + packed


def event_blob(content, namespace="default", **more):
    return codec.encode("event", {"content": content, "created_at": 1000} | more, namespace).blob


def event_line(content, **more):
    return {"grain_type": "event", "fields": {"content": content}} | more


def address(blob):
    return sha256(blob).hexdigest()


def json_lines(*lines):
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def sealed(body):
    return body + sha256(body).digest()


def container(
    blobs, manifest=None, *, compression=0, flags=0, version=1, offsets=None, region=None
):
    flags |= (0x10 if manifest is not None else 0) | (0x04 if compression else 0)
    first = 0 if compression else 16 + 4 * len(blobs)
    if offsets is None:
        offsets = [first + sum(map(len, blobs[:index])) for index in range(len(blobs))]
    if region is None:
        region = COMPRESSORS.get(compression, bytes)(b"".join(blobs))
    head = b"MG" + struct.pack(">BBIBB6x", version, flags, len(offsets), 1, compression)
    tail = b"" if manifest is None else msgspec.msgpack.encode(manifest, order="sorted")
    return sealed(head + struct.pack(f">{len(offsets)}I", *offsets) + region + tail)


def record(operation, blob=b"", of=None):
    digest = sha256(of or blob).digest()
    return struct.pack("<Bq32sI", operation, 1, digest, len(blob)) + blob


def bundle(*records):
    return b"MGB1" + b"".join(records)


def bundle_records(data):
    """Each record's operation, address and blob."""
    at = 8 + int.from_bytes(data[4:8], "little") if data[:4] == b"MGB2" else 4
    while at < len(data):
        operation, _, digest, length = struct.unpack_from("<Bq32sI", data, at)
        at += 45 + length
        yield operation, digest.hex(), data[at - length : at]
