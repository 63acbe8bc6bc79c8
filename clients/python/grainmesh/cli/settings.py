"""Gives every option of a server command a GRAINMESH_* variable and a key in the settings file.

The click options are the only declaration. A flag beats a variable, which beats the file.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from grainmesh.cli.options import SERVER_VARIABLE, TOKEN_VARIABLE

PREFIX = "GRAINMESH_"

_NOT_OPTIONS = (
    SERVER_VARIABLE,
    # Secrets have no flag, because a command line is there for all to see.
    TOKEN_VARIABLE,
    "GRAINMESH_EMBEDDER_API_KEY",
    "GRAINMESH_QDRANT_API_KEY",
)
_OF_TESTS = "GRAINMESH_TEST_"
_PATHS = ("DIR", "FILE")
_MAX_FILE_BYTES = 1 << 20


def key_of(option: click.Option) -> str:
    return next(flag for flag in option.opts if flag.startswith("--")).removeprefix("--")


def variable_of(option: click.Option) -> str:
    return PREFIX + key_of(option).upper().replace("-", "_")


class ServerCommand(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.settings = {key_of(p): p for p in self.params if isinstance(p, click.Option)}
        config = click.Option(
            ["--config"],
            metavar="FILE",
            is_eager=True,
            expose_value=False,
            callback=_take_settings,
            help="A TOML file with any of these options. Each is a GRAINMESH_* variable too.",
        )
        self.params.append(config)
        for option in (*self.settings.values(), config):
            option.envvar = variable_of(option)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.BadParameter as error:
            if isinstance(option := error.param, click.Option) and option.name:
                variable = variable_of(option)
                typed = any(word.partition("=")[0] in option.opts for word in args)
                if not typed and os.getenv(variable):
                    error.param_hint = variable
                elif not typed and option.name in (ctx.default_map or {}):
                    error.param_hint = f"{key_of(option)} in the settings file"
            raise


def _commands(ctx: click.Context, group: click.Command) -> Iterator[tuple[str, click.Command]]:
    if isinstance(group, click.Group):
        for name in group.list_commands(ctx):
            if command := group.get_command(ctx, name):
                yield name, command
                yield from ((f"{name}-{inner}", c) for inner, c in _commands(ctx, command))


def server_commands(ctx: click.Context) -> dict[str, ServerCommand]:
    """By the name of their table in the file, such as `cluster-up`."""
    everything = _commands(ctx, ctx.find_root().command)
    return {name: command for name, command in everything if isinstance(command, ServerCommand)}


def _suggestion(wrong: str, known: Iterable[str], prefix: str = "") -> str:
    """A prefix that all share would make any two look alike."""
    import difflib

    stems = sorted(name.removeprefix(prefix) for name in known)
    close = difflib.get_close_matches(wrong.removeprefix(prefix), stems, 1)
    return f"; did you mean {prefix}{close[0]}?" if close else "; see docs/settings.md"


def _check_variables(ctx: click.Context) -> None:
    """One environment serves all commands, so a variable that any of them reads is known."""
    known = {*_NOT_OPTIONS, *(p.envvar for p in ctx.command.params if isinstance(p.envvar, str))}
    given = {name for name in os.environ if name.startswith(PREFIX)}
    if not (given := {name for name in given - known if not name.startswith(_OF_TESTS)}):
        return
    for _, command in _commands(ctx, ctx.find_root().command):
        known.update(p.envvar for p in command.params if isinstance(p.envvar, str))
    for name in sorted(given - known):
        hint = _suggestion(name, known, PREFIX)
        raise click.UsageError(f"the variable {name!r:.80} is not a setting{hint}")


def _take_settings(ctx: click.Context, _option: click.Parameter, file: str | None) -> None:
    _check_variables(ctx)
    if file is None:
        return
    if not file:
        raise click.BadParameter("must not be empty")
    path, commands = Path(file).expanduser(), server_commands(ctx)
    (own_table,) = (name for name, command in commands.items() if command is ctx.command)
    own = commands[own_table].settings
    entries = list(_entries(_read(path)))
    for table, key, _ in entries:
        _check_key(path, table, key, commands)
    # A key at the top is for each command that has it, and the command's own table goes over it.
    chosen = {
        key: value
        for wanted in ("", own_table)
        for table, key, value in entries
        if table == wanted and key in own
    }
    ctx.default_map = {str(own[k].name): _value(path, own[k], value) for k, value in chosen.items()}


def _read(path: Path) -> dict[str, Any]:
    import tomllib

    with path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise click.UsageError(f"{path} is over 1 MiB, too large for a settings file")
    try:
        is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        return tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"{path} is not valid TOML: {error}") from None


def _entries(values: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for key, value in values.items():
        if key and isinstance(value, dict):
            yield from ((key, *entry) for entry in value.items())
        else:
            yield "", key, value


def _check_key(path: Path, table: str, key: str, commands: dict[str, ServerCommand]) -> None:
    if table and table not in commands:
        hint = _suggestion(table, commands)
        raise click.UsageError(f"{path}: the table {table!r:.80} is not a server command{hint}")
    known = {k for name, c in commands.items() if table in ("", name) for k in c.settings}
    if key not in known:
        where = f" of {table}" if table else ""
        raise click.UsageError(
            f"{path}: {key!r:.80} is not a setting{where}{_suggestion(key, known)}"
        )


def _value(path: Path, option: click.Option, value: Any) -> Any:
    """As it would be typed, so that the option's own checks apply."""

    def typed(one: Any) -> str:
        if not isinstance(one, str | int | float) or isinstance(one, bool) != option.is_flag:
            kind = "true or false" if option.is_flag else "a string or a number"
            raise click.UsageError(f"{path}: {key_of(option)} must be {kind}, not {one!r:.80}")
        if option.metavar in _PATHS and one != "":
            return str(path.absolute().parent / Path(str(one)).expanduser())
        return str(one)

    if option.multiple:
        return [typed(one) for one in (value if isinstance(value, list) else [value])]
    if isinstance(value, list) and (option.metavar or "").endswith(",…"):
        return ",".join(map(typed, value))
    return typed(value)
