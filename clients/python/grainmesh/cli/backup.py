"""The commands backup, check-backup and restore."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from grainmesh.cli.cluster_access import cells_of, folder_of, is_cluster_folder
from grainmesh.cli.options import json_option, text_option
from grainmesh.cli.store import Store, require_store, with_cluster, with_place
from grainmesh.cli.text import counted, notice, print_json, say
from grainmesh.cli.times import time_text
from grainmesh_api.errors import InvalidArgument

if TYPE_CHECKING:
    from grainmesh_router.backup.archive import Kind, Summary
    from grainmesh_router.backup.restoring import Plan, Restored
    from grainmesh_router.backup.sources import Source


def _folder(_context: click.Context, _parameter: click.Parameter, value: str) -> Path:
    if not value:
        raise click.BadParameter("must not be empty")
    if (path := folder_of(value)).exists() and not path.is_dir():
        raise click.BadParameter(f"{value} is not a folder")
    return path


def _described(summary: Summary) -> str:
    from rich import filesize

    things = counted(summary.grains, "grain" if summary.kind == "backup" else "tombstone")
    return (
        f"{things} in {counted(summary.namespaces, 'namespace')}, as of "
        f"{time_text(summary.began_ms // 1000 * 1000)} ({filesize.decimal(summary.size_bytes)})"
    )


@contextmanager
def _source_of(store: Store) -> Iterator[Source]:
    from grainmesh_api.addresses import parse_list
    from grainmesh_router.backup import sources

    with ExitStack() as stack:
        if store.data and is_cluster_folder(store.data):
            yield sources.of_cells(stack.enter_context(cells_of(store)))
        elif store.data:
            require_store(store.data)
            yield stack.enter_context(sources.of_folder(folder_of(store.data)))
        else:
            channels = map(store.channel, parse_list(store.server, "server"))
            yield sources.of_servers([stack.enter_context(closing(c)) for c in channels])


@click.command()
@click.argument("dest", callback=_folder)
@with_place
@click.option(
    "--keep",
    metavar="N",
    type=click.IntRange(1),
    help="Write a dated folder in DEST, and then delete all but the newest N.",
)
@click.option(
    "--tombstones-only",
    is_flag=True,
    help="Copy only what was erased or revoked, without content, for `restore --tombstones`.",
)
@json_option
def backup(
    store: Store, dest: Path, keep: int | None, tombstones_only: bool, as_json: bool
) -> None:
    """Copy the whole store to the folder DEST, while it serves."""
    from grainmesh.cli.progress import shown_progress
    from grainmesh_router.backup import taking

    kind: Kind = "tombstones" if tombstones_only else "backup"
    with _source_of(store) as source, shown_progress() as progress:

        def tell(done: int, total: int) -> None:
            progress("copying", done, total)

        if keep:
            summary, deleted = taking.take_dated(source, dest, kind, keep, tell)
        else:
            summary, deleted = taking.take(source, dest, kind, tell), []
    for path in deleted:
        notice(f"Deleted {path}.")
    print_json(summary) if as_json else say(f"{summary.path} has {_described(summary)}.")


@click.command("check-backup")
@click.argument("source", callback=_folder)
@json_option
def check_backup(source: Path, as_json: bool) -> None:
    """Check every byte of a backup, without restoring it.

    If SOURCE holds dated backups, the newest is checked.
    """
    from grainmesh.cli.progress import shown_progress
    from grainmesh_router.backup import checking, places
    from grainmesh_router.backup.archive import Archive

    archive = Archive(places.find(source, "backup", "tombstones"))
    with shown_progress() as progress:
        checking.check(archive, lambda done, total: progress("checking", done, total))
    summary = archive.summary
    print_json(summary) if as_json else say(f"{summary.path} is whole: {_described(summary)}.")


@click.command()
@click.argument("source", callback=_folder)
@with_cluster
@text_option(
    "--tombstones",
    metavar="DIR",
    help="A later `backup --tombstones-only`. What it has erased or revoked stays out.",
)
@click.option("--no-tokens", is_flag=True, help="Leave out the backup's tokens and quotas.")
@text_option(
    "--scratch",
    metavar="DIR",
    help="Where to unpack the backup for a cluster. By default, the system's temporary folder.",
)
@json_option
def restore(
    store: Store,
    source: Path,
    tombstones: str | None,
    no_tokens: bool,
    scratch: str | None,
    as_json: bool,
) -> None:
    """Restore a backup into a new folder or an empty cluster.

    The cluster may be of any size. If SOURCE holds dated backups, the newest is taken. If the
    command is interrupted, run it again.
    """
    from grainmesh_router.backup import places
    from grainmesh_router.backup.archive import Archive
    from grainmesh_router.backup.restoring import Plan

    plan = Plan(
        Archive(places.find(source, "backup")),
        Archive(places.find(folder_of(tombstones), "tombstones")) if tombstones else None,
        with_tokens=not no_tokens,
    )
    for archive in plan.archives:
        notice(f"{archive.path} has {_described(archive.summary)}.")
    done = _carry_out(plan, store, folder_of(scratch) if scratch else None)
    if done.uncovered:
        unknown = counted(done.uncovered, "namespace")
        notice(f"warning: the tombstones know nothing of {unknown} in the backup")
    if as_json:
        print_json(done)
    elif done.was_there:
        say("The cluster was restored from this backup already.")
    else:
        erased = f" The tombstones kept out {counted(done.erased, 'grain')}." if tombstones else ""
        tokens = f", with {counted(done.tokens, 'token')}" if done.tokens else ""
        grains, names = counted(done.grains, "grain"), counted(done.namespaces, "namespace")
        say(f"Restored {grains} in {names}{tokens}.{erased}")


def _carry_out(plan: Plan, store: Store, scratch: Path | None) -> Restored:
    from grainmesh.cli.progress import shown_progress
    from grainmesh_router.backup import restoring

    with shown_progress() as progress:
        if store.data and not is_cluster_folder(store.data):
            return restoring.into_folder(plan, folder_of(store.data), progress)
        try:
            with cells_of(store) as cells:
                return restoring.into_cluster(plan, cells, scratch, progress)
        except InvalidArgument as error:
            if error.reason != "ERR_NO_CLUSTER":
                raise
            cause = "this is a single server; restore into a new folder with --data, and serve that"
            raise InvalidArgument(cause, reason=error.reason) from None
