"""A server's log lines: JSON for machines or text for people, and a copy by OTLP."""

import json
import logging
import threading
from datetime import UTC, datetime
from typing import Any

from grainmesh_api.telemetry import exporters, redaction

logger = logging.getLogger(__name__)

_SEVERITIES = {"DEBUG": "DEBUG", "INFO": "INFO", "WARNING": "WARN", "CRITICAL": "FATAL"}


def _details(record: logging.LogRecord) -> dict[str, Any]:
    ids = {name: getattr(record, name) for name in ("trace_id", "span_id") if hasattr(record, name)}
    return {**getattr(record, "fields", {}), **ids}


def _time(record: logging.LogRecord) -> str:
    time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    return time.replace("+00:00", "Z")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = {"time": _time(record), "level": record.levelname, "logger": record.name}
        tail = {"exception": record.exc_text} if record.exc_text else {}
        return json.dumps({**head, "message": record.getMessage(), **_details(record), **tail})


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in record.getMessage())
        details = [f"{name}={value}" for name, value in _details(record).items()]
        line = " ".join([_time(record), record.levelname, message, *details])
        return f"{line}\n{record.exc_text}" if record.exc_text else line


class _Otlp(logging.Handler):
    def __init__(self, sink: Any) -> None:
        super().__init__()
        self._sink = sink
        # An exporter's complaints would feed themselves.
        self.addFilter(lambda record: not record.name.startswith(("opentelemetry", "urllib3")))

    def emit(self, record: logging.LogRecord) -> None:
        from opentelemetry._logs import SeverityNumber

        from grainmesh_api.telemetry import tracer, traces

        parent = traces.current() if hasattr(record, "trace_id") else None
        stack = {"exception.stacktrace": record.exc_text} if record.exc_text else {}
        self._sink.emit(
            timestamp=int(record.created * 1e9),
            context=tracer.context_of(parent or traces.ROOT),
            severity_text=record.levelname,
            severity_number=SeverityNumber[_SEVERITIES.get(record.levelname, "ERROR")],
            body=record.getMessage(),
            attributes={"logger": record.name, **getattr(record, "fields", {}), **stack},
        )


def _log_uncaught(args: threading.ExceptHookArgs) -> None:
    logger.error("%s stopped", args.thread and args.thread.name, exc_info=args.exc_value)


def start(log_format: str, level: str) -> None:
    """The level is for our own lines. Libraries log requests below theirs, and stay at it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    handler.addFilter(redaction.clean)
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    threading.excepthook = _log_uncaught
    for package in redaction.PACKAGES:
        logging.getLogger(package).setLevel(level.upper())


def export(role: str) -> None:
    if sink := exporters.log_sink(role):
        handler = _Otlp(sink)
        handler.addFilter(redaction.clean)
        logging.root.addHandler(handler)
