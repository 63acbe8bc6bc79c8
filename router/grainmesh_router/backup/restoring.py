"""Restores a backup into a new data folder or an empty cluster."""

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from grainmesh_api import messages
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_api.slots import SLOTS, first_slot
from grainmesh_api.v1 import cluster_pb2 as pb
from grainmesh_api.v1.service_pb2 import ListNamespacesRequest
from grainmesh_node import clock, offline
from grainmesh_node.access import registry
from grainmesh_node.access.cluster import SharedCatalog
from grainmesh_node.cell import proposals
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.storage import folder as data_folder
from grainmesh_node.storage import keys, touched
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import sync_folder
from grainmesh_node.storage.namespace import namespaces
from grainmesh_router.admin import adoption, balancing
from grainmesh_router.backup import places, staging
from grainmesh_router.backup.archive import Archive
from grainmesh_router.backup.staging import Progress


class Restored(msgspec.Struct):
    backup: str
    tombstones: str | None
    namespaces: int = 0
    grains: int = 0
    erased: int = 0  # grains that the tombstones kept out
    uncovered: int = 0  # namespaces that the tombstones know nothing of
    tokens: int = 0
    was_there: bool = False  # an earlier run had finished


@dataclass(frozen=True)
class Plan:
    backup: Archive
    tombstones: Archive | None = None
    with_tokens: bool = True

    def __post_init__(self) -> None:
        if self.backup.manifest.kind != "backup":
            raise InvalidArgument(
                f"{self.backup.path} has only tombstones; give it as --tombstones"
            )
        if self.tombstones and self.tombstones.manifest.kind != "tombstones":
            cause = f"{self.tombstones.path} is a backup; `backup --tombstones-only` exports them"
            raise InvalidArgument(cause, field="tombstones")

    @property
    def archives(self) -> list[Archive]:
        return [self.backup, *filter(None, [self.tombstones])]

    def access(self) -> pb.Access | None:
        """The latest tokens and quotas that are known, so that none revoked by then comes back."""
        having = [a for a in self.archives if self.with_tokens and a.catalog.HasField("access")]
        return max(having, key=lambda a: a.manifest.began_ms).catalog.access if having else None

    def result(self) -> Restored:
        return Restored(
            str(self.backup.path), str(self.tombstones.path) if self.tombstones else None
        )

    def stage(self, database: Database, now_ms: int, progress: Progress) -> Restored:
        restored = self.result()
        staging.load(database, self.backup, now_ms, progress)
        if self.tombstones:
            restored.uncovered = staging.count_uncovered(database, self.backup, self.tombstones)
            restored.erased = staging.erase(database, self.tombstones, progress)
        staging.fire_timers(database)
        with database.latest() as snapshot:
            for reader in namespaces(snapshot):
                restored.namespaces += 1
                restored.grains += reader.load_state().total
        return restored


def _occupied(cause: str) -> InvalidArgument:
    return InvalidArgument(cause, reason="ERR_OCCUPIED")


def into_folder(plan: Plan, path: Path, progress: Progress = lambda *_: None) -> Restored:
    """Nothing opens the folder for as long as it has the one in which the work is done."""
    work = path / data_folder.RESTORING
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with places.locked(path):
        data_folder.check_format(path)
        if work.is_dir():
            _undo(path)
        if places.contents(path):
            raise _occupied(f"{path} is not empty; restore into a new folder")
        work.mkdir(mode=0o700)
        sync_folder(path)
        try:
            with offline.open_database(work) as database:
                restored = plan.stage(database, clock.wall_ms(), progress)
                _finish_store(database, plan, restored)
            for name in (data_folder.ROCKSDB, data_folder.FORMAT_FILE):
                (work / name).rename(path / name)
            sync_folder(path)
        except BaseException:
            _undo(path)
            raise
        shutil.rmtree(work)
        sync_folder(path)
        sync_folder(path.parent)
    return restored


