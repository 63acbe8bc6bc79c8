"""The answer to a query, or its mistake, for people and as JSON."""

import re
import sys
from typing import Any

from rich.cells import cell_len

from grainmesh.cal import Answer
from grainmesh.cli import tables
from grainmesh.cli.text import counted, notice, print_json, say, visible
from grainmesh_api import documents
from grainmesh_api.calls import Hits
from grainmesh_api.errors import Error

_BESIDE_A_MISTAKE = 36  # characters on each side


def show(answer: Answer, namespace: str, as_json: bool) -> None:
    if as_json:
        print_json(_document(answer))
    else:
        _show_result(answer, namespace)
    for warning in answer.warnings:
        notice(f"note: {warning}")
    if answer.pending:
        notice(f"note: Vectors are still pending for {counted(answer.pending, 'grain')}.")


def _document(answer: Answer) -> dict[str, Any]:
    document: dict[str, Any] = {"kind": answer.kind}
    if answer.kind in ("grains", "context"):
        document["hits"] = [documents.of_hit(hit) for hit in answer]
    if answer.value is not None:
        document["value"] = answer.value
    if answer.text or answer.kind == "context":
        document["text"] = answer.text
    parts = {label: _document(part) for label, part in answer.parts.items()}
    rest = {"parts": parts, "details": answer.details, "warnings": answer.warnings}
    return document | {name: value for name, value in rest.items() if value}


def _show_result(answer: Answer, namespace: str) -> None:
    if answer.parts:
        for number, (label, part) in enumerate(answer.parts.items()):
            if number:
                say("")
            say(f"{label}:")
            _show_result(part, namespace)
    elif answer.text or answer.kind == "context":
        for line in answer.text.removesuffix("\n").split("\n"):
            say(line)
    elif answer.kind in ("count", "exists"):
        say(str(answer.value).lower())
    elif answer.kind == "document":
        print_json(answer.value)
    elif not answer:
        notice(f"Nothing matches in the namespace {namespace!r}.")
    elif answer.kind == "values":
        for value in answer:
            say(tables.shown("", value))
    elif answer.kind == "rows":
        headings = answer.columns
        tables.show_rows([*map(visible, headings)], (_cells(row, headings) for row in answer))
    else:
        tables.show_hits(Hits(answer), scored=any(hit.score for hit in answer), heading="#")
    if "budget" in (details := answer.details):
        left_out = sum(source["left_out"] for source in details["sources"])
        used = f"{counted(len(answer), 'grain')} in about {counted(details['tokens'], 'token')}"
        notice(used + (f"; {left_out:,} did not fit" if left_out else ""))


def _cells(row: dict[str, Any], headings: list[str]) -> list[str]:
    named = (("created_at" if n in ("time", "expires_at") else n, row[n]) for n in headings)
    return ["" if value is None else tables.shown(name, value) for name, value in named]


def show_error(error: Error, query: str) -> None:
    """A terminal also gets the line at fault, with a mark under the place."""
    notice(f"error: {error.cause if 'line' in error.metadata else error}")
    if "start" not in error.metadata or not sys.stderr.isatty():
        return
    start, end = int(error.metadata["start"]), int(error.metadata["end"])
    before = re.split(r"[\r\n]", query[:start])[-1].lstrip()[-_BESIDE_A_MISTAKE:]
    rest = re.split(r"[\r\n]", query[start:])[0][:_BESIDE_A_MISTAKE]
    notice(f"  {before}{rest}")
    width = cell_len(visible(rest[: end - start]))
    notice("  " + " " * cell_len(visible(before)) + "^" * max(width, 1))
