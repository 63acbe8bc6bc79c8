"""The commands of this suite."""

import click

COMMANDS: list[click.Command] = []
