"""The options that give a ballot a write to carry."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from grainmesh.cli.governance.protection import STATUSES
from grainmesh.cli.options import Command, text_option

if TYPE_CHECKING:
    from grainmesh import CarriedWrite, Client
    from grainmesh_api.governance import Verification


@dataclass(frozen=True)
class Carried:
    add: str | None
    supersede: str | None
    forget: str | None
    set_status: tuple[str, Verification] | None
    words: tuple[str, ...]

    def __post_init__(self) -> None:
        if sum(map(bool, (self.add, self.supersede, self.forget, self.set_status))) > 1:
            raise click.UsageError("give only one of --add, --supersede, --forget and --set-status")
        if bool(self.words) != bool(self.add or self.supersede):
            raise click.UsageError("--field is needed with --add or --supersede, and only then")

    def write(self, db: Client, namespace: str) -> CarriedWrite | None:
        from grainmesh import CarriedWrite
        from grainmesh.cli.arguments import changes_to, fields_of

        if self.add:
            return CarriedWrite.add(self.add, fields_of(self.add, self.words))
        if self.supersede:
            old = db.get(self.supersede, namespace=namespace)
            return CarriedWrite.supersede(old.hash, changes_to(old, self.words))
        if self.forget:
            return CarriedWrite.forget(self.forget)
        return CarriedWrite.set_verification(*self.set_status) if self.set_status else None


def with_carried_write(command: Command) -> Command:
    """Adds the options, and passes what they say as `carried`."""

    @text_option("--add", metavar="TYPE", help="If it passes, add a grain of this type.")
    @text_option("--supersede", metavar="ADDRESS", help="If it passes, change this grain.")
    @click.option(
        "--field",
        "-f",
        "words",
        metavar="NAME=VALUE",
        multiple=True,
        help="A field for --add or --supersede, or a JSON object of them. May be repeated.",
    )
    @text_option("--forget", metavar="ADDRESS", help="If it passes, forget this grain.")
    @click.option(
        "--set-status",
        metavar="ADDRESS STATUS",
        type=(str, STATUSES),
        help="If it passes, give this grain that verification status.",
    )
    @functools.wraps(command)
    def run(**given: Any) -> None:
        carried = Carried(**{name: given.pop(name) for name in Carried.__dataclass_fields__})
        command(carried=carried, **given)

    return run
