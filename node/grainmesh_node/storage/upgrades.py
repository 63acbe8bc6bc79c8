"""Adds the index keys that an older folder lacks. They follow from its grains alone, so each
replica does this by itself and all end alike.
"""

from grainmesh_api.codec import payload_of
from grainmesh_api.primitives import ALIASES, MARK
from grainmesh_node.storage import indexes, keys
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import namespaces
from grainmesh_node.storage.records import encode

_FIELDS = encode(MARK), encode(ALIASES)


def index_primitives(database: Database) -> None:
    """Before there were primitives, a writer could use their fields as its own."""
    if database.get(keys.PRIMITIVES_INDEXED) is not None:
        return
    with database.latest() as snapshot:
        for reader in namespaces(snapshot):
            state = reader.load_state()
            for seq, record in () if state.has_end_terms else reader.records():
                if any(field in record.blob for field in _FIELDS):
                    standing = indexes.SUPERSEDED if record.superseded_by else indexes.CURRENT
                    stem, payload = reader.prefix + standing, payload_of(record.blob)
                    wanted = indexes.index_keys(stem, seq, record.blob, payload, False)
                    database.write(dict.fromkeys(wanted, b""))
    database.write({keys.PRIMITIVES_INDEXED: b""})
