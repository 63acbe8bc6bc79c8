"""A report as plain text."""

import textwrap
from collections.abc import Iterator

from msgspec.structs import astuple

from grainmesh_bench.load import figures
from grainmesh_bench.load.figures import figure
from grainmesh_bench.load.protocol import Problem
from grainmesh_bench.load.report import Report, Row

HEADINGS = ("calls", "a second", "p50 ms", "p90 ms", "p99 ms", "p99.9 ms", "max ms", "errors")

_WIDTH = 92


def cells_of(row: Row) -> list[str]:
    latencies = astuple(row.latency) if row.latency else [None] * 5
    return [f"{row.calls:,}", figure(row.per_second), *map(figure, latencies), f"{row.errors:,}"]


def by_cause(problems: list[Problem]) -> Iterator[tuple[str, str, str]]:
    """Each cause once, with its count in each operation and one example."""
    for cause in dict.fromkeys(problem.cause for problem in problems):
        alike = [problem for problem in problems if problem.cause == cause]
        yield cause, ", ".join(f"{p.count:,} {p.operation}" for p in alike), alike[0].example


def lines_of(report: Report) -> Iterator[str]:
    plan, target = report.plan, report.target
    if plan.label:
        yield plan.label
    pace, place = figures.pace_of(plan), figures.place_of(target)
    yield f"{plan.workload}, {pace}, for {report.seconds:.1f} s on {place}"
    yield f"{figures.fleet_of(plan)}; {report.preloaded:,} grains preloaded"
    yield ""
    yield " " * 10 + "".join(f" {heading:>9}" for heading in HEADINGS)
    for row in [*report.operations, report.total]:
        yield f"{row.operation:<10}" + "".join(f" {cell:>9}" for cell in cells_of(row))
    yield ""
    if wait := report.wait:
        waited = f"p50 {figure(wait.p50_ms)} ms, p99 {figure(wait.p99_ms)} ms"
        yield f"waited to be sent: {waited}; missed: {report.missed:,}"
    for kind, problems in (("error", report.errors), ("WRONG", report.wrong)):
        for cause, operations, example in by_cause(problems):
            yield f"{kind}: {cause} ({operations})"
            yield f"  {example}"
    for note in report.notes:
        yield from textwrap.wrap(
            f"note: {note}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False
        )
    yield f"{report.fate}: {figures.span_of(report.namespaces)}"
