"""Durations in a fixed space, to within 1%, that can be merged without further loss."""

from collections.abc import Sequence

from hdrh.histogram import HdrHistogram

_MAX_US = 3_600 * 10**6  # above the longest wait plus the longest timeout
_DIGITS = 2


class Histogram:
    def __init__(self) -> None:
        self._counts = HdrHistogram(1, _MAX_US, _DIGITS)

    def __len__(self) -> int:
        return int(self._counts.get_total_count())

    def record(self, seconds: float) -> None:
        self._counts.record_value(min(max(round(seconds * 1e6), 1), _MAX_US))

    def encode(self) -> bytes:
        """In HdrHistogram's own format, of microseconds, which its other ports read too."""
        return bytes(self._counts.encode())

    def merge(self, encoded: bytes) -> None:
        self._counts.decode_and_add(encoded)

    def milliseconds(self, percentiles: Sequence[float]) -> list[float]:
        """Of a histogram that is not empty."""
        found = self._counts.get_percentile_to_value_dict(percentiles)
        return [found[percentile] / 1000 for percentile in percentiles]
