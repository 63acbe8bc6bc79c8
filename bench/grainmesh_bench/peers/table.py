"""The report as text."""

from collections import defaultdict
from collections.abc import Iterator

from grainmesh_bench.peers.report import Figure, Report, Row


def _figure(figure: Figure) -> str:
    value = f"{figure.value:,.0f}" if figure.value >= 100 else f"{figure.value:.3g}"
    return f"{value} ({'; '.join(filter(None, [f'{figure.calls:,}', figure.setting]))})"


def _cells(row: Row) -> list[str]:
    peers = sorted(row.peers, key=lambda peer: peer != row.best_peer)
    return [
        row.name,
        row.unit,
        _figure(row.ours),
        "" if row.ratio is None else f"{row.ratio:.2f}×",
        "" if row.target is None else f"{row.target:.3g}×",
        {True: "met", False: "MISSED", None: ""}[row.met],
        ", ".join(f"{peer} {_figure(row.peers[peer])}" for peer in peers),
    ]


def lines(report: Report) -> Iterator[str]:
    compared = any(row.peers for row in report.rows)
    heads = [f"{report.grains:,} grains", "", "grainmesh", "ratio", "target", "", "best peer first"]
    table = [cells if compared else cells[:3] for cells in (heads, *map(_cells, report.rows))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        yield "  ".join(map(str.ljust, cells, widths, strict=True)).rstrip()
    yield ""
    yield "In brackets: the calls behind a figure, and the best setting if several were tried."
    if compared:
        yield "A peer that is slow to load is given fewer namespaces, and its size is shown."
        yield "A ratio above 1 means that Grainmesh is better than the best peer."
    noted = defaultdict(list)
    for row in report.rows:
        for note in row.notes:
            noted[note].append(row.name)
    for note, names in noted.items():
        yield f"{note} [{', '.join(names)}]"
