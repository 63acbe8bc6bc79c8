"""A data folder's RocksDB, for work that is done while no node has it open."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from grainmesh_api.v1.cluster_pb2 import Catalog
from grainmesh_node.state import cell_keys
from grainmesh_node.state.commands import put_catalog
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.folder import ROCKSDB, DataFolder


def has_database(path: Path) -> bool:
    return (path / ROCKSDB).is_dir()


@contextmanager
def open_database(path: Path) -> Iterator[Database]:
    """It holds the folder's lock, and makes the folder if there is none."""
    with closing(DataFolder(path)) as folder, closing(Database(folder.rocksdb)) as database:
        yield database


def write_catalog(database: Database, catalog: Catalog) -> None:
    stored = put_catalog(catalog)
    database.write(cell_keys.catalog_writes(stored.version, stored.catalog))
