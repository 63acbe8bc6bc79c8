"""A report's plots, as SVG. No text of the user's or the server's goes into them."""

import io
import math
from collections.abc import Callable

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from grainmesh_bench.load.report import Report, curve_of
from grainmesh_bench.load.timeline import Point

# Okabe and Ito's colours, which stay apart for colour-blind readers. Writes are the warm ones.
COLOURS = {
    "add": "#e69f00",
    "batch": "#d55e00",
    "supersede": "#cc79a7",
    "get": "#8c96a3",
    "newest": "#009e73",
    "keyword": "#56b4e9",
    "hybrid": "#0072b2",
}
_INK, _MUTED, _RULE, _ALARM = "#1c2430", "#5b6675", "#e3e7ed", "#c0262d"
_NUMBER = FuncFormatter(lambda value, _: f"{value:,.10g}")


def _svg(draw: Callable[[Axes, Report], None], report: Report) -> str:
    figure = Figure(figsize=(10, 3.1))
    figure.subplots_adjust(left=0.075, right=0.86, top=0.96, bottom=0.16)
    axes = figure.add_subplot()
    draw(axes, report)
    axes.yaxis.set_major_formatter(_NUMBER)
    axes.grid(color=_RULE)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    axes.tick_params(which="both", length=0, labelcolor=_MUTED, labelsize=9, pad=6)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(color=_MUTED, fontsize=9)
    axes.legend(
        loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9, labelcolor=_INK
    )
    drawn = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(drawn, format="svg", metadata=unsigned, transparent=True)
    return "<svg" + drawn.getvalue().partition("<svg")[2]


def _whole_points(report: Report) -> list[Point]:
    """A last interval that the run only began would look like a collapse."""
    return [point for point in report.timeline if point.end_s <= report.seconds] or report.timeline


def _time_axis(axes: Axes, report: Report, points: list[Point]) -> list[float]:
    axes.set_xlabel("seconds")
    axes.set_xlim(0, max(report.seconds, report.plan.tick_s))
    return [points[0].start_s, *(point.end_s for point in points)]


def _latency_axis(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.set_ylabel("milliseconds")
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.3, high * 1.3)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 2_000 else (1,)))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _throughput(axes: Axes, report: Report) -> None:
    points = _whole_points(report)
    edges = _time_axis(axes, report, points)
    layers = [
        (name, COLOURS[name], [point.calls.get(name, 0) for point in points])
        for name in (row.operation for row in report.operations)
    ]
    if any(failed := [point.errors + point.wrong for point in points]):
        layers.append(("failed", _ALARM, failed))
    floor = [0.0] * len(points)
    for name, colour, counts in layers:
        top = [low + p.per_second(n) for low, p, n in zip(floor, points, counts, strict=True)]
        axes.stairs(top, edges, baseline=floor, fill=True, color=colour, alpha=0.85, label=name)
        floor = top
    if report.plan.rate:
        axes.axhline(report.plan.rate, color=_INK, linestyle="--", linewidth=1, label="asked for")
    axes.set_ylabel("calls a second")
    axes.set_ylim(0, max(*floor, report.plan.rate or 1) * 1.1)


def _latency(axes: Axes, report: Report) -> None:
    points = report.timeline
    _time_axis(axes, report, points)
    middles = [(point.start_s + min(point.end_s, report.seconds)) / 2 for point in points]
    for name, colour, values in (
        ("max", "#b4bcc8", [point.max_ms for point in points]),
        ("p99", "#d55e00", [point.p99_ms for point in points]),
        ("p50", "#0072b2", [point.p50_ms for point in points]),
    ):
        gapped = [math.nan if value is None else value for value in values]
        axes.plot(middles, gapped, color=colour, label=name, marker=".", markersize=4)
    _latency_axis(axes)


def _percentiles(axes: Axes, report: Report) -> None:
    for row in report.operations:
        if row.calls:
            axes.plot(*curve_of(row), color=COLOURS[row.operation], label=row.operation)
    last = max(axes.get_xlim()[1], 1)
    nines = [math.log10(2), *range(1, int(last) + 1)]
    axes.set_xticks(nines, [f"{100 * (1 - 10**-count):.10g}%" for count in nines])
    axes.set_xlim(0, last)
    axes.set_xlabel("percentile")
    _latency_axis(axes)


def _backlog(axes: Axes, report: Report) -> None:
    points = report.timeline
    edges = _time_axis(axes, report, points)
    waiting = [point.backlog for point in points]
    axes.stairs(waiting, edges, fill=True, color="#b4bcc8", label="waiting")
    if report.missed:
        missed = [point.missed for point in points]
        axes.stairs(missed, edges, color=_ALARM, linewidth=1.5, label="missed")
    axes.set_ylabel("calls")
    axes.locator_params(axis="y", integer=True)


def plots_of(report: Report) -> dict[str, str]:
    """By title. A plot that would be empty is left out."""
    drawings = {}
    if report.timeline:
        drawings["Throughput over time"] = _throughput
    if report.total.calls:
        drawings |= {"Latency over time": _latency, "Latency by percentile": _percentiles}
    if report.missed or any(point.backlog for point in report.timeline):
        drawings["Backlog over time"] = _backlog
    return {title: _svg(draw, report) for title, draw in drawings.items()}
