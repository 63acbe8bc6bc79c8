"""The SDK's spans and metrics, under the application's OpenTelemetry or the OTEL_* variables."""

from bisect import bisect_left
from collections.abc import Awaitable, Callable
from sys import modules
from time import perf_counter
from typing import TYPE_CHECKING, Any

from grainmesh_api.calls import Call
from grainmesh_api.errors import Error
from grainmesh_api.telemetry import exporters, instruments, traces
from grainmesh_api.telemetry.counting import count
from grainmesh_api.telemetry.instruments import BOUNDS_S, QUICK_S
from grainmesh_api.telemetry.metrics import CALL_DURATION
from grainmesh_api.telemetry.traces import Parent, Spans

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics.export import MetricProducer


API = "opentelemetry.trace"
"""Until this is among `sys.modules` nobody can be listening, and a call need do nothing more."""

_ROLE = "client"
_api: Any = None
_provider: object = None
_successes: dict[str, list[float]] = {}  # each method's series of CALL_DURATION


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
    global _api, _provider
    if hasattr(api := modules.get(API), "_TRACER_PROVIDER"):  # or it is still being imported
        _api = api
        if (provider := _api._TRACER_PROVIDER) is not _provider:
            from grainmesh_api.telemetry.tracer import Tracer

            _provider, traces.tracer = provider, provider and Tracer(provider)


def _spans(name: str, parent: Parent) -> Spans:
    if parent is not traces.ROOT and not (traces.tracer and traces.tracer.may_sample(parent)):
        return Spans([parent])
    attributes = {"db.system.name": "grainmesh", "db.operation.name": name}
    return Spans([parent], f"grainmesh {name}", attributes, "CLIENT")


def call[R](name: str, send: Callable[[Call[R]], R], call: Call[R]) -> R:
    """The draw and the count are written out, since each function would add 2% to a get."""
    if _api is None or _api._TRACER_PROVIDER is not _provider:
        _follow_provider()
    parent = None
    if tracer := traces.tracer:
        if tracer.context():
            parent = tracer.draw()
        elif tracer.random() < tracer.rate:
            parent = traces.ROOT
    started = perf_counter()
    try:
        if parent is None:
            result = send(call)
        else:
            with _spans(name, parent):
                result = send(call)
    except Error as error:
        if instruments.collected:
            count(name, error, perf_counter() - started)
        raise
    if instruments.collected:
        seconds = perf_counter() - started
        try:
            series = _successes[name]
        except KeyError:
            series = _successes[name] = CALL_DURATION.series_of((name, "OK"))
        series[bisect_left(BOUNDS_S, seconds) if seconds > QUICK_S else 0] += 1
        series[-1] += seconds
    return result


async def call_async[R](name: str, send: Callable[[Call[R]], Awaitable[R]], call: Call[R]) -> R:
    _follow_provider()
    parent = tracer.draw() if (tracer := traces.tracer) else None
    started = perf_counter()
    try:
        with _spans(name, parent) if parent else traces.NOTHING:
            result = await send(call)
    except Error as error:
        if instruments.collected:
            count(name, error, perf_counter() - started)
        raise
    if instruments.collected:
        count(name, None, perf_counter() - started)
    return result
