"""The commands that change one grain."""

from typing import TYPE_CHECKING

import click

from grainmesh.cli.options import fields_argument, justification_option, vector_option
from grainmesh.cli.store import Store, writing
from grainmesh.cli.text import print_json, say
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh.client import Client


@click.command()
@click.argument("type_name", metavar="TYPE")
@fields_argument
@vector_option
@writing
def add(
    store: Store,
    type_name: str,
    words: tuple[str, ...],
    namespace: str,
    vector: list[float] | None,
    as_json: bool,
) -> None:
    """Store a grain and print its address.

    FIELDS are name=value pairs, a JSON object, or - for a JSON object on standard input.

    \b
      grainmesh add belief subject=john relation=likes object=coffee --data mem
    """
    from grainmesh.cli.arguments import fields_of
    from grainmesh_api import codec, values

    fields = fields_of(type_name, words)
    # A faulty grain is refused before a folder is made or a model is downloaded for it.
    codec.encode(type_name, fields, values.check_namespace(namespace))
    with store.open(embeds=True, creates=True) as db:
        address = db.add(type_name, fields, vector=vector, namespace=namespace)
        finish_writing(store, db, address, namespace, as_json)


@click.command()
@click.argument("address")
@click.argument("words", metavar="FIELDS...", nargs=-1, required=True)
@vector_option
@writing
def supersede(
    store: Store,
    address: str,
    words: tuple[str, ...],
    namespace: str,
    vector: list[float] | None,
    as_json: bool,
) -> None:
    """Replace a grain with a new version, and print its address.

    FIELDS are those that change, written as for add. A null in a JSON object removes a field.
    """
    from grainmesh.cli.arguments import changes_to

    with store.open(embeds=True) as db:
        changes = changes_to(db.get(address, namespace=namespace), words)
        successor = db.supersede(address, changes, vector=vector, namespace=namespace)
        finish_writing(store, db, successor, namespace, as_json)


def print_written(db: Client, address: str, namespace: str, as_json: bool) -> None:
    """A new grain's address alone, so that a script can pass it on, or the grain as JSON."""
    if as_json:
        print_json(documents.of_grain(db.get(address, namespace=namespace)))
    else:
        say(address)


def finish_writing(store: Store, db: Client, address: str, namespace: str, as_json: bool) -> None:
    """The address comes first, since the grain is stored even if its vector then fails."""
    from grainmesh.cli.progress import wait_for_vectors
    from grainmesh_api.values import check_namespace

    print_written(db, address, namespace, as_json)
    if store.data:
        wait_for_vectors(db, [check_namespace(namespace)])


@click.command()
@click.argument("address")
@justification_option
@writing
def forget(store: Store, address: str, justification: str, namespace: str, as_json: bool) -> None:
    """Remove a grain for good.

    Its other versions stay, and its bytes stay in files until a purge.
    """
    with store.open() as db:
        db.forget(address, justification=justification, namespace=namespace)
    if as_json:
        print_json({"hash": address, "namespace": namespace, "forgotten": True})
    else:
        say(f"Forgot {address}")
