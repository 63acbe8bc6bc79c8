"""The import and export commands."""

from pathlib import Path

import click

from grainmesh.cli.options import Store, json_option, text_option, with_store, with_writer
from grainmesh.cli.text import counted, notice, print_json, say


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@with_writer
@text_option("--namespace", "-n", metavar="NAME", help="The namespace of grains that name none.")
@json_option
def import_(store: Store, file: Path, namespace: str | None, as_json: bool) -> None:
    """Import a .jsonl, .ndjson, .mg or .mgb file.

    The whole file is checked before anything is written. Running it again doubles nothing.
    """
    from grainmesh.cli.progress import shown_progress, wait_for_vectors
    from grainmesh.files import import_file
    from grainmesh_api.formats import format_of

    format_of(file)  # refused before a folder is made or a model is downloaded for it
    with store.open(embeds=True, creates=True) as db:
        with shown_progress() as progress:
            report = import_file(db, file, namespace=namespace, progress=progress)
        if as_json:
            print_json(report)
        else:
            say(f"Imported {counted(report.added, 'grain')} into {_named(report.namespaces)}.")
            for count, meaning in (
                (report.present, "Already there"),
                (report.refused, "Left out, having been forgotten"),
                (report.forgotten, "Forgotten, as the file says"),
                (report.conflicts, "Supersessions left out, since the store has another"),
                (report.protected, "Changes left out, since a policy or a lifecycle forbids them"),
                (report.unplaced, "Forgets left out for want of a namespace (give --namespace)"),
            ):
                if count:
                    say(f"{meaning}: {count:,}")
        wait_for_vectors(db, report.namespaces)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, readable=False, path_type=Path))
@with_store
@text_option("--namespace", "-n", metavar="NAME", help="Only this namespace; by default all.")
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


def _named(namespaces: list[str]) -> str:
    if len(namespaces) == 1:
        return f"the namespace {namespaces[0]!r}"
    return counted(len(namespaces), "namespace")
