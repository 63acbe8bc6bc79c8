"""The consent commands."""

from typing import Any

import click

from grainmesh.cli.confirmation import confirm, yes_option
from grainmesh.cli.options import fields_argument, reason_option, text_option
from grainmesh.cli.store import Store, reading, writing
from grainmesh.cli.text import print_json, say
from grainmesh.cli.times import TIME
from grainmesh.cli.writes import print_written


@click.group()
def consent() -> None:
    """Grant, withdraw and check what a subject allows."""


@consent.command()
@click.argument("subject")
@click.argument("grantee")
@fields_argument
@click.option(
    "--scope", multiple=True, required=True, help="What is allowed, such as store. May be repeated."
)
@click.option(
    "--purpose", "purposes", multiple=True, help="Only for this purpose. May be repeated."
)
@click.option("--valid-from", type=TIME, help="It starts then, such as 2027-01-15T10:00Z.")
@click.option("--valid-to", type=TIME, help="It ends then.")
@writing
def grant(
    store: Store,
    words: tuple[str, ...],
    purposes: tuple[str, ...],
    namespace: str,
    as_json: bool,
    **terms: Any,
) -> None:
    """Record a consent and print its address.

    A grain rests on it by having that address as its processing_basis.
    """
    from grainmesh.cli.arguments import fields_of

    fields = fields_of("consent", words)
    with store.open(creates=True) as db:
        granted = db.consents.grant(
            purposes=purposes or None, fields=fields, namespace=namespace, **terms
        )
        print_written(db, granted, namespace, as_json)


@consent.command()
@click.argument("address")
@reason_option
@yes_option
@writing
def withdraw(
    store: Store, address: str, reason: str, yes: bool, namespace: str, as_json: bool
) -> None:
    """Withdraw a consent for good.

    The grains that rest on it are no longer returned, and its consent_cascade grains are erased.
    """
    with store.open() as db:
        if not yes:
            confirm("Withdraw it for good, and hide or erase the grains that rest on it?")
        withdrawal = db.consents.withdraw(address, reason=reason, namespace=namespace)
        print_written(db, withdrawal, namespace, as_json)


@consent.command()
@click.argument("subject")
@click.argument("grantee")
@text_option("--scope", required=True, help="What the grantee would do, such as store.")
@text_option("--purpose", help="What it would be done for.")
@reading
def check(store: Store, namespace: str, as_json: bool, **asked: Any) -> None:
    """Tell whether SUBJECT now allows GRANTEE a scope.

    Exits with 1 if not.
    """
    with store.open() as db:
        permission = db.consents.check(namespace=namespace, **asked)
    if as_json:
        print_json({"allowed": bool(permission), "consent": permission.consent})
    else:
        say(f"allowed by {permission.consent}" if permission else "not allowed")
    if not permission:
        raise click.exceptions.Exit(1)
