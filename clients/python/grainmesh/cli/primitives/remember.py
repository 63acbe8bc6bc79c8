"""The remember commands, one for each primitive, and promotion."""

from collections.abc import Callable
from typing import Any

import click

from grainmesh.cli.fleet.tasks import create as create_task
from grainmesh.cli.options import Command, addresses_option, fields_argument, vector_option
from grainmesh.cli.store import Store, writing
from grainmesh.cli.times import TIME
from grainmesh.cli.writes import finish_writing

_Parameter = Callable[[Command], Command]
_argument = click.argument


def _text(flag: str, help: str) -> _Parameter:
    return click.option(flag, metavar="TEXT", help=help)


def _texts(flag: str, name: str, help: str, required: bool = False) -> _Parameter:
    return click.option(
        flag,
        name,
        metavar="TEXT",
        multiple=True,
        required=required,
        help=f"{help} May be repeated.",
    )


def _time(flag: str, help: str) -> _Parameter:
    return click.option(flag, type=TIME, help=help)


# Each parameter has the name of an argument of the SDK's method.
_COMMANDS: dict[str, tuple[str, list[_Parameter]]] = {
    "fact": (
        "Store something that is true.",
        [_argument("subject"), _argument("relation"), _argument("object")],
    ),
    "decision": (
        "Store a policy or choice.",
        [
            _argument("subject"),
            _argument("choice"),
            _text("--rationale", "Why it was made."),
            _texts("--alternative", "alternatives", "What it passed over."),
        ],
    ),
    "episode": (
        "Store something that went on for a while.",
        [
            _argument("summary"),
            _time("--start", "When it began."),
            _time("--end", "When it ended."),
            addresses_option("--fact", "A fact that it gave rise to.", "facts"),
        ],
    ),
    "entity": (
        "Store a person, organization, project, place or other thing.",
        [
            _argument("name"),
            click.option(
                "--kind", default="thing", show_default=True, help="What it is, such as person."
            ),
            _texts("--alias", "aliases", "Another name."),
        ],
    ),
    "strategy": (
        "Store a rule: on WHEN, do DO.",
        [_argument("when"), _argument("do")],
    ),
    "workflow": (
        "Store a recipe of several steps.",
        [
            _argument("name"),
            _texts("--step", "steps", "The next step.", required=True),
            _texts("--checkpoint", "checkpoints", "A step after which a run can be taken up."),
        ],
    ),
    "skill": (
        "Store a capability, as a prompt template.",
        [_argument("name"), _argument("template"), _text("--description", "What it does.")],
    ),
    "event": (
        "Store something that happened at one moment.",
        [
            _argument("content"),
            _text("--source", "Who told of it."),
            _time("--at", "When it happened."),
        ],
    ),
    "reasoning": (
        "Store a chain of thought, to be found by its question.",
        [
            _argument("question"),
            _argument("conclusion"),
            _text("--thinking", "The steps that led to it."),
            addresses_option("--premise", "A grain that it rests on.", "premises"),
        ],
    ),
    "hyperedge": (
        "Join three or more grains that belong together.",
        [_argument("label"), addresses_option("--member", "The next member.", "members")],
    ),
}


def _command(primitive: Any, help: str, parameters: list[_Parameter]) -> click.Command:
    def run(
        store: Store, words: tuple[str, ...], namespace: str, as_json: bool, **terms: Any
    ) -> None:
        from grainmesh import primitives
        from grainmesh.cli.arguments import fields_of
        from grainmesh_api.primitives import HOMES

        terms |= {"fields": fields_of(HOMES[primitive], words), "namespace": namespace}
        # The first step checks the grain, before a folder is made or a model is downloaded for it.
        next(getattr(primitives, primitive)(**terms))
        with store.open(embeds=True, creates=primitive != "hyperedge") as db:
            finish_writing(
                store, db, getattr(db.primitives, primitive)(**terms), namespace, as_json
            )

    command = fields_argument(writing(run))
    for parameter in reversed([*parameters, *[vector_option] * (primitive != "hyperedge")]):
        command = parameter(command)
    return click.command(primitive, help=help)(command)


@click.group(commands={name: _command(name, *terms) for name, terms in _COMMANDS.items()})
def remember() -> None:
    """Store a fact, a decision or another primitive.

    Each prints the new address. FIELDS are other fields of the grain, written as for add.

    \b
      grainmesh remember decision database postgres --rationale "we know it" --data mem
    """


remember.add_command(create_task, "task")


@click.command()
@click.argument("address")
@click.argument("primitive")
@fields_argument
@writing
def promote(
    store: Store,
    address: str,
    primitive: str,
    words: tuple[str, ...],
    namespace: str,
    as_json: bool,
) -> None:
    """Supersede a fact with a version that is another primitive.

    \b
      grainmesh promote ADDRESS strategy trigger="deploy fails" steps='["roll back"]'
    """
    from grainmesh.cli.arguments import fields_of
    from grainmesh_api.primitives import HOMES, primitive_named

    wanted = primitive_named(primitive)
    fields = fields_of(HOMES[wanted], words)
    with store.open(embeds=True) as db:
        successor = db.primitives.promote(address, wanted, fields, namespace=namespace)
        finish_writing(store, db, successor, namespace, as_json)
