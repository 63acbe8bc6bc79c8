"""Reads and writes the keys that belong to the whole cell: its model, its slots and the catalog."""

from collections.abc import Callable

from grainmesh_api.v1.cluster_pb2 import Catalog
from grainmesh_node.state.cell import Cell, decode_cell
from grainmesh_node.storage import keys
from grainmesh_node.storage.records import Model, decode_model

Get = Callable[[bytes], bytes | None]

_VERSION_BYTES = 8  # before the catalog's message, so that apply need not parse that


def model(get: Get) -> Model | None:
    return decode_model(value) if (value := get(keys.MODEL)) else None


def cell(get: Get) -> Cell | None:
    return decode_cell(value) if (value := get(keys.CELL)) else None


def catalog(get: Get) -> Catalog | None:
    return Catalog.FromString(value[_VERSION_BYTES:]) if (value := get(keys.CATALOG)) else None


def catalog_version(get: Get) -> int:
    return int.from_bytes((get(keys.CATALOG) or b"")[:_VERSION_BYTES])


def catalog_writes(version: int, serialized: bytes) -> dict[bytes, bytes | None]:
    return {keys.CATALOG: version.to_bytes(_VERSION_BYTES) + serialized}
