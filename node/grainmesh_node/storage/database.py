"""RocksDB, and the rule that nobody reads a write before it is published."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import rocksdict

from grainmesh_api import turns
from grainmesh_api.errors import Unavailable
from grainmesh_api.limits import MIB
from grainmesh_api.telemetry.redaction import words_of
from grainmesh_node.clock import wall_ms
from grainmesh_node.storage import keys
from grainmesh_node.storage.cache import Cache
from grainmesh_node.storage.folder import sync_folder
from grainmesh_node.storage.room import Room, is_no_space

Writes = Mapping[bytes, bytes | None]  # None deletes

_TABLES_A_COMPACTION = 16  # about 1 GiB


def _options() -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    # Twice the defaults: index keys compress better, and a read is no slower.
    table.set_block_size(8192)
    table.set_block_restart_interval(32)
    table.set_data_block_index_type(rocksdict.DataBlockIndexType.binary_and_hash())
    table.set_block_cache(rocksdict.Cache(128 * MIB))
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(32 * MIB)
    options.set_max_write_buffer_number(3)
    # Every add looks its address up and almost never finds it.
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    # Queues and status indexes delete most of what they write, and scans step over each deletion.
    options.add_compact_on_deletion_collector_factory(8192, 4096, 0.5)
    options.set_max_open_files(512)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(4 * MIB)
    return options


class Snapshot:
    """The database at one instant, for one thread. Use it in a `with` block."""

    __slots__ = ("_iterator", "_points", "cache", "edition", "now_ms")

    def __init__(self, points: Any, iterator: Any, database: Database, edition: int) -> None:
        self._points = points
        self._iterator = iterator
        self.cache = database.cache
        self.now_ms = database.now_ms
        self.edition = edition

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *_: object) -> None:
        # Either handle keeps RocksDB open, and a traceback can keep this object alive for long.
        self._points = self._iterator = None

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes = self._points[key]
        except Exception as error:  # rocksdict has no narrower class
            if error.args == ("key not found",):
                return None
            raise _unreadable(error) from None
        return value

    def suffixes(self, prefix: bytes, start: bytes, limit: int) -> list[bytes]:
        """The ends of the first keys that have `prefix`, from `prefix + start` on."""
        iterator, cut = self._iterator, len(prefix)
        found: list[bytes] = []
        iterator.seek(prefix + start)
        here, advance = iterator.key, iterator.next
        while (key := here()) is not None and key[:cut] == prefix:
            found.append(key[cut:])
            if len(found) >= limit:  # one more step could be a long one, over deleted keys
                return found
            advance()
        if key is None:
            self._check_iterator()
        return found

    def suffixes_before(self, prefix: bytes, end: bytes, limit: int) -> list[bytes]:
        """As `suffixes`, but backwards, from the last key before `prefix + end`."""
        iterator, cut = self._iterator, len(prefix)
        found: list[bytes] = []
        iterator.seek_for_prev(prefix + end)
        while (key := iterator.key()) is not None and key[:cut] == prefix:
            if key[cut:] != end:
                found.append(key[cut:])
            if len(found) >= limit:
                return found
            iterator.prev()
        if key is None:
            self._check_iterator()
        return found

    def items(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """The same as `suffixes` with the values, and without end. Scans may be interleaved."""
        cut, position = len(prefix), None
        self._iterator.seek(prefix + start)
        while (key := self._iterator.key()) is not None:
            if key[:cut] != prefix:
                return
            position = key
            yield key[cut:], self._iterator.value()
            if self._iterator.key() != position:
                self._iterator.seek(position)
            self._iterator.next()
        self._check_iterator()

    def _check_iterator(self) -> None:
        """An iterator that hit an error looks like one that reached the end."""
        try:
            self._iterator.status()
        except Exception as error:
            raise _unreadable(error) from None


def _unreadable(error: Exception) -> Unavailable:
    return Unavailable(f"RocksDB cannot be read: {error}", reason="ERR_STORAGE")


class Database:
    def __init__(self, path: Path, now_ms: Callable[[], int] = wall_ms) -> None:
        self.now_ms = now_ms  # for readers, since a consent can run out between two writes
        # RocksDB would take this for a new database, and delete the files as leftovers.
        if not (path / "CURRENT").exists() and any([*path.glob("*.sst"), *path.glob("*.log")]):
            cause = f"{path} has data but no CURRENT file; restore the folder from a complete copy"
            raise Unavailable(cause, reason="ERR_STORAGE")
        try:
            self._rocks: Any = rocksdict.Rdict(str(path), _options())
        except Exception as error:
            raise Unavailable(f"cannot open {path}: {error}", reason="ERR_STORAGE") from None
        self.path = path
        statistic = self._rocks.property_int_value
        self.room = Room(path, lambda: statistic("rocksdb.live-sst-files-size") or 0)
        self.cache = Cache()
        self._lock = threading.Lock()
        self.applying = threading.Lock()  # whoever holds this keeps new entries out
        self._hidden: tuple[Collection[str], threading.Lock] | None = None
        self._failure: str | None = None

    def get(self, key: bytes) -> bytes | None:
        """Reads what was last written, published or not."""
        value: bytes | None = self._rocks.get(key)
        return value

    def latest(self) -> Snapshot:
        """All that was written, published or not. It is of no edition, so nothing is cached."""
        with self._lock:
            return Snapshot(self._rocks.snapshot(), self._rocks.iter(), self, -1)

    def read(self, namespace: str | None = None, *, scans: bool = True) -> Snapshot:
        """A snapshot in which all of that namespace, or of every one, is published."""
        rocks, cache = self._rocks, self.cache
        with self._lock:
            # A snapshot's own iterators ignore it; one opened under the same lock agrees with it.
            snapshot = Snapshot(
                rocks.snapshot(), rocks.iter() if scans else None, self, cache.edition
            )
            hidden = self._hidden
        if hidden and (namespace is None or namespace in hidden[0]):
            turns.step_aside()
            with hidden[1]:
                pass
        if self._failure:
            snapshot.__exit__()
            self.check()
        return snapshot

    def write(self, writes: Writes, hide: Collection[str] | None = None) -> None:
        """Writes atomically, unsynced. Readers of the namespaces in `hide` wait for `publish`."""
        batch = rocksdict.WriteBatch(raw_mode=True)
        put = batch.put
        for key in sorted(writes):  # RocksDB looks for each key's place from that of the last
            if (value := writes[key]) is None:
                batch.delete(key)
            else:
                put(key, value)
        with self._lock:
            if hide is not None:
                latch = threading.Lock()
                latch.acquire()
                self._hidden = (hide, latch)
            self.cache.outdate(writes)
            self._rocks.write(batch)

    def delete_range(self, start: bytes, end: bytes) -> None:
        with self._lock:
            self._rocks.delete_range(start, end)

    def sync(self) -> None:
        # Unlike a write with sync=True this releases the GIL, so the next group can form.
        self._rocks.flush_wal(True)

    def checkpoint(self, path: Path) -> None:
        """A copy made of hard links. Making it holds the GIL, so the slow flush comes first."""
        self._rocks.flush(True)
        rocksdict.Checkpoint(self._rocks).create_checkpoint(str(path))

    def scrub(self, wait_until: Callable[[Callable[[], bool]], None]) -> None:
        """Returns once no file has a value that was deleted or overwritten before the call."""
        rocks = self._rocks
        # This write tells earlier snapshots from later ones, and gives the flush a log to retire.
        self.write({keys.SCRUBBING: None})
        written = rocks.latest_sequence_number()
        oldest = "rocksdb.oldest-snapshot-sequence"  # 0 without any
        wait_until(lambda: not 0 < rocks.property_int_value(oldest) < written)
        logs = self._files("*.log")
        rocks.flush(True)
        tables = self._live_tables()

        options = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(
            rocksdict.BottommostLevelCompaction.force_optimized()
        )
        bounds = sorted(tables.values())[_TABLES_A_COMPACTION::_TABLES_A_COMPACTION]
        for start, end in pairwise([None, *bounds, None]):
            wait_until(lambda: True)  # a compaction cannot be interrupted
            rocks.compact_range(start, end, options)
        if tables.keys() & self._live_tables().keys():  # compact_range reports no failure
            cause = f"RocksDB could not rewrite its files; see {self.path / 'LOG'}"
            raise Unavailable(cause, reason="ERR_STORAGE")

        # An iterator keeps the files that it was opened on.
        retired = logs | self._files("*.sst")

        def are_deleted() -> bool:
            retired.intersection_update(self._files("*") - self._live_tables().keys())
            return not retired

        wait_until(are_deleted)
        sync_folder(self.path)

    def _files(self, pattern: str) -> set[str]:
        return {path.name for path in self.path.glob(pattern)}

    def _live_tables(self) -> dict[str, bytes]:
        """Each one's first key, by the name of its file."""
        return {Path(table["name"]).name: table["start_key"] for table in self._rocks.live_files()}

    def publish(self) -> None:
        hidden, self._hidden = self._hidden, None
        if hidden:
            hidden[1].release()

    def fail(self, cause: BaseException) -> None:
        self._failure = self._failure or words_of(cause) or type(cause).__name__
        self.cache.clear()
        self.publish()

    def check(self) -> None:
        if self._failure:
            cause = f"the store stopped after a write failed ({self._failure}); open it again"
            raise Unavailable(cause, reason="ERR_STORAGE")

    def statistic(self, name: str) -> str:
        """One of RocksDB's properties, such as "rocksdb.dbstats"."""
        value: str = self._rocks.property_value(name)
        return value

    def close(self) -> None:
        try:
            self._rocks.close()
        except Exception as error:
            # Closing flushes, which fails on a full or broken disk. The log has every write.
            if not (self._failure or is_no_space(error)):
                raise
