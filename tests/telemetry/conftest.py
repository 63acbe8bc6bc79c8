from contextlib import contextmanager
from unittest import mock

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from grainmesh import telemetry


class Application:
    """An application's own tracer provider, and the spans that have reached it."""

    def __init__(self, **options):
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.exporter = InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("application").start_as_current_span

    def spans(self, name=None, within=None):
        return [
            span
            for span in self.exporter.get_finished_spans()
            if name in (None, span.name)
            and (within is None or span.context.trace_id == within.get_span_context().trace_id)
        ]

    def path(self, span):
        """The names from the root down to the span."""
        parents = [
            s for s in self.spans() if span.parent and s.context.span_id == span.parent.span_id
        ]
        return [*(self.path(parents[0]) if parents else ()), span.name.rpartition("/")[2]]

    def paths(self, name, within):
        return [self.path(span) for span in self.spans(name, within)]


@pytest.fixture
def install():
    """OpenTelemetry lets a process set its provider only once, and never take it back."""

    @contextmanager
    def installed(**options):
        application = Application(**options)
        try:
            with mock.patch.object(trace, "_TRACER_PROVIDER", application.provider):
                telemetry.prepare()
                yield application
        finally:
            telemetry.prepare()

    return installed


@pytest.fixture
def application(install):
    with install() as installed:
        yield installed
