"""Grains and namespaces as tables for people."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import click
import msgspec
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from grainmesh.cli.text import visible
from grainmesh_api.calls import Hits, Namespace
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.grain import Grain
from grainmesh_api.schema import TIME_FIELDS, type_of

_MIN_WIDTH = 80  # a whole address fits beside the longest type name
_PIPED_WIDTH = 1 << 24  # nothing is wrapped, so grep finds whole phrases
_HEADLINE_CHARACTERS = 600
_VALUE_CHARACTERS = 120
_TRIPLE = ("subject", "relation", "object")


def show_grain(grain: Grain) -> None:
    """Every field in full."""
    rows: list[tuple[str, Any]] = [
        ("hash", grain.hash),
        ("type", grain.type),
        ("namespace", grain.namespace),
        *_own_fields(grain).items(),
        *_status(grain).items(),
    ]
    if grain.superseded_by:
        rows += [("superseded", _shown("system_valid_to", grain.system_valid_to))]
        rows += [("by", grain.superseded_by)]
    table = new_table(Column(overflow="fold", style="bold"), Column(overflow="fold"))
    table.show_header = False
    for name, value in rows:
        lines = _shown(name, value).split("\n")
        table.add_row(Text(visible(name)), Text("\n".join(map(visible, lines))))
    print_table(table, min_width=max(len(visible(name)) for name, _ in rows) + 2 + len(grain.hash))


def show_hits(hits: Hits, *, scored: bool) -> None:
    labels = (f"{hit.score:.4g}" if scored else str(rank) for rank, hit in enumerate(hits, 1))
    _show_grains("score" if scored else "newest", zip(labels, (h.grain for h in hits), strict=True))


def show_history(versions: Sequence[Grain]) -> None:
    _show_grains("version", ((str(number), grain) for number, grain in enumerate(versions, 1)))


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


def _show_grains(heading: str, rows: Iterable[tuple[str, Grain]]) -> None:
    table = new_table(Column(heading, no_wrap=True), Column("grain", overflow="fold"))
    for label, grain in rows:
        if table.row_count:
            table.add_row()
        state = "\nsuperseded" if grain.superseded_by else ""
        table.add_row(f"{label}\n{grain.type}{state}", _summary(grain))
    print_table(table)


def headline(grain: Grain) -> str:
    said = " ".join(_shown(name, grain.fields[name]) for name in _headline_fields(grain))
    return _clipped(said, _HEADLINE_CHARACTERS)


def _summary(grain: Grain) -> Text:
    """What the grain says, then its other fields, then its address."""
    fields = _own_fields(grain) | _status(grain)
    for name in _headline_fields(grain):
        del fields[name]
    rest = "  ".join(
        f"{_clipped(name, _VALUE_CHARACTERS)}={_clipped(_shown(name, value), _VALUE_CHARACTERS)}"
        for name, value in fields.items()
    )
    parts = [(headline(grain), "bold"), (rest, ""), (grain.hash, "dim")]
    return Text("\n").join(Text(text, style) for text, style in parts if text)


def _headline_fields(grain: Grain) -> Sequence[str]:
    if "content" in grain.fields:
        return ["content"]
    if "object" in grain.fields:
        return [name for name in _TRIPLE if name in grain.fields]
    kind = type_of(grain.blob[2])
    return [kind.names[key] for key in kind.text_keys if type(grain.payload.get(key)) is str][:1]


def _own_fields(grain: Grain) -> dict[str, Any]:
    fields = {n: value for n, value in grain.fields.items() if n not in ("type", "namespace")}
    return dict(sorted(fields.items(), key=lambda item: item[0] in TIME_FIELDS))


def _status(grain: Grain) -> dict[str, Any]:
    status = grain.verification_status
    return {} if status == "unverified" else {"verification_status": status}


def _shown(name: str, value: Any) -> str:
    if type(value) is str:
        return value
    if name in TIME_FIELDS and type(value) is int and 0 <= value <= LATEST_MS:
        time = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=value)
        precision = "milliseconds" if value % 1000 else "seconds"
        return time.isoformat(timespec=precision).replace("+00:00", "Z")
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
