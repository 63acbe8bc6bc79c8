"""The options that commands share."""

import functools
import os
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., None]

DATA_VARIABLE, SERVER_VARIABLE = "GRAINMESH_DATA", "GRAINMESH_SERVER"
IDENTITY_VARIABLE, TOKEN_VARIABLE = "GRAINMESH_IDENTITY", "GRAINMESH_TOKEN"


def _not_empty(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    """An empty value is mostly an unset shell variable, and must not stand for a default."""
    if value == "":
        raise click.BadParameter("must not be empty")
    return value


def _parsed(_context: click.Context, option: click.Parameter, text: str | None) -> Any:
    from grainmesh.cli.arguments import json_argument

    return json_argument(option.opts[0], text)


text_option = functools.partial(click.option, callback=_not_empty)
parsed_option = functools.partial(click.option, metavar="JSON", callback=_parsed)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
namespace_option = text_option(
    "--namespace", "-n", metavar="NAME", default="default", show_default=True, help="The namespace."
)
folder_option = text_option(
    "--data",
    metavar="DIR",
    required=True,
    envvar=DATA_VARIABLE,
    help=f"The data folder. [env: {DATA_VARIABLE}]",
)
embedder_option = text_option(
    "--embedder",
    metavar="MODEL",
    help="The embedding model: a Hugging Face name, a folder, https://HOST/v1#MODEL, or none. "
    "By default, the store's own, or MiniLM if it has none.",
)
qdrant_option = text_option(
    "--qdrant-url", metavar="URL", help="Search vectors on this Qdrant server."
)
ca_option = text_option(
    "--ca",
    metavar="FILE",
    envvar="GRAINMESH_CA",
    help="Use TLS, and trust this CA. [env: GRAINMESH_CA]",
)
token_file_option = text_option(
    "--token-file",
    metavar="FILE",
    envvar="GRAINMESH_TOKEN_FILE",
    help=f"The file with the server's token. [env: GRAINMESH_TOKEN_FILE or {TOKEN_VARIABLE}]",
)
cluster_tls_option = text_option(
    "--cluster-tls",
    metavar="DIR",
    envvar="GRAINMESH_CLUSTER_TLS",
    help="The folder of the cluster's certificate, for mutual TLS with nodes and etcd.",
)
fields_argument = click.argument("words", metavar="[FIELDS]...", nargs=-1)
primitive_option = click.option(
    "--primitive", metavar="NAME", help="Only grains of this primitive, such as decision."
)
type_option = click.option("--type", "type_name", metavar="TYPE", help="Only grains of this type.")
where_option = parsed_option(
    "--where", help='Only grains that pass this filter, such as {"importance": {"gt": 0.5}}.'
)
vector_option = parsed_option("--vector", help="The grain's vector, a list of numbers.")
reason_option = click.option("--reason", metavar="TEXT", default="", help="Why, for the record.")
justification_option = click.option(
    "--justification", metavar="TEXT", default="", help="Why; a soft-locked grain needs it."
)
limit_option = click.option(
    "--limit", metavar="N", type=click.IntRange(1, 10**12), help="List at most this many."
)


def chosen_token(token_file: str | None) -> str | None:
    from grainmesh_api.secrets import read_secret

    return read_secret(token_file) if token_file else os.getenv(TOKEN_VARIABLE, "").strip() or None


def addresses_option(name: str, help: str, *passed_as: str) -> Callable[[Command], Command]:
    return click.option(
        name, *passed_as, metavar="ADDRESS", multiple=True, help=f"{help} May be repeated."
    )
