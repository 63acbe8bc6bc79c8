"""The options that say which versions a read sees."""

import functools
from typing import Any

import click

from grainmesh.cli.options import Command
from grainmesh.cli.times import TIME

_NAMES = ("valid_at", "known_at", "include_superseded", "include_expired", "include_retracted")


def time_options(command: Command) -> Command:
    valid_at = click.option("--valid-at", type=TIME, help="What was true at this time.")
    known_at = click.option("--known-at", type=TIME, help="What the store believed at this time.")
    return valid_at(known_at(command))


def moment_options(command: Command) -> Command:
    """Passes them as `moment`, a dict of the SDK's arguments."""

    @time_options
    @click.option("--include-superseded", is_flag=True, help="Include earlier versions.")
    @click.option("--include-expired", is_flag=True, help="Include grains past their valid_to.")
    @click.option("--include-retracted", is_flag=True, help="Include retracted grains.")
    @functools.wraps(command)
    def run(*args: Any, **rest: Any) -> None:
        moment = {name: rest.pop(name) for name in _NAMES}
        command(*args, moment=moment, **rest)

    return run
