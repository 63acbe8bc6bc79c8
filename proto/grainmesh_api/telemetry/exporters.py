"""Sets up export as the standard OTEL_* variables say. Without them, nothing is sent anywhere."""

import atexit
import functools
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

    from grainmesh_api.telemetry.tracer import Tracer

logger = logging.getLogger(__name__)


_OTLP = {"grpc": "otlp_proto_grpc", "http/protobuf": "otlp_proto_http"}
_FLUSH_AT_EXIT_S = 3.0

_flushers: list[tuple[threading.Event, threading.Thread]] = []


def _otlp_setting(signal: str, name: str) -> str:
    own = os.getenv(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return (own or os.getenv(f"OTEL_EXPORTER_OTLP_{name}") or "").strip()


def disabled() -> bool:
    return os.getenv("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def wanted(signal: str) -> list[str]:
    """The names of the exporters for "traces", "metrics" or "logs"."""
    if disabled():
        return []
    listed = os.getenv(f"OTEL_{signal.upper()}_EXPORTER", "").strip().lower()
    names = (listed or ("otlp" if _otlp_setting(signal, "ENDPOINT") else "")).split(",")
    return [name for name in map(str.strip, names) if name not in ("", "none", "prometheus")]


def _exporters(signal: str) -> list[Any]:
    from importlib.metadata import entry_points

    installed = entry_points(group=f"opentelemetry_{signal}_exporter")
    exporters = []
    for name in wanted(signal):
        if name == "otlp":
            protocol = _otlp_setting(signal, "PROTOCOL") or "grpc"
            name = _OTLP.get(protocol, f"otlp over {protocol}")
        if name in installed.names:
            exporters.append(installed[name].load()())
        else:
            logger.warning("%s are not exported by %r: there is no such exporter", signal, name)
    return exporters


def _forgiving[R](set_up: Callable[[str], R]) -> Callable[[str], R | None]:
    """As the standard asks, a setting that cannot be used is reported and stops nothing."""

    @functools.wraps(set_up)
    def attempt(role: str) -> R | None:
        try:
            return set_up(role)
        except Exception as error:  # its words are about the variables, so they may be logged
            logger.warning("the OTEL_* variables cannot be used: %s", str(error))
            return None

    return attempt


@functools.cache
def _resource(role: str) -> Resource:
    import uuid
    from importlib.metadata import version

    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    ours = {
        "service.name": f"grainmesh-{role}",
        "service.version": version("grainmesh"),
        "service.instance.id": str(uuid.uuid4()),
    }
    merged = Resource.create(ours).merge(OTELResourceDetector().detect())
    known_hash = hash(merged)

    class Fixed(Resource):
        def __hash__(self) -> int:
            """An export asks this of every span, and the SDK writes JSON for it each time."""
            return known_hash

    return Fixed(merged.attributes, merged.schema_url)


@functools.cache
@_forgiving
def tracer(role: str) -> Tracer | None:
    if not wanted("traces"):
        return None
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from grainmesh_api.telemetry.tracer import Tracer

    provider = TracerProvider(resource=_resource(role), shutdown_on_exit=False)
    for exporter in _exporters("traces"):
        provider.add_span_processor(BatchSpanProcessor(exporter))
    _at_exit(provider.shutdown)
    return Tracer(provider)


@functools.cache
@_forgiving
def export_metrics(role: str) -> None:
    if not wanted("metrics"):
        return
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    from grainmesh_api.telemetry.collection import Producer

    readers = [
        PeriodicExportingMetricReader(exporter, metric_producers=[Producer(role)])
        for exporter in _exporters("metrics")
    ]
    _at_exit(MeterProvider(readers, _resource(role), shutdown_on_exit=False).shutdown)


@_forgiving
def log_sink(role: str) -> Any:
    """An OpenTelemetry logger, or None."""
    if not wanted("logs"):
        return None
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import BatchLogRecordProcessor

    provider = LoggerProvider(_resource(role), shutdown_on_exit=False)
    for exporter in _exporters("logs"):
        provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    _at_exit(provider.shutdown)
    return provider.get_logger("grainmesh")


def _at_exit(shutdown: Callable[[], object]) -> None:
    """A collector that is down must not hold up an exit, so the last export is on a daemon thread.

    It starts now, since Python starts no thread while it exits.
    """
    exiting = threading.Event()
    thread = threading.Thread(
        target=lambda: exiting.wait() and shutdown(), name="grainmesh-flush", daemon=True
    )
    thread.start()
    _flushers.append((exiting, thread))


@atexit.register
def _flush() -> None:
    give_up_at = time.monotonic() + _FLUSH_AT_EXIT_S
    for exiting, _ in _flushers:
        exiting.set()
    for _, thread in _flushers:
        thread.join(max(give_up_at - time.monotonic(), 0))
