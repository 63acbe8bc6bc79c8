"""The compressed grain region of a container, read without ever holding all of it."""

from collections.abc import Callable, Iterator
from compression import zstd
from typing import Any, BinaryIO

import lz4.frame

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.entries import corrupt

_CODECS: dict[int, Callable[[], Any]] = {
    1: zstd.ZstdDecompressor,
    2: lz4.frame.LZ4FrameDecompressor,
}
# Neither codec can make more than 8 MiB of this much input, which bounds the memory in use.
_SIP_BYTES = 256


def inflate(file: BinaryIO, codec: int, end: int, max_bytes: int) -> Iterator[bytes]:
    """The frame at the file's position, in pieces. It leaves the position just past the frame."""
    if codec not in _CODECS:
        cause = f"has compression {codec}, and only 1 (zstd) and 2 (lz4) are known"
        raise InvalidArgument(cause, reason="ERR_UNSUPPORTED")
    frame = _CODECS[codec]()
    while not frame.eof:
        sip = file.read(min(_SIP_BYTES, end - file.tell()))
        if not sip:
            raise corrupt("its compressed region is cut short")
        try:
            piece: bytes = frame.decompress(sip)
        except (zstd.ZstdError, RuntimeError) as error:
            raise corrupt(f"its compressed region is corrupt ({error})") from None
        max_bytes -= len(piece)
        if max_bytes < 0:
            raise corrupt("its compressed region expands to more than its grains can fill")
        yield piece
    file.seek(file.tell() - len(frame.unused_data or b""))


def split(pieces: Iterator[bytes], sizes: Iterator[int]) -> Iterator[bytes]:
    """The same bytes in parts of the given sizes, which must not add up to more."""
    waiting = bytearray()
    for size in sizes:
        while len(waiting) < size:
            waiting += next(pieces)
        yield bytes(waiting[:size])
        del waiting[:size]
