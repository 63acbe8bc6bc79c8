"""Checks tantivy's files against the CRC-32 in their footers, which its bindings never do."""

import json
import zlib
from contextlib import suppress
from pathlib import Path

_TRAILER_BYTES = 8  # the footer's length, and a magic number
_BLOCK_BYTES = 1 << 20


def damaged_files(folder: Path) -> list[str]:
    """The last commit's files that do not match. Files of later work may be partial."""
    try:
        segments = json.loads((folder / "meta.json").read_bytes())["segments"]
        wanted = {
            segment["segment_id"].replace("-", ""): (segment["deletes"] or {}).get("opstamp")
            for segment in segments
        }
        paths = list(folder.iterdir())
    except OSError, ValueError, LookupError, TypeError:
        return ["meta.json"]
    damaged = []
    for path in paths:
        segment, _, kind = path.name.partition(".")
        if segment in wanted and (path.suffix != ".del" or kind == f"{wanted[segment]}.del"):
            with suppress(FileNotFoundError):  # merged away meanwhile
                if not _is_whole(path):
                    damaged.append(path.name)
    return damaged


def _is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        end = file.seek(0, 2) - _TRAILER_BYTES
        try:
            file.seek(end)
            footer_bytes = int.from_bytes(file.read(4), "little")
            body_bytes = file.seek(end - footer_bytes)
            expected = json.loads(file.read(footer_bytes))["crc"]
        except OSError, ValueError, LookupError, TypeError:
            return False
        file.seek(0)
        crc = 0
        for start in range(0, body_bytes, _BLOCK_BYTES):
            crc = zlib.crc32(file.read(min(_BLOCK_BYTES, body_bytes - start)), crc)
        return bool(crc == expected)
