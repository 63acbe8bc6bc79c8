"""A receiver of OTLP over gRPC and over HTTP, on the protocol's official service definitions."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import NamedTuple

import grpc
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2_grpc as logs_grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as traces_grpc

_SIGNALS = {
    "/v1/traces": (
        traces.ExportTraceServiceRequest,
        traces.ExportTraceServiceResponse,
        traces_grpc.add_TraceServiceServicer_to_server,
    ),
    "/v1/metrics": (
        metrics.ExportMetricsServiceRequest,
        metrics.ExportMetricsServiceResponse,
        metrics_grpc.add_MetricsServiceServicer_to_server,
    ),
    "/v1/logs": (
        logs.ExportLogsServiceRequest,
        logs.ExportLogsServiceResponse,
        logs_grpc.add_LogsServiceServicer_to_server,
    ),
}


def attributes_of(message):
    values = {entry.key: entry.value for entry in message.attributes}
    return {key: getattr(value, value.WhichOneof("value")) for key, value in values.items()}


class Span(NamedTuple):
    name: str
    service: str
    instance: str
    trace: str
    id: str
    parent: str
    links: set  # of traces
    attributes: dict


class Receiver:
    def __init__(self):
        self.requests = {path: [] for path in _SIGNALS}
        self.endpoints = {}

    def variables(self, protocol="grpc"):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.endpoints[protocol],
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "OTEL_BLRP_SCHEDULE_DELAY": "100",
        }

    def everything(self):
        return b"".join(r.SerializeToString() for rs in self.requests.values() for r in list(rs))

    def spans(self, trace=None):
        return [
            Span(
                span.name,
                resource["service.name"],
                resource.get("service.instance.id"),
                *(span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()),
                {link.trace_id.hex() for link in span.links},
                attributes_of(span),
            )
            for request in list(self.requests["/v1/traces"])
            for batch in request.resource_spans
            for resource in [attributes_of(batch.resource)]
            for scope in batch.scope_spans
            for span in scope.spans
            if trace in (None, span.trace_id.hex())
        ]

    def metrics(self):
        """The latest of each, by service and name."""
        return {
            (attributes_of(batch.resource)["service.name"], metric.name): metric
            for request in list(self.requests["/v1/metrics"])
            for batch in request.resource_metrics
            for scope in batch.scope_metrics
            for metric in scope.metrics
        }

    def logs(self):
        return [
            record
            for request in list(self.requests["/v1/logs"])
            for batch in request.resource_logs
            for scope in batch.scope_logs
            for record in scope.log_records
        ]


@contextmanager
def receiving():
    receiver = Receiver()

    def take(path, request):
        receiver.requests[path].append(request)
        return _SIGNALS[path][1]()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            take(self.path, _SIGNALS[self.path][0].FromString(body))
            self.send_response(200)
            self.send_header("Content-Type", "application/x-protobuf")
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = grpc.server(ThreadPoolExecutor(4))
    for path, (*_, add) in _SIGNALS.items():
        add(SimpleNamespace(Export=lambda request, _, path=path: take(path, request)), server)
    receiver.endpoints["grpc"] = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        receiver.endpoints["http/protobuf"] = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield receiver
        finally:
            http.shutdown()
            server.stop(0).wait()
