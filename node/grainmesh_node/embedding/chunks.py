"""Cuts a long text into overlapping parts, so that the model reads more than its start."""

import math

MAX_CHUNKS = 32  # bounds the time that one grain can take

_OVERLAP = 1 / 6
_SPACES = b" \n\t"


def chunks_of(text: str, size_bytes: int) -> list[str]:
    """Evenly spaced, from the start to the end. Past MAX_CHUNKS there are gaps between them.

    Sizes are in UTF-8, which follows the count of tokens across scripts better than characters.
    """
    data = text.encode(errors="replace")
    if len(data) <= size_bytes:
        return [text] if text else []
    last = len(data) - size_bytes
    steps = min(math.ceil(last / (size_bytes * (1 - _OVERLAP))), MAX_CHUNKS - 1)
    margin = int(size_bytes * _OVERLAP / 4)
    starts = (last * step // steps for step in range(steps + 1))
    parts = (_whole_words(data, start, start + size_bytes, margin) for start in starts)
    return [part for part in parts if part]


def _whole_words(data: bytes, start: int, end: int, margin: int) -> str:
    """Gives up at most `margin` bytes at either end."""
    if start:
        start = next((at for at in range(start, start + margin) if data[at] in _SPACES), start)
    if end < len(data):
        end = next((at for at in range(end, end - margin, -1) if data[at] in _SPACES), end)
    return data[start:end].decode(errors="ignore").strip()
