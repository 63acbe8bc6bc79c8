"""The pages of keys and values that a backup is made of, on the wire and in its files."""

from compression import zstd

import msgspec

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.limits import MIB
from grainmesh_node.storage.records import encode

PAGE_BYTES = MIB
MAX_BYTES = 64 * MIB  # far above a page that ends with the largest value

Row = tuple[bytes, bytes]

_OPTIONS = {
    zstd.CompressionParameter.compression_level.value: 1,
    zstd.CompressionParameter.checksum_flag.value: 1,
}
_decode = msgspec.msgpack.Decoder(list[bytes]).decode


def pack(keys_and_values: list[bytes]) -> bytes:
    return zstd.compress(encode(keys_and_values), options=_OPTIONS)


def unpack(page: bytes) -> dict[bytes, bytes]:
    try:
        frame = zstd.ZstdDecompressor()
        plain = frame.decompress(page, MAX_BYTES)
        if not frame.eof:
            raise ValueError("its size is wrong")
        flat = _decode(plain)
        return dict(zip(flat[::2], flat[1::2], strict=True))
    except (zstd.ZstdError, ValueError) as error:
        raise InvalidArgument(f"a page cannot be read: {error}", reason="ERR_CORRUPT") from None
