"""Asks before a command destroys many grains."""

import sys

import click

from grainmesh.cli.text import visible

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")


def confirm(question: str) -> None:
    """Piped input is never taken for an answer, since it was not written with the question seen."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise click.UsageError(f"{question} There is no terminal to ask on; give --yes")
    if not click.confirm(visible(question), err=True):
        raise click.ClickException("not confirmed, so nothing was changed")
