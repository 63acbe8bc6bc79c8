"""Builds the state that a restore is to bring up, where nothing can read it yet.

The result depends only on the files and the time given, so a second run gives the same journals.
"""

from collections.abc import Callable
from itertools import groupby

from grainmesh_api.errors import InvalidArgument
from grainmesh_node.backup import tombstones
from grainmesh_node.state import commands
from grainmesh_node.state.effects import Effects
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage import keys, records, room
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, latest_state, namespaces
from grainmesh_router.backup.archive import Archive

Progress = Callable[[str, int, int], object]


def _check_room(database: Database) -> None:
    room.check_spare(database.path, f"the backup cannot be unpacked in {database.path}")


def load(database: Database, backup: Archive, now_ms: int, progress: Progress) -> None:
    manifest = backup.manifest
    for rows, done_bytes in backup.pages():
        _check_room(database)
        database.write(rows)
        progress("loading", done_bytes, backup.summary.size_bytes)
    model = records.encode(manifest.model) if manifest.model else None
    database.write({keys.MODEL: model, keys.CLOCK: max(manifest.clock_ms, now_ms).to_bytes(8)})
    with database.latest() as snapshot:
        for reader in namespaces(snapshot):
            if due_ms := reader.load_state().due_ms:
                database.write({keys.DUE + reader.name.encode(): due_ms.to_bytes(8)})


def count_uncovered(database: Database, backup: Archive, export: Archive) -> int:
    """The backup's namespaces that a later export does not know. Raises if the two share none."""
    is_later = export.manifest.began_ms >= backup.manifest.began_ms
    if not (is_later or export.summary.namespaces):
        return 0
    uncovered = backup.summary.namespaces
    with database.latest() as snapshot:
        for rows, _ in export.pages():
            for key in (key for key in rows if keys.suffix_of(key) == keys.STATE):
                reader = NamespaceReader(snapshot, keys.namespace_of(key))
                uncovered -= tombstones.first_link(reader) == rows[key]
    if uncovered and uncovered == backup.summary.namespaces:
        cause = f"the tombstones in {export.path} are of another store than the backup"
        raise InvalidArgument(cause, reason="ERR_WRONG_STORE")
    return uncovered if is_later else 0


def erase(database: Database, export: Archive, progress: Progress) -> int:
    """Returns how many grains went. No timer fires meanwhile, since one could quote them."""
    machine, removed = Machine(database), 0
    for rows, done_bytes in export.pages():
        _check_room(database)
        for namespace, its_keys in groupby(rows, keys.namespace_of):
            for key in its_keys:
                effects = Effects(database, machine.clock_ms, machine.model, None, 0)
                txn = effects.begin(namespace)
                removed += tombstones.apply(txn, keys.suffix_of(key), rows[key])
                if txn.writes or txn.changes:
                    effects.commit(txn)
                    database.write(effects.writes)
        progress("erasing", done_bytes, export.summary.size_bytes)
    return removed


def fire_timers(database: Database) -> None:
    """What has expired since the backup goes now, rather than a moment after it is served."""
    machine = Machine(database)

    def apply(*entry: bytes) -> None:
        machine.apply(machine.applied + 1, entry)
        machine.publish()

    apply()  # a folder without any entry would pass for a new replica's
    with database.latest() as snapshot:
        for namespace in (name.decode() for name, _ in snapshot.items(keys.DUE)):
            while 0 < latest_state(database, namespace).due_ms <= machine.clock_ms:
                _check_room(database)
                apply(commands.pack(commands.Tick(), namespace, 0))
