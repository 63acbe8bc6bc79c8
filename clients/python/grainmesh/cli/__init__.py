"""The `grainmesh` command.

`--help` imports every command's module, so those import what is heavy inside the command.
"""

import os
import signal
import sys
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, NoReturn

import click

from grainmesh.cli.text import notice
from grainmesh_api.errors import Error

SECTIONS = {
    "Start here": {
        "demo": "grainmesh.cli.demo:demo",
        "serve": "grainmesh.cli.serve:serve",
        "mcp": "grainmesh.cli.mcp:mcp",
        "init": "grainmesh.cli.init:init",
    },
    "Grains": {
        "add": "grainmesh.cli.writes:add",
        "get": "grainmesh.cli.reads:get",
        "recall": "grainmesh.cli.reads:recall",
        "query": "grainmesh.cli.cal.commands:query",
        "shell": "grainmesh.cli.cal.commands:shell",
        "history": "grainmesh.cli.reads:history",
        "graph": "grainmesh.cli.graph:graph",
        "supersede": "grainmesh.cli.writes:supersede",
        "forget": "grainmesh.cli.writes:forget",
        "watch": "grainmesh.cli.watch:watch",
    },
    "Primitives": {
        "remember": "grainmesh.cli.primitives.remember:remember",
        "promote": "grainmesh.cli.primitives.remember:promote",
        "entity": "grainmesh.cli.primitives.lookups:entity",
        "reasoning": "grainmesh.cli.primitives.lookups:reasoning",
        "feedback": "grainmesh.cli.primitives.worth:feedback",
        "worth": "grainmesh.cli.primitives.worth:worth",
        "decay": "grainmesh.cli.primitives.worth:decay",
    },
    "Fleets": {
        "ballot": "grainmesh.cli.fleet.ballots:ballot",
        "action": "grainmesh.cli.fleet.actions:action",
        "goal": "grainmesh.cli.fleet.goals:goal",
        "task": "grainmesh.cli.fleet.tasks:task",
    },
    "Governance": {
        "set-status": "grainmesh.cli.governance.protection:set_status",
        "lift-hold": "grainmesh.cli.governance.protection:lift_hold",
        "consent": "grainmesh.cli.governance.consents:consent",
        "subject-report": "grainmesh.cli.governance.erasure:subject_report",
        "forget-subject": "grainmesh.cli.governance.erasure:forget_subject",
        "drop-namespace": "grainmesh.cli.governance.erasure:drop_namespace",
        "purge": "grainmesh.cli.purge:purge",
        "expiry": "grainmesh.cli.governance.expiry:expiry",
        "journal": "grainmesh.cli.governance.journal:journal",
    },
    "The store": {
        "namespaces": "grainmesh.cli.reads:namespaces",
        "import": "grainmesh.cli.transfers:import_",
        "export": "grainmesh.cli.transfers:export",
        "reindex": "grainmesh.cli.reindex:reindex",
        "verify": "grainmesh.cli.verify:verify",
        "backup": "grainmesh.cli.backup:backup",
        "check-backup": "grainmesh.cli.backup:check_backup",
        "restore": "grainmesh.cli.backup:restore",
    },
    "Access": {
        "token": "grainmesh.cli.access:token",
        "quota": "grainmesh.cli.access:quota_",
    },
    "Clusters": {
        "cluster": "grainmesh.cli.cluster:cluster",
        "router": "grainmesh.cli.serve:router",
        "node": "grainmesh.cli.replica:node",
        "member": "grainmesh.cli.replica:member",
    },
}
COMMANDS = {name: home for section in SECTIONS.values() for name, home in section.items()}


def _plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="grainmesh.commands")}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS | _plugins())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        if cmd_name in COMMANDS:
            command = resolve_name(COMMANDS[cmd_name])
        elif plugin := _plugins().get(cmd_name):
            command = plugin.load()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        names = self.list_commands(ctx)
        width = max(map(len, names))
        room = formatter.width - width - 4
        others = [name for name in names if name not in COMMANDS]
        for title, section in [*SECTIONS.items(), ("More", others)]:
            rows = [
                (name.ljust(width), command.get_short_help_str(room))
                for name in section
                if (command := self.get_command(ctx, name))
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = "A command's options follow its name, as in `grainmesh recall tea --data DIR`."
            raise click.UsageError(f"{error.format_message()} {hint}") from None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.exceptions.NoSuchCommand as error:  # click suggests only loaded commands
            names = self.list_commands(ctx)
            raise click.exceptions.NoSuchCommand(error.command_name, possibilities=names) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise click.Abort from None  # as click would, but without its blank line


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="grainmesh")
def grainmesh() -> None:
    """Shared long-term memory for fleets of AI agents.

    Most commands take --data DIR or --server HOST:PORT, after the command's name.
    """


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its log repeats the errors that we report
    # Unwinding closes the store and removes unfinished files, which the default action would not.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(grainmesh.main(prog_name="grainmesh", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.MissingParameter as error:
        hint = f" See `{error.ctx.command_path} --help`." if error.ctx else ""
        _fail(" ".join(error.format_message().split()).removesuffix(".") + "." + hint, 2)
    except click.ClickException as error:
        message = error.format_message()
        if message.startswith("Got unexpected extra argument"):  # click has no class for it
            message += ". Put text of several words in quotes."
        _fail(message, error.exit_code)
    except click.Abort:
        _fail("interrupted", 128 + signal.SIGINT)
    except Error as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)


def _fail(message: str, exit_code: int) -> NoReturn:
    notice(f"error: {message}")
    sys.exit(exit_code)
