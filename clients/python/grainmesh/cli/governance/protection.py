"""The commands that change a grain's standing, and not the grain."""

from typing import TYPE_CHECKING

import click

from grainmesh.cli.options import justification_option, text_option
from grainmesh.cli.store import Store, writing
from grainmesh.cli.text import print_json, say
from grainmesh.cli.writes import print_written

if TYPE_CHECKING:
    from grainmesh_api.governance import Verification

STATUSES = click.Choice(["unverified", "verified", "contested", "retracted"])


@click.command()
@click.argument("address")
@click.argument("status", metavar="STATUS", type=STATUSES)
@justification_option
@writing
def set_status(
    store: Store,
    address: str,
    status: Verification,
    justification: str,
    namespace: str,
    as_json: bool,
) -> None:
    """Set a grain's verification status.

    STATUS is verified, contested, retracted or unverified. The grain's policy must allow it.
    """
    with store.open() as db:
        db.set_verification(address, status, justification=justification, namespace=namespace)
    if as_json:
        print_json({"hash": address, "namespace": namespace, "verification_status": status})
    else:
        say(f"Marked {address} as {status}")


@click.command()
@click.argument("address")
@text_option("--reason", metavar="TEXT", required=True, help="Why, for the record.")
@writing
def lift_hold(store: Store, address: str, reason: str, namespace: str, as_json: bool) -> None:
    """Lift a grain's hold and retention policy, on the record.

    Prints the address of the grain that records who lifted it, and why.
    """
    store.require_identity("the administrator")
    with store.open() as db:
        print_written(db, db.lift_hold(address, reason, namespace=namespace), namespace, as_json)
