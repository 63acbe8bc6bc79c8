"""The metrics in Prometheus's text format."""

import threading

import prometheus_client
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider

from grainmesh_api.telemetry import exporters
from grainmesh_api.telemetry.collection import Producer


class Page:
    content_type = prometheus_client.CONTENT_TYPE_PLAIN_0_0_4

    def __init__(self, role: str) -> None:
        self._lock = threading.Lock()  # the reader mixes up scrapes that overlap
        self._registry = registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=registry)
        reader = PrometheusMetricReader(
            disable_target_info=True, scope_info_enabled=False, registry=registry
        )
        if not exporters.disabled():
            reader._metric_producers = (Producer(role),)  # it has no argument for them
        self._provider = MeterProvider([reader], shutdown_on_exit=False)

    def render(self) -> bytes:
        with self._lock:
            return prometheus_client.generate_latest(self._registry)
