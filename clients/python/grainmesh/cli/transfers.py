"""The import and export commands."""

from pathlib import Path

import click

from grainmesh.cli.options import json_option, text_option
from grainmesh.cli.store import Store, with_store, with_writer
from grainmesh.cli.text import counted, notice, print_json, say


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@with_writer
@text_option(
    "--namespace",
    "-n",
    metavar="NAME",
    help="The namespace of grains that name none. For mem0 and Engrava, it may have {owner}.",
)
@click.option(
    "--together", is_flag=True, help="Put all of mem0's or Engrava's users in one namespace."
)
@json_option
def import_(store: Store, file: Path, namespace: str | None, together: bool, as_json: bool) -> None:
    """Import grains from a file.

    FILE is .jsonl, .ndjson, .mg or .mgb, or a file from mem0 or Engrava. All of it is checked
    before anything is written, and importing it again doubles nothing.
    """
    from grainmesh.cli.progress import shown_progress, wait_for_vectors
    from grainmesh.files import import_file
    from grainmesh_api.formats import format_of
    from grainmesh_api.formats.moving import reader_of

    is_foreign = reader_of(file) is not None
    if not is_foreign:
        format_of(file)  # refused before a folder is made or a model is downloaded for it
    with store.open(embeds=True, creates=True) as db:
        with shown_progress() as progress:
            report = import_file(
                db, file, namespace=namespace, together=together, progress=progress
            )
        if as_json:
            print_json(report)
        else:
            into = _named(report.namespaces, show_one=is_foreign)
            say(f"Imported {counted(report.added, 'grain')} into {into}.")
            for count, meaning in (
                (report.present, "Already there"),
                (report.updated, "Changed since an earlier import, and now new versions"),
                (report.refused, "Left out, having been forgotten"),
                (report.forgotten, "Forgotten, as the file says"),
                (report.conflicts, "Supersessions left out, since the store has another"),
                (report.protected, "Changes left out, since a policy or a lifecycle forbids them"),
                (report.unplaced, "Forgets left out for want of a namespace (give --namespace)"),
            ):
                if count:
                    say(f"{meaning}: {count:,}")
            for lost in report.left_out:
                say(f"{lost.what}: {lost.count:,}, first at {lost.places[0]}")
        wait_for_vectors(db, report.namespaces)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, readable=False, path_type=Path))
@with_store
@text_option("--namespace", "-n", metavar="NAME", help="Only this namespace. By default, all.")
@json_option
def export(store: Store, file: Path, namespace: str | None, as_json: bool) -> None:
    """Export to a .jsonl, .ndjson, .mg or .mgb file."""
    from grainmesh.cli.progress import shown_progress
    from grainmesh.files import export_file

    with store.open() as db, shown_progress() as progress:
        report = export_file(db, file, namespace=namespace, progress=progress)
    if as_json:
        print_json(report)
    else:
        tombstones = f" and {counted(report.forgotten, 'tombstone')}" if report.forgotten else ""
        contents = counted(report.grains, "grain") + tombstones
        say(f"Exported {contents} from {_named(report.namespaces)} to {file}.")
    if report.vectors_left_out:
        vectors = counted(report.vectors_left_out, "caller-given vector")
        notice(f"Left out {vectors}: {file.suffix} has no place for vectors, and .jsonl has.")


def _named(namespaces: list[str], show_one: bool = False) -> str:
    if len(namespaces) == 1:
        return f"the namespace {namespaces[0]!r}"
    example = f", such as {namespaces[0]!r}" if show_one and namespaces else ""
    return counted(len(namespaces), "namespace") + example
