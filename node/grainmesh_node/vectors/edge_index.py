"""The shards of one folder as one set of points, with a bookmark that survives a crash.

A point is in one shard. Only the head shard takes new points; the others only lose them, so
they can be rebuilt aside. Edge persists which points exist only when it is flushed, so after a
crash the shards are those of the manifest, and a replay from its bookmark mends the rest.
"""

import os
import shutil
import threading
import uuid
from array import array
from pathlib import Path
from typing import cast

import qdrant_edge as edge

from grainmesh_node.storage.folder import sync_folder
from grainmesh_node.vectors import edge_manifest, tuning
from grainmesh_node.vectors.edge_manifest import Manifest, ShardRecord
from grainmesh_node.vectors.edge_shard import Damaged, Row, Shard, has_id

# Loading a built shard holds up searches, for a time that grows with its size.
MAX_SHARD_POINTS = 131_072


class Index:
    """Callers hold `lock`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = threading.Lock()
        self.folder_lock: tuple[int, ...] = ()  # its descriptor, once it is held
        self.dimensions = 0
        self.shards: list[Shard] = []
        self.head: Shard | None = None
        # For each shard that is being rebuilt, the ids that it has lost since that began.
        self.lost: dict[Shard, list[bytes]] = {}
        self.upserted = 0
        self._bookmark: bytes | None = None

    def empty(self) -> None:
        edge_manifest.withdraw(self.folder)
        self._remove_all_but(set())
        sync_folder(self.folder)

    def create(self, dimensions: int) -> None:
        self.empty()
        self.dimensions = dimensions

    def load(self) -> bytes | None:
        manifest = edge_manifest.read(self.folder)
        if manifest is None:
            return None
        for record in manifest.shards:
            self._check_sizes(record)
            self._check_content(record)
        # Even loading a shard changes its files.
        records = [record._replace(checksum=None) for record in manifest.shards]
        edge_manifest.write(self.folder, manifest._replace(shards=records))
        self.shards = [Shard.load(self.folder, record) for record in records]
        self._bookmark, self.dimensions = manifest.bookmark, manifest.dimensions
        if self.shards and self.shards[-1].graphs is None:
            self.head = self.shards[-1]
        self._remove_all_but({edge_manifest.NAME, *(record.name for record in manifest.shards)})
        return self._bookmark

    def bookmark(self) -> bytes | None:
        if self._bookmark is not None and edge_manifest.read(self.folder) is None:
            raise Damaged("the manifest is gone")
        for shard in self.shards:
            if shard.record:
                self._check_sizes(shard.record)
        return self._bookmark

    def upsert(self, rows: list[Row]) -> None:
        if self.head is None or self.head.written >= MAX_SHARD_POINTS:
            self.head = Shard.create(self.new_path(), self.dimensions)
            self.shards.append(self.head)
        self._delete([row[0] for row in rows], [s for s in self.shards if s is not self.head])
        self.head.upsert(rows)
        self.upserted += len(rows)

    def delete(self, ids: list[bytes]) -> None:
        self._delete(ids, self.shards)

    def search(
        self, tenants: list[str], vector: bytes, limit: int, among: list[bytes] | None
    ) -> list[tuple[bytes, float]]:
        if limit < 1 or among == []:
            return []
        query = edge.Query.Nearest(array("f", vector).tolist())
        exact = among is not None or limit > tuning.MAX_APPROXIMATE_LIMIT
        ids = None if among is None else has_id(among)
        hits: list[edge.ScoredPoint] = []
        for shard in self.shards:
            scanned = set(tenants)
            if shard.graphs and not exact:
                for tenant in scanned.intersection(shard.graphs):
                    hits += shard.walk(query, tenant, limit)
                scanned.difference_update(shard.graphs)
            if scanned:
                # Edge sets room aside for `limit` results.
                hits += shard.scan(query, list(scanned), min(limit, shard.written + 1), ids)
        hits.sort(key=lambda hit: hit.score, reverse=True)
        return [(cast(uuid.UUID, hit.id).bytes, hit.score) for hit in hits[:limit]]

    def save(self, bookmark: bytes) -> None:
        self._flush()
        self._bookmark = bookmark
        self._publish()

    def close(self) -> None:
        self._flush()
        for shard in self.shards:
            shard.close()
            if shard.record:
                shard.record = shard.record._replace(checksum=edge_manifest.checksum(shard.path))
        self._publish()

    def new_path(self) -> Path:
        return self.folder / os.urandom(8).hex()

    def replace(self, sources: list[Shard], built: Shard | None) -> None:
        """Puts `built`, which is flushed and holds the same points, in the place of `sources`."""
        others = [shard for shard in self.shards if shard not in sources]
        self.shards = [built, *others] if built else others
        self._publish()

    def _delete(self, ids: list[bytes], shards: list[Shard]) -> None:
        if not shards:
            return
        condition = has_id(ids)
        for shard in shards:
            if shard.holds_any(condition):
                shard.delete(ids)
                if shard in self.lost:
                    self.lost[shard] += ids

    def _flush(self) -> None:
        changed = [shard for shard in self.shards if shard.unflushed]
        if changed:
            # Without its log, Edge cannot mend a flush that was cut short.
            edge_manifest.withdraw(self.folder)
        for shard in changed:
            shard.flush()

    def _publish(self) -> None:
        if self._bookmark is not None:
            records = [shard.record for shard in self.shards if shard.record]
            edge_manifest.write(self.folder, Manifest(self._bookmark, self.dimensions, records))

    def _check_sizes(self, record: ShardRecord) -> None:
        if not edge_manifest.covers(edge_manifest.sizes(self.folder / record.name), record.sizes):
            raise Damaged(f"files are missing from shard {record.name}")

    def _check_content(self, record: ShardRecord) -> None:
        path = self.folder / record.name
        if record.checksum is not None and record.checksum != edge_manifest.checksum(path):
            raise Damaged(f"shard {record.name} fails its checksum")

    def _remove_all_but(self, names: set[str]) -> None:
        for path in self.folder.iterdir():
            if path.name in names:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
