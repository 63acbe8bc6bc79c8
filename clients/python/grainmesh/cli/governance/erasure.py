"""The commands that find and erase all of a subject's grains, or a namespace's."""

from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from grainmesh.cli.confirmation import confirm, yes_option
from grainmesh.cli.options import Command, json_option
from grainmesh.cli.store import Store, reading, with_writer, writing
from grainmesh.cli.text import counted, print_json, say
from grainmesh_api import documents

if TYPE_CHECKING:
    from grainmesh.governance import Erasure, SubjectReport


def _selecting(command: Command) -> Command:
    mentions = click.option(
        "--mentions", is_flag=True, help="Also the grains that have the name anywhere."
    )
    everywhere = click.option("--all-namespaces", is_flag=True, help="In every namespace.")
    return click.argument("subject")(mentions(everywhere(command)))


def _place(selector: dict[str, Any]) -> str:
    """Where the selector looks. The SDK cannot tell `-n default` from no namespace."""
    if not selector["all_namespaces"]:
        return f"the namespace {selector['namespace']!r}"
    if click.get_current_context().get_parameter_source("namespace") is ParameterSource.COMMANDLINE:
        raise click.UsageError("give --namespace or --all-namespaces, not both")
    return "all namespaces"


@click.command()
@_selecting
@reading
def subject_report(store: Store, subject: str, as_json: bool, **selector: Any) -> None:
    """Show all that the store holds on a subject.

    These are the grains that forget-subject would find with the same options.
    """
    from msgspec.structs import asdict

    from grainmesh.cli import tables

    place = _place(selector)
    with store.open() as db:
        report = db.report_subject(subject, **selector)
    if as_json:
        print_json(asdict(report) | {"grains": [documents.of_grain(g) for g in report.grains]})
        return
    say(f"Found {counted(report.count, 'grain')} on {subject!r} in {place}.")
    for name in dict.fromkeys(grain.namespace for grain in report.grains):
        _heading(f"In the namespace {name!r}:")
        own = (grain for grain in report.grains if grain.namespace == name)
        tables.show_grains("number", ((str(n), grain) for n, grain in enumerate(own, 1)))
    _show_remains(report)


@click.command()
@_selecting
@yes_option
@writing
def forget_subject(store: Store, subject: str, yes: bool, as_json: bool, **selector: Any) -> None:
    """Erase every grain about a subject, for good.

    That is every version of every grain whose subject, object, user_id or subject_did it is,
    unless a hold or a retention policy keeps it.
    """
    place = _place(selector)
    with store.open() as db:
        if not yes:
            report = db.report_subject(subject, **selector)
            doomed = counted(report.count - len(report.kept), "grain")
            confirm(f"Erase {doomed} on {subject!r} in {place}, for good?")
        erasure = db.forget_subject(subject, **selector)
    if as_json:
        print_json(erasure)
        return
    say(f"Erased {counted(erasure.count, 'grain')} in {place}.")
    _show_addresses("Erased:", erasure.erased, erasure)
    _show_remains(erasure)


@click.command()
@click.argument("name")
@yes_option
@with_writer
@json_option
def drop_namespace(store: Store, name: str, yes: bool, as_json: bool) -> None:
    """Erase every grain of a namespace, for good.

    Its journal stays, and so does what a hold or a retention policy keeps.
    """
    with store.open() as db:
        if not yes:
            grains = sum(n.grains + n.superseded for n in db.namespaces() if n.name == name)
            confirm(f"Erase the namespace {name!r} with its {counted(grains, 'grain')}, for good?")
        erasure = db.drop_namespace(name)
    if as_json:
        print_json(erasure)
        return
    say(f"Erased {counted(erasure.count, 'grain')} in the namespace {name!r}.")
    _show_remains(erasure)


def _show_remains(report: Erasure | SubjectReport) -> None:
    if report.kept:
        _heading("Kept from erasure:")
    for kept in report.kept:
        source = "" if kept.by == kept.hash else f" of {kept.by}"
        say(f"{kept.hash}  {report.namespaces[kept.hash]}  {kept.reason}{source}")
    _show_addresses(
        "Derived from these or linked to them, and left intact:", report.derived, report
    )


def _show_addresses(title: str, addresses: list[str], report: Erasure | SubjectReport) -> None:
    if addresses:
        _heading(title)
    for address in addresses:
        say(f"{address}  {report.namespaces[address]}")


def _heading(title: str) -> None:
    say("")
    say(title)
