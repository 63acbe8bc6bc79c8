"""One Qdrant Edge shard: plain, which takes points and is scanned, or built, with HNSW graphs."""

import uuid
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Self, cast

import qdrant_edge as edge

from grainmesh_node.vectors import edge_manifest, tuning
from grainmesh_node.vectors.edge_manifest import ShardRecord

Row = tuple[bytes, str, bytes]  # A `Point`, as it crosses the pipe.

# A tenant with fewer points in a shard is scanned about as fast as a graph is walked.
GRAPH_MIN_POINTS = 2048

_EXACT = edge.SearchParams(exact=True, quantization=edge.QuantizationSearchParams(ignore=True))
_RESCORE = edge.QuantizationSearchParams(rescore=True, oversampling=tuning.OVERSAMPLING)


class Damaged(Exception):
    """A shard's files are not what was written."""


def has_id(ids: Sequence[bytes]) -> edge.HasIdCondition:
    return edge.HasIdCondition({point_id.hex() for point_id in ids})


class Shard:
    def __init__(self, path: Path, inner: edge.EdgeShard, record: ShardRecord | None) -> None:
        self.path = path
        self.record = record
        self.written = record.written if record else 0
        self.graphs = record.graphs if record else None
        self.unflushed = record is None
        self._inner = inner

    @classmethod
    def create(cls, path: Path, dimensions: int) -> Self:
        config = edge.EdgeConfig(
            vectors=edge.EdgeVectorParams(
                dimensions, edge.Distance.Cosine, memory=edge.Memory.Cold
            ),
            quantization_config=edge.ScalarQuantizationConfig(edge.ScalarType.Int8),
            hnsw_config=edge.HnswIndexConfig(
                m=0,
                payload_m=tuning.GRAPH_LINKS,
                ef_construct=tuning.BUILD_BREADTH,
                # In KiB of vectors. Edge builds a graph for each tenant that is larger.
                full_scan_threshold=GRAPH_MIN_POINTS * dimensions * 4 // 1024,
            ),
            optimizers=edge.EdgeOptimizersConfig(
                default_segment_number=1, indexing_threshold=1, max_segment_size=1 << 30
            ),
            max_search_threads=1,
            # RocksDB is the log: whatever follows the bookmark is replayed from there.
            wal_enabled=False,
        )
        inner = edge.EdgeShard.create(str(path), config)
        by_tenant = edge.KeywordIndexParams(is_tenant=True)
        inner.update(edge.UpdateOperation.create_field_index(tuning.TENANT_FIELD, by_tenant))
        return cls(path, inner, None)

    @classmethod
    def load(cls, folder: Path, record: ShardRecord) -> Self:
        path = folder / record.name
        shard = cls(path, edge.EdgeShard.load(str(path)), record)
        if shard.points != record.points:
            raise Damaged(f"shard {record.name} has {shard.points} points, not {record.points}")
        return shard

    @property
    def points(self) -> int:
        return self._inner.info().points_count

    def upsert(self, rows: Sequence[Row]) -> None:
        points = [
            edge.Point(point_id.hex(), _floats(vector), {tuning.TENANT_FIELD: tenant})
            for point_id, tenant, vector in rows
        ]
        self._inner.update(edge.UpdateOperation.upsert_points(points))
        self.written += len(points)
        self.unflushed = True

    def holds_any(self, ids: edge.HasIdCondition) -> bool:
        return self._inner.count(edge.CountRequest(filter=edge.Filter(must=[ids]))) > 0

    def delete(self, ids: Sequence[bytes]) -> None:
        self._inner.update(edge.UpdateOperation.delete_points([each.hex() for each in ids]))
        self.unflushed = True

    def scan(
        self, query: edge.Query, tenants: list[str], limit: int, among: edge.HasIdCondition | None
    ) -> list[edge.ScoredPoint]:
        """The exact nearest points."""
        of_tenants = _of_tenants(tenants)
        where = edge.Filter(must=[of_tenants] if among is None else [among, of_tenants])
        return self._inner.search(edge.SearchRequest(query, limit, filter=where, params=_EXACT))

    def walk(self, query: edge.Query, tenant: str, limit: int) -> list[edge.ScoredPoint]:
        """The nearest points by the tenant's graph."""
        hits = self._by_graph(query, edge.Filter(must=[_of_tenants([tenant])]), limit)
        # Deletions can cut a graph apart, so a short answer does not show that there is no more.
        return hits if len(hits) == limit else self.scan(query, [tenant], limit, None)

    def _by_graph(
        self, query: edge.Query, where: edge.Filter, limit: int
    ) -> list[edge.ScoredPoint]:
        params = edge.SearchParams(hnsw_ef=tuning.search_breadth(limit), quantization=_RESCORE)
        return self._inner.search(edge.SearchRequest(query, limit, filter=where, params=params))

    def page(self, start: edge.PointId | None, size: int) -> tuple[list[Row], edge.PointId | None]:
        """Points in order of id, and where the next page starts."""
        request = edge.ScrollRequest(start, size, with_payload=True, with_vector=True)
        records, following = self._inner.scroll(request)
        rows = [
            (
                cast(uuid.UUID, record.id).bytes,
                cast(dict[str, str], record.payload)[tuning.TENANT_FIELD],
                array("f", cast(list[float], record.vector)).tobytes(),
            )
            for record in records
        ]
        return rows, following

    def build(self) -> None:
        """Builds the graphs, holding the GIL for many seconds."""
        self._inner.optimize()

    def recall(self, probes: list[Row], limit: int = 10) -> float:
        """The share of the true neighbours of its own points that the graph finds."""
        found = 0
        for point_id, tenant, vector in probes:
            query = edge.Query.Nearest(array("f", vector).tolist())
            # By score and not by id, since equal vectors tie.
            last = self.scan(query, [tenant], limit + 1, None)[-1].score - 1e-6
            # The point is linked to its neighbours, which is a help that no real query has.
            others = edge.Filter(must=[_of_tenants([tenant])], must_not=[has_id([point_id])])
            found += sum(hit.score >= last for hit in self._by_graph(query, others, limit))
        return found / (limit * len(probes))

    def flush(self) -> ShardRecord:
        self._inner.flush()
        sizes = edge_manifest.sizes(self.path)
        # Edge goes on writing to a file that was deleted under it.
        if self.record and not edge_manifest.covers(sizes, self.record.sizes):
            raise Damaged(f"files are missing from {self.path}")
        self.record = ShardRecord(
            self.path.name, self.points, self.written, self.graphs, sizes, checksum=None
        )
        self.unflushed = False
        return self.record

    def close(self) -> None:
        self._inner.close()


def _floats(vector: bytes) -> list[float]:
    """Edge reads any sequence, and this one in a quarter less time than a list."""
    return cast(list[float], array("f", vector))


def _of_tenants(tenants: list[str]) -> edge.FieldCondition:
    match = edge.MatchValue(tenants[0]) if len(tenants) == 1 else edge.MatchAny(tenants)
    return edge.FieldCondition(tuning.TENANT_FIELD, match=match)
