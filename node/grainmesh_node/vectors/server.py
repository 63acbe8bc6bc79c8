"""Qdrant as a server. Importing its client takes seconds, so import this module only on use."""

import os
import uuid
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse

from grainmesh_api.errors import InvalidArgument, Unavailable
from grainmesh_node.vectors import tuning
from grainmesh_node.vectors.engine import Point

API_KEY_VARIABLE = "GRAINMESH_QDRANT_API_KEY"

_BOOKMARK_KEY = "grainmesh_bookmark"
_TIMEOUT_S = 30
# At some 20 bytes of JSON a number, this is well under the server's default of 32 MiB a request.
_NUMBERS_PER_REQUEST = 200_000
_IDS_PER_REQUEST = 10_000


def connect(url: str, collection: str) -> ServerEngine:
    """Checks that the server answers. The API key, if any, comes from the environment."""
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        well_formed = False
    # Neither refusal quotes the URL, which may hold a secret.
    if "@" in url or "?" in url:
        raise InvalidArgument(
            f"must not hold credentials or a query; put the key in {API_KEY_VARIABLE}",
            field="qdrant_url",
        )
    if not well_formed:
        raise InvalidArgument("must look like http://host:6333", field="qdrant_url")
    advice = (
        f"cannot use the Qdrant server at {url}. Start it and check {API_KEY_VARIABLE}, "
        "or leave out --qdrant-url to use the embedded index"
    )
    with _failing_as(advice):
        client = QdrantClient(
            url=url, api_key=_api_key() or None, timeout=_TIMEOUT_S, check_compatibility=False
        )
        try:
            client.collection_exists(collection)
        except BaseException:
            client.close()
            raise
    return ServerEngine(client, collection)


class ServerEngine:
    """An `Engine` in one collection, which it owns. The bookmark is the collection's metadata."""

    def __init__(self, client: QdrantClient, collection: str) -> None:
        self._client = client
        self._collection = collection

    def bookmark(self) -> bytes | None:
        with _failing_as("cannot read the Qdrant collection"):
            return self._saved() if self._client.collection_exists(self._collection) else None

    def drop(self) -> None:
        with _failing_as("cannot delete the Qdrant collection"):
            self._client.delete_collection(self._collection)

    def reset(self, dimensions: int) -> None:
        self.drop()
        with _failing_as("cannot create the Qdrant collection"):
            self._client.create_collection(
                self._collection,
                vectors_config=models.VectorParams(
                    size=dimensions, distance=models.Distance.COSINE
                ),
                hnsw_config=models.HnswConfigDiff(
                    m=0, payload_m=tuning.GRAPH_LINKS, ef_construct=tuning.BUILD_BREADTH
                ),
                quantization_config=models.ScalarQuantization(
                    scalar=models.ScalarQuantizationConfig(type=models.ScalarType.INT8)
                ),
            )
            self._client.create_payload_index(
                self._collection,
                tuning.TENANT_FIELD,
                models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True),
            )

    def update(self, upserts: Sequence[Point], deletes: Sequence[bytes]) -> None:
        with _failing_as("cannot write to the Qdrant collection"):
            for at in range(0, len(deletes), _IDS_PER_REQUEST):
                ids = models.PointIdsList(points=_uuids(deletes[at : at + _IDS_PER_REQUEST]))
                self._client.delete(self._collection, ids, wait=True)
            step = max(1, _NUMBERS_PER_REQUEST * 4 // len(upserts[0].vector)) if upserts else 1
            for at in range(0, len(upserts), step):
                points = upserts[at : at + step]
                batch = models.Batch(
                    ids=_uuids([point.id for point in points]),
                    vectors=[array("f", point.vector).tolist() for point in points],
                    payloads=[{tuning.TENANT_FIELD: point.tenant} for point in points],
                )
                self._client.upsert(self._collection, batch, wait=True)

    def search(
        self, tenants: Sequence[str], vector: bytes, limit: int, among: Sequence[bytes] | None
    ) -> list[tuple[bytes, float]]:
        if limit < 1 or not tenants or (among is not None and not among):
            return []
        query = array("f", vector).tolist()
        with _failing_as("cannot search the Qdrant collection"):
            hits = []
            if among is None and limit <= tuning.MAX_APPROXIMATE_LIMIT:
                hits = self._walk(set(tenants), query, limit)
            # Deletions can cut a graph apart, so only a scan shows that there is no more.
            if len(hits) < limit:
                hits = self._scan(tenants, query, limit, among)
        return [(uuid.UUID(str(hit.id)).bytes, hit.score) for hit in hits]

    def prepare_save(self) -> None:
        """Every update was waited for, so it is in the server's write-ahead log already."""

    def save(self, bookmark: bytes) -> None:
        with _failing_as("cannot write to the Qdrant collection"):
            self._client.update_collection(
                self._collection, metadata={_BOOKMARK_KEY: bookmark.hex()}
            )
            kept = self._saved()
        if kept != bookmark:
            raise Unavailable("the Qdrant server keeps no collection metadata; use 1.16 or later")

    def close(self) -> None:
        self._client.close()

    def _saved(self) -> bytes | None:
        metadata = self._client.get_collection(self._collection).config.metadata or {}
        try:
            return bytes.fromhex(metadata[_BOOKMARK_KEY])
        except KeyError, TypeError, ValueError:
            return None

    def _walk(self, tenants: set[str], query: list[float], limit: int) -> list[models.ScoredPoint]:
        """No graph spans two tenants, so each is searched apart."""
        params = models.SearchParams(
            hnsw_ef=tuning.search_breadth(limit),
            quantization=models.QuantizationSearchParams(
                rescore=True, oversampling=tuning.OVERSAMPLING
            ),
        )
        requests = [
            models.QueryRequest(
                query=query,
                filter=models.Filter(must=[_of_tenants([tenant])]),
                limit=limit,
                params=params,
                with_payload=False,
            )
            for tenant in tenants
        ]
        replies = self._client.query_batch_points(self._collection, requests)
        hits = [hit for reply in replies for hit in reply.points]
        return sorted(hits, key=lambda hit: hit.score, reverse=True)[:limit]

    def _scan(
        self, tenants: Sequence[str], query: list[float], limit: int, among: Sequence[bytes] | None
    ) -> list[models.ScoredPoint]:
        must: list[models.Condition] = [_of_tenants(tenants)]
        if among is not None:
            must.append(models.HasIdCondition(has_id=_uuids(among)))
        exact = models.SearchParams(
            exact=True, quantization=models.QuantizationSearchParams(ignore=True)
        )
        return self._client.query_points(
            self._collection,
            query,
            query_filter=models.Filter(must=must),
            limit=limit,
            search_params=exact,
            with_payload=False,
        ).points


def _uuids(ids: Sequence[bytes]) -> list[models.ExtendedPointId]:
    return [str(uuid.UUID(bytes=point_id)) for point_id in ids]


def _of_tenants(tenants: Sequence[str]) -> models.FieldCondition:
    return models.FieldCondition(key=tuning.TENANT_FIELD, match=models.MatchAny(any=list(tenants)))


def _api_key() -> str:
    return os.environ.get(API_KEY_VARIABLE, "").strip()


@contextmanager
def _failing_as(summary: str) -> Iterator[None]:
    """The client's errors share no base class. Their text may quote the key, so none is chained."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UnexpectedResponse):
            cause = f"HTTP {error.status_code} {error.content.decode(errors='replace')}"
        else:
            cause = str(error) or type(error).__name__
        if key := _api_key():
            cause = cause.replace(key, "***")
        raise Unavailable(f"{summary} ({cause[:300].strip()})") from None
