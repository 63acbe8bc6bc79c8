"""The pages of keys and values that a backup is made of, on the wire and in its files."""

import msgspec
import zstandard

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.limits import MIB
from grainmesh_node.storage.records import encode

PAGE_BYTES = MIB
MAX_BYTES = 64 * MIB  # far above a page that ends with the largest value

Row = tuple[bytes, bytes]

_decode = msgspec.msgpack.Decoder(list[bytes]).decode


def pack(keys_and_values: list[bytes]) -> bytes:
    return zstandard.ZstdCompressor(1, write_checksum=True).compress(encode(keys_and_values))


def unpack(page: bytes) -> dict[bytes, bytes]:
    try:
        if not 0 <= zstandard.frame_content_size(page) <= MAX_BYTES:
            raise ValueError("its size is wrong")
        flat = _decode(zstandard.decompress(page))
        return dict(zip(flat[::2], flat[1::2], strict=True))
    except (zstandard.ZstdError, ValueError) as error:
        raise InvalidArgument(f"a page cannot be read: {error}", reason="ERR_CORRUPT") from None
