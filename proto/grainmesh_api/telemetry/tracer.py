"""Makes spans with OpenTelemetry, and spares it the calls that its sampler would turn down.

The SDK takes about as long over a span that it drops as the store does over a read.
"""

import os
import random
import re
from collections.abc import Sequence
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.context import Context, get_current
from opentelemetry.sdk.trace import sampling
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from grainmesh_api.telemetry.traces import ROOT, Attributes, Parent

_ALL_IDS = 1 << 64
_MAX_LINKS = 128
_KINDS = dict(trace.SpanKind.__members__)
_RATIO = re.compile(r"^(ParentBased\{root:|)TraceIdRatioBased\{([\d.e-]+)\}")

_random = random.Random()  # the application's own sequence stays as it seeded it
os.register_at_fork(after_in_child=_random.seed)


class _IdsBelow(RandomIdGenerator):
    """Ids that a sampler by ratio accepts, for traces that have won the same draw already."""

    def __init__(self, bound: int) -> None:
        self._bound = bound

    def generate_trace_id(self) -> int:
        return (_random.getrandbits(64) or 1) << 64 | _random.getrandbits(64) * self._bound >> 64


def _known(sampler: Any) -> tuple[float, bool] | None:
    """The share of new traces that a standard sampler takes, and whether it follows parents."""
    description, rate = sampler.get_description(), 1.0
    if ratio := _RATIO.match(description):
        rate = float(ratio[2])
        description = _RATIO.sub(rf"\1{sampling.ALWAYS_ON.get_description()}", description)
    for root, share in ((sampling.ALWAYS_ON, rate), (sampling.ALWAYS_OFF, 0.0)):
        if description == root.get_description():
            return share, False
        by_parent = cast(Any, sampling.ParentBased(root))
        if description == by_parent.get_description():
            return share, True
    return None


class Tracer:
    """Where `context()` is empty, a call starts a trace only if `random() < rate`."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self.context, self.random = get_current, _random.random
        self._tracer = cast(Any, provider.get_tracer("grainmesh"))
        self.rate, self._follows_parents = 1.0, False  # which leaves every choice to the provider
        ids = type(getattr(self._tracer, "id_generator", None))
        if ids in (RandomIdGenerator, _IdsBelow) and (known := _known(self._tracer.sampler)):
            self.rate, self._follows_parents = known
            self._tracer.id_generator = _IdsBelow(round(self.rate * _ALL_IDS))
        self._bound = round(self.rate * _ALL_IDS)

    def may_sample(self, parent: Parent) -> bool:
        if parent is ROOT:
            return _random.random() < self.rate
        if parent.is_sampled:
            return True
        return not self._follows_parents and int(parent.header[19:35], 16) < self._bound

    def draw(self) -> Parent | None:
        """The application's span. Without one, the root if a new trace wins the draw."""
        if get_current() and (span := trace.get_current_span()).get_span_context().is_valid:
            return _parent_of(span, ROOT)
        return ROOT if _random.random() < self.rate else None

    def start(
        self,
        parents: Sequence[Parent],
        name: str,
        attributes: Attributes | None,
        kind: str,
        links: Sequence[Parent],
    ) -> tuple[tuple[Parent, ...], list[tuple[int, Any]]]:
        """The parents for what comes within, and the open spans with their calls' positions."""
        inner: list[Parent] = []
        opened: list[tuple[int, Any]] = []
        linked = [trace.Link(_span_context_of(parent)) for parent in links[:_MAX_LINKS]]
        for parent in parents:
            first = opened[0][1] if opened else None
            span = self._tracer.start_span(
                name,
                None if kind == "CLIENT" else context_of(parent),
                _KINDS[kind],
                attributes,
                [trace.Link(first.get_span_context())] if first else linked,
            )
            if span.is_recording():
                if first and len(opened) <= _MAX_LINKS:
                    first.add_link(span.get_span_context())
                opened.append((parent.position, span))
            # A trace that only this process leaves out goes on to the next as it came.
            elif parent.is_sampled or not span.get_span_context().is_valid:
                inner.append(parent)
                continue
            inner.append(_parent_of(span, parent))
        return tuple(inner), opened

    @staticmethod
    def fail(span: Any, kind: str) -> None:
        span.set_attribute("error.type", kind)
        span.set_status(trace.StatusCode.ERROR)


def _parent_of(span: trace.Span, outer: Parent) -> Parent:
    context = span.get_span_context()
    header = f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags & 3:02x}"
    state = context.trace_state.to_header() if context.trace_state else ""
    return Parent(header, state, outer.position, outer.changes, span)


def context_of(parent: Parent) -> Context:
    if parent is ROOT:
        return Context()
    span = parent.span or trace.NonRecordingSpan(_span_context_of(parent))
    return trace.set_span_in_context(span, Context())


def _span_context_of(parent: Parent) -> trace.SpanContext:
    _, trace_id, span_id, flags = parent.header.split("-")
    return trace.SpanContext(
        int(trace_id, 16),
        int(span_id, 16),
        is_remote=True,
        trace_flags=trace.TraceFlags(int(flags, 16)),
        trace_state=trace.TraceState.from_header([parent.state]) if parent.state else None,
    )
