"""Takes OTLP over gRPC, and counts what arrives, so that a run cannot pass by exporting nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Sink:
    def __init__(self) -> None:
        self.endpoint = ""
        self.roots = self.metric_exports = 0

    def take_spans(self, serialized: bytes, _context: object) -> bytes:
        for batch in ExportTraceServiceRequest.FromString(serialized).resource_spans:
            for scope in batch.scope_spans:
                self.roots += sum(not span.parent_span_id for span in scope.spans)
        return b""

    def take_metrics(self, _serialized: bytes, _context: object) -> bytes:
        self.metric_exports += 1
        return b""


@contextmanager
def sinking() -> Iterator[Sink]:
    sink, server = Sink(), grpc.server(ThreadPoolExecutor(1))
    services = {"trace.v1.Trace": sink.take_spans, "metrics.v1.Metrics": sink.take_metrics}
    for name, take in services.items():
        handlers: dict[str, Any] = {"Export": grpc.unary_unary_rpc_method_handler(take)}
        service = f"opentelemetry.proto.collector.{name}Service"
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
    sink.endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield sink
    finally:
        server.stop(0).wait()
