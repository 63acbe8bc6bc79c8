"""The commands that change one grain."""

from typing import TYPE_CHECKING

import click

from grainmesh.cli import documents
from grainmesh.cli.options import Store, json_option, namespace_option, with_store
from grainmesh.cli.text import print_json, say

if TYPE_CHECKING:
    from grainmesh.client import Client

_vector_option = click.option(
    "--vector", metavar="JSON", help="The grain's vector, a list of numbers."
)


@click.command()
@click.argument("type_name", metavar="TYPE")
@click.argument("words", metavar="[FIELDS]...", nargs=-1)
@with_store
@namespace_option
@_vector_option
@json_option
def add(
    store: Store,
    type_name: str,
    words: tuple[str, ...],
    namespace: str,
    vector: str | None,
    as_json: bool,
) -> None:
    """Store a grain and print its address.

    FIELDS are name=value pairs, a JSON object, or - for a JSON object on standard input.

    \b
      grainmesh add belief subject=john relation=likes object=coffee --data mem
    """
    from grainmesh.cli.arguments import json_argument, parse_fields
    from grainmesh_api import codec, schema, values

    fields = parse_fields(schema.type_named(type_name), words)
    numbers = json_argument("--vector", vector)
    # A faulty grain is refused before a folder is made or a model is downloaded for it.
    codec.encode(type_name, fields, values.check_namespace(namespace))
    with store.open(embeds=True, creates=True) as db:
        address = db.add(type_name, fields, vector=numbers, namespace=namespace)
        _finish(store, db, address, namespace, as_json)


@click.command()
@click.argument("address")
@click.argument("words", metavar="FIELDS...", nargs=-1, required=True)
@with_store
@namespace_option
@_vector_option
@json_option
def supersede(
    store: Store,
    address: str,
    words: tuple[str, ...],
    namespace: str,
    vector: str | None,
    as_json: bool,
) -> None:
    """Replace a grain with a changed version.

    FIELDS are those that change, written as for add. A null in a JSON object removes a field.
    """
    from grainmesh.cli.arguments import json_argument, parse_fields
    from grainmesh_api.schema import type_of

    numbers = json_argument("--vector", vector)
    with store.open(embeds=True) as db:
        changes = parse_fields(type_of(db.get(address, namespace=namespace).blob[2]), words)
        successor = db.supersede(address, changes, vector=numbers, namespace=namespace)
        _finish(store, db, successor, namespace, as_json)


def _finish(store: Store, db: "Client", address: str, namespace: str, as_json: bool) -> None:
    """The address comes first, since the grain is stored even if its vector then fails."""
    from grainmesh.cli.progress import wait_for_vectors

    grain = db.get(address, namespace=namespace)
    if as_json:
        print_json(documents.of_grain(grain))
    else:
        say(address)
    if store.data:
        wait_for_vectors(db, [grain.namespace])


@click.command()
@click.argument("address")
@with_store
@namespace_option
@json_option
def forget(store: Store, address: str, namespace: str, as_json: bool) -> None:
    """Remove a grain for good. Its other versions stay."""
    with store.open() as db:
        db.forget(address, namespace=namespace)
    if as_json:
        print_json({"hash": address, "namespace": namespace, "forgotten": True})
    else:
        say(f"Forgot {address}")
