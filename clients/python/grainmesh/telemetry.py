"""The SDK's spans and metrics, under the application's OpenTelemetry or the OTEL_* variables."""

import sys
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from grainmesh_api.calls import Call
from grainmesh_api.errors import Error
from grainmesh_api.telemetry import exporters, instruments, traces
from grainmesh_api.telemetry.counting import count
from grainmesh_api.telemetry.traces import Spans

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics.export import MetricProducer


API = "opentelemetry.trace"
"""Until this is among `sys.modules` nobody can be listening, and a call need do nothing more."""

_ROLE = "client"
_provider: object = None


def metric_producer() -> MetricProducer:
    """For a reader of the application's: `PeriodicExportingMetricReader(metric_producers=[…])`."""
    from grainmesh_api.telemetry.collection import Producer

    return Producer(_ROLE)


def prepare(*, embedded: bool = False) -> None:
    """Exports as the variables say. Once the application has a tracer provider, spans go there."""
    if embedded and not instruments.collected:  # a server or a producer has the metrics otherwise
        exporters.export_metrics(_ROLE)
    _follow_provider()
    if traces.tracer is None and _provider is None:
        traces.tracer = exporters.tracer(_ROLE)


def _follow_provider() -> None:
    """`get_tracer_provider` reads the environment, which would add a tenth to a get."""
    global _provider
    provider: Any = getattr(sys.modules.get(API), "_TRACER_PROVIDER", None)
    if provider is not _provider:
        from grainmesh_api.telemetry.tracer import Tracer

        _provider, traces.tracer = provider, provider and Tracer(provider)


def _begin(name: str) -> Spans | None:
    _follow_provider()
    if not ((tracer := traces.tracer) and (parent := tracer.draw())):
        return None
    if parent is not traces.ROOT and not tracer.may_sample(parent):
        return Spans([parent])
    attributes = {"db.system.name": "grainmesh", "db.operation.name": name}
    return Spans([parent], f"grainmesh {name}", attributes, "CLIENT")


class _Observed:
    __slots__ = ("_name", "_spans", "_started")

    def __init__(self, name: str, spans: Spans | None) -> None:
        self._name, self._spans = name, spans

    def __enter__(self) -> None:
        self._started = perf_counter()
        if self._spans:
            self._spans.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._spans:
            self._spans.__exit__(kind, error, traceback)
        if instruments.collected and (error is None or isinstance(error, Error)):
            count(self._name, error, perf_counter() - self._started)


def call[R](name: str, send: Callable[[Call[R]], R], call: Call[R]) -> R:
    spans = _begin(name)
    if not (spans or instruments.collected):
        return send(call)
    with _Observed(name, spans):
        return send(call)


async def call_async[R](name: str, send: Callable[[Call[R]], Awaitable[R]], call: Call[R]) -> R:
    spans = _begin(name)
    if not (spans or instruments.collected):
        return await send(call)
    with _Observed(name, spans):
        return await send(call)
