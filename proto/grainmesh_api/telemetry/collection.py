"""Hands the instruments to OpenTelemetry's SDK whenever one of its readers collects."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry.sdk.metrics import export
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from grainmesh_api.errors import Error
from grainmesh_api.telemetry import instruments, metrics
from grainmesh_api.telemetry.instruments import (
    BOUNDS_S,
    Counter,
    Durations,
    Instrument,
    Labels,
    Tally,
)

logger = logging.getLogger(__name__)

_SCOPE = InstrumentationScope("grainmesh")
_CUMULATIVE = export.AggregationTemporality.CUMULATIVE


class Producer(export.MetricProducer):
    def __init__(self, role: str) -> None:
        self._role = role
        instruments.collected = True

    def produce(self, timeout_millis: float = 10_000) -> Iterator[export.ScopeMetrics]:
        readings = _read_gauges()
        found = []
        for instrument in instruments.INSTRUMENTS:
            data = self._data(instrument, readings[instrument])
            if data.data_points:
                found.append(
                    export.Metric(instrument.name, instrument.description, instrument.unit, data)
                )
        yield export.ScopeMetrics(_SCOPE, found, "")

    def _data(self, instrument: Instrument, readings: dict[Labels, float]) -> Any:
        now_ns = time.time_ns()

        def head(labels: Labels) -> tuple[dict[str, str], int, int]:
            named = dict(zip(instrument.labels, labels, strict=True))
            return {"role": self._role, **named}, metrics.STARTED_NS, now_ns

        def numbers(values: Mapping[Labels, float]) -> list[export.NumberDataPoint]:
            return [export.NumberDataPoint(*head(key), value) for key, value in values.items()]

        if isinstance(instrument, Counter | Tally):
            return export.Sum(numbers(instrument.counts.copy()), _CUMULATIVE, is_monotonic=True)
        if not isinstance(instrument, Durations):
            return export.Gauge(numbers(readings))
        points = []
        for labels, series in instrument.totals().items():
            *buckets, total_s = series
            counts = [int(count) for count in buckets]
            points.append(
                export.HistogramDataPoint(
                    *head(labels), sum(counts), total_s, counts, BOUNDS_S, None, None
                )
            )
        return export.Histogram(points, _CUMULATIVE)


def _read_gauges() -> defaultdict[Instrument, dict[Labels, float]]:
    """A part that is closing or has failed must not take the other parts' readings with it."""
    readings: defaultdict[Instrument, dict[Labels, float]] = defaultdict(dict)
    for source in instruments.sources():
        try:
            for gauge, labels, value in source():
                readings[gauge][labels] = max(readings[gauge].get(labels, value), value)
        except Error:
            continue
        except Exception:
            logger.exception("some gauges could not be read")
    return readings