def _undo(path: Path) -> None:
    shutil.rmtree(path / data_folder.ROCKSDB, ignore_errors=True)
    (path / data_folder.FORMAT_FILE).unlink(missing_ok=True)
    shutil.rmtree(path / data_folder.RESTORING)


def _finish_store(database: Database, plan: Plan, restored: Restored) -> None:
    if (access := plan.access()) is not None:
        offline.write_catalog(database, pb.Catalog(version=1, access=access))
        restored.tokens = len(access.tokens)
    last_erasure = touched.number_at(database, keys.LAST_ERASURE)
    if plan.tombstones or last_erasure:
        database.scrub(_wait_until)
        database.write({keys.PURGED: last_erasure.to_bytes(8)})
    database.sync()


def _wait_until(is_reached: Callable[[], bool]) -> None:
    while not is_reached():
        time.sleep(0.01)


def into_cluster(
    plan: Plan, cells: Cells, scratch: Path | None = None, progress: Progress = lambda *_: None
) -> Restored:
    """The catalog notes which restore is under way, and that one may be run again."""
    cells.refresh()
    wanted = pb.Restoration(
        id="+".join(archive.id for archive in plan.archives),
        source=" with ".join(archive.path.name for archive in plan.archives),
        time_ms=cells.client(0).ask("GetStatus", pb.GetStatusRequest()).wall_ms,
    )
    # A new cluster is still sharing out its slots.
    balancing.await_moves(cells, lambda left, doing: progress(doing, max(SLOTS - left, 0), SLOTS))
    earlier = cells.catalog.restoration
    if earlier.id == wanted.id:
        if earlier.finished:
            return msgspec.structs.replace(plan.result(), was_there=True)
        wanted.time_ms = earlier.time_ms
    else:
        _check_empty(cells)
    access = plan.access()
    if access is not None and not cells.catalog.HasField("access"):
        raise InvalidArgument(
            "the backup's store had tokens, and this cluster is open to all; start it with "
            "--admin-token-file, or give --no-tokens",
            reason="ERR_TOKENS_OFF",
        )
    proposals.check_clock(plan.backup.manifest.clock_ms, wanted.time_ms)

    def begin(catalog: pb.Catalog) -> None:
        if catalog.restoration.id not in ("", wanted.id):
            raise _occupied(f"a restore of {catalog.restoration.source} has just begun")
        catalog.restoration.CopyFrom(wanted)

    with (
        tempfile.TemporaryDirectory(prefix="grainmesh-restore-", dir=scratch) as work,
        closing(Database(Path(work))) as database,
    ):
        restored = plan.stage(database, wanted.time_ms, progress)
        with database.read() as snapshot:
            adoption.copy(
                cells,
                snapshot,
                lambda done, total: progress("copying", done, total or 1),
                lambda: cells.update(begin),
                "start the new cluster with --embedder {own}",
            )

    def finish(catalog: pb.Catalog) -> None:
        catalog.restoration.finished = True
        if access is not None:
            registry.merge(catalog.access, access)

    keeper = SharedCatalog(cells)
    keeper.spread(catalog := keeper.update(finish))
    if access is not None:
        restored.tokens = len(catalog.access.tokens.keys() & access.tokens.keys())
    return restored


def _check_empty(cells: Cells) -> None:
    earlier = cells.catalog.restoration
    if earlier.id and not earlier.finished:
        raise _occupied(
            f"the cluster has part of a restore of {earlier.source}; run that one again, or "
            "start a new cluster"
        )
    if earlier.id:
        raise _occupied(f"the cluster was restored from {earlier.source}; start a new one")
    token = ""
    while True:
        owner = cells.catalog.owners[first_slot(messages.read_token(token))]
        page = cells.client(owner).ask("ListNamespaces", ListNamespacesRequest(page_token=token))
        if names := [n.name for n in page.namespaces if n.name != SYSTEM_NAMESPACE]:
            raise _occupied(f"the cluster has data, such as {names[0]!r}; restore into a new one")
        if not (token := page.next_page_token):
            return
