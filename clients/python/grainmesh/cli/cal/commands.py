"""`grainmesh query` and `grainmesh shell`."""

import sys
from pathlib import Path
from typing import IO, Any

import click

from grainmesh.cli.store import Store, reading
from grainmesh_api.errors import InvalidArgument

_parameters_option = click.option(
    "--param",
    "-p",
    "words",
    metavar="NAME=VALUE",
    multiple=True,
    help="The value of $NAME, as JSON or else as text; or a JSON object. May be repeated.",
)


def _parameters(words: tuple[str, ...]) -> dict[str, Any]:
    from grainmesh.cli.arguments import parse_values

    return parse_values(words)


def _text_of(file: IO[bytes]) -> str:
    from grainmesh_api import limits
    from grainmesh_api.formats.jsonl import decode_text

    raw = file.read(limits.MAX_QUERY_BYTES + 1)
    if len(raw) > limits.MAX_QUERY_BYTES:
        raise limits.exceeded("is longer than the limit of 8 KiB", "query")
    try:
        return decode_text(raw)
    except InvalidArgument as error:
        raise error.within("query") from None


@click.command()
@click.argument("text", metavar="[QUERY]", required=False)
@click.option(
    "--file", "-f", metavar="FILE", type=click.File("rb"), help="Read the query from this file."
)
@_parameters_option
@reading
def query(
    store: Store,
    text: str | None,
    file: IO[bytes] | None,
    words: tuple[str, ...],
    namespace: str,
    as_json: bool,
) -> None:
    """Run a CAL query, which can only read.

    Without QUERY or --file, it is read from standard input. Put a query in single quotes, so that
    the shell leaves its $names alone:

    \b
      grainmesh query 'RECALL beliefs WHERE subject = $who' -p who=john --data ./data
    """
    from grainmesh.cli.cal import answers
    from grainmesh_node.cal.parser import may_search

    if text is not None and file:
        raise click.UsageError("give QUERY or --file, not both")
    if text is None and not file and sys.stdin.isatty():
        raise click.UsageError("give a QUERY or --file, or type queries in `grainmesh shell`")
    params = _parameters(words)
    if text is None or text == "-":
        text = _text_of(file or sys.stdin.buffer)
    with store.open(embeds=may_search(text) and store.has_model()) as db:
        try:
            answer = db.query(text, params, namespace=namespace)
        except InvalidArgument as error:
            answers.show_error(error, text)
            raise click.exceptions.Exit(1) from None
    answers.show(answer, namespace, as_json)


@click.command()
@_parameters_option
@click.option("--no-history", is_flag=True, help="Keep no file of what is typed.")
@reading
def shell(
    store: Store, words: tuple[str, ...], no_history: bool, namespace: str, as_json: bool
) -> None:
    """Type CAL queries, with completion and history."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("the shell needs a terminal; `grainmesh query` reads a pipe")
    from grainmesh.cli.cal.shell import Shell

    params = _parameters(words)
    history = None if no_history else Path(click.get_app_dir("grainmesh")) / "history"
    with store.open(embeds=store.has_model()) as db:
        Shell(db, namespace, params, as_json).run(history)
