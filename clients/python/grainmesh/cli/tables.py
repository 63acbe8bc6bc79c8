"""Grains and namespaces as tables for people."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import click
import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from grainmesh.cli.text import visible
from grainmesh.cli.times import time_text
from grainmesh_api.calls import Hit, Hits, Namespace
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.grain import Grain
from grainmesh_api.schema import TIME_FIELDS, type_of

_MIN_WIDTH = 80  # a whole address fits beside the longest type name
_ADDRESS_WIDTH = 64
_PIPED_WIDTH = 1 << 24  # nothing is wrapped, so grep finds whole phrases
_HEADLINE_CHARACTERS = 600
_VALUE_CHARACTERS = 120
_LABEL_CHARACTERS = 14
_TRIPLE = ("subject", "relation", "object")
_ORIGINS = {True: ", tallied by the store", False: ", not tallied: it authorizes nothing"}


class Summary(NamedTuple):
    """An entry of a list: what it says, then its other fields, then its address."""

    said: str
    fields: dict[str, Any]
    address: str
    remark: str = ""

    def lines(self) -> Text:
        rest = "  ".join(
            f"{_clipped(name, _VALUE_CHARACTERS)}={_clipped(shown(name, value), _VALUE_CHARACTERS)}"
            for name, value in self.fields.items()
        )
        said = _clipped(self.said, _HEADLINE_CHARACTERS)
        parts = [(said, "bold"), (rest, ""), (self.remark, "italic"), (self.address, "dim")]
        return Text("\n").join(Text(text, style) for text, style in parts if text)


def show_grain(grain: Grain) -> None:
    """Every field in full."""
    rows: list[tuple[str, Any]] = [
        ("hash", grain.hash),
        # Beside the type, where no field of the grain's own can imitate it.
        ("type", grain.type + (_ORIGINS[grain.tallied] if grain.type == "consensus" else "")),
        ("namespace", grain.namespace),
        *_own_fields(grain).items(),
        *_status(grain).items(),
    ]
    if grain.superseded_by:
        rows += [("superseded", shown("system_valid_to", grain.system_valid_to))]
        rows += [("by", grain.superseded_by)]
    show_pairs(rows)


def show_pairs(rows: Sequence[tuple[str, Any]]) -> None:
    """Names beside their values, in full."""
    table = new_table(Column(overflow="fold", style="bold"), Column(overflow="fold"))
    table.show_header = False
    for name, value in rows:
        lines = shown(name, value).split("\n")
        table.add_row(Text(visible(name)), Text("\n".join(map(visible, lines))))
    print_table(table, min_width=max(len(visible(name)) for name, _ in rows) + 2 + _ADDRESS_WIDTH)


def show_rows(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain text in columns. The first is never broken, so it can hold addresses."""
    first, *rest = headings
    columns = (Column(heading, overflow="fold") for heading in rest)
    table = new_table(Column(first, no_wrap=True), *columns)
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    print_table(table)


def show_hits(hits: Hits, *, scored: bool, heading: str = "newest") -> None:
    labels = (f"{hit.score:.4g}" if scored else str(rank) for rank, hit in enumerate(hits, 1))
    rows = zip(labels, hits, strict=True)
    entries = ((_label(label, hit.grain), _explained(hit)) for label, hit in rows)
    show_summaries(("score" if scored else heading, "grain"), entries)


def _explained(hit: Hit) -> Summary:
    parts = " ".join(f"{name} {value:+.4g}" for name, value in (hit.explanation or {}).items())
    hints = (
        f"in {_clipped(hint.label, _VALUE_CHARACTERS)}: {' '.join(hint.members)}"
        for hint in hit.hints
    )
    return _summary(hit.grain)._replace(remark="\n".join(filter(None, [parts, *hints])))


def show_history(versions: Sequence[Grain]) -> None:
    show_grains("version", ((str(number), grain) for number, grain in enumerate(versions, 1)))


def show_namespaces(namespaces: Sequence[Namespace]) -> None:
    counts = (Column(name, justify="right") for name in ("grains", "superseded", "forgotten"))
    table = new_table(
        Column("namespace", overflow="fold"), *counts, Column("types", overflow="fold")
    )
    for found in namespaces:
        table.add_row(
            Text(visible(found.name)),
            *(f"{count:,}" for count in (found.grains, found.superseded, found.forgotten)),
            " ".join(f"{name}={count:,}" for name, count in found.types.items()),
        )
    print_table(table)


def show_grains(heading: str, rows: Iterable[tuple[str, Grain]]) -> None:
    """Each grain in short, beside a label."""
    entries = ((_label(label, grain), _summary(grain)) for label, grain in rows)
    show_summaries((heading, "grain"), entries)


def show_summaries(headings: tuple[str, str], rows: Iterable[tuple[str, Summary]]) -> None:
    table = new_table(Column(headings[0], no_wrap=True), Column(headings[1], overflow="fold"))
    for label, summary in rows:
        if table.row_count:
            table.add_row()
        table.add_row(Text(label), summary.lines())
    print_table(table)


def _label(label: str, grain: Grain) -> str:
    lines = [_clipped(label, _LABEL_CHARACTERS), grain.type]
    if grain.type == "consensus":
        lines.append("tallied" if grain.tallied else "not tallied")
    if grain.superseded_by:
        lines.append("superseded")
    return "\n".join(lines)


def headline(grain: Grain) -> str:
    return _clipped(_said(grain), _HEADLINE_CHARACTERS)


def _said(grain: Grain) -> str:
    return " ".join(shown(name, grain.fields[name]) for name in _headline_fields(grain))


def _summary(grain: Grain) -> Summary:
    fields = _own_fields(grain) | _status(grain)
    for name in _headline_fields(grain):
        del fields[name]
    return Summary(_said(grain), fields, grain.hash)


def _headline_fields(grain: Grain) -> Sequence[str]:
    if "content" in grain.fields:
        return ["content"]
    if "object" in grain.fields:
        return [name for name in _TRIPLE if name in grain.fields]
    kind = type_of(grain.blob[2])
    names = (kind.names[key] for key in kind.text_keys)
    return [name for name in names if type(grain.fields.get(name)) is str][:1]


def _own_fields(grain: Grain) -> dict[str, Any]:
    fields = {n: value for n, value in grain.fields.items() if n not in ("type", "namespace")}
    return dict(sorted(fields.items(), key=lambda item: item[0] in TIME_FIELDS))


def _status(grain: Grain) -> dict[str, Any]:
    status = grain.verification_status
    return {} if status == "unverified" else {"verification_status": status}


def shown(name: str, value: Any) -> str:
    if type(value) is str:
        return value
    if name in TIME_FIELDS and type(value) is int and 0 <= value <= LATEST_MS:
        return time_text(value)
    return msgspec.json.encode(value).decode()


def _clipped(text: str, characters: int) -> str:
    return visible(text if len(text) <= characters else text[: characters - 1] + "…")


def new_table(*columns: Column) -> Table:
    return Table(*columns, box=None, pad_edge=False)


def print_table(table: Table, min_width: int = 0) -> None:
    console = Console(highlight=False)
    wanted = max(console.width, _MIN_WIDTH, min_width)
    console.width = wanted if console.is_terminal else _PIPED_WIDTH
    with console.capture() as captured:
        console.print(table)
    lines = captured.get().removesuffix("\n").split("\n")
    click.echo("\n".join(line.rstrip(" ") for line in lines))
