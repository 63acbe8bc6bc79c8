"""Options that several `grainmesh bench` commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
seed_option = click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
scratch_option = click.option(
    "--scratch",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder on the disk to measure. By default, the system's temporary one.",
)


def count_option[F: Callable[..., Any]](
    name: str, default: int, help: str | None = None, least: int = 1
) -> Callable[[F], F]:
    kind = click.IntRange(least)
    return click.option(name, type=kind, default=default, show_default=True, help=help)


def some_of_option[F: Callable[..., Any]](
    name: str, plural: str, *choices: str
) -> Callable[[F], F]:
    kind, help = click.Choice(choices), "May be repeated. By default, all."
    return click.option(name, plural, type=kind, multiple=True, default=choices, help=help)
