"""Looks for bytes in every file of a folder, and inside those that are compressed or encoded.

Each format is read here from its own layout, so what a store has marked as deleted shows too.
"""

import json
import os
import re
import shutil
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import lz4.block
import tantivy

_LOG_ENTRY = re.compile(
    rb"\x0a\x03log(?:[\x10\x18\x20][\x80-\xff]*[\x00-\x7f])*[\x12\x2a](?=[\x80-\xff]{0,2}.\x01)",
    re.DOTALL,
)


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def _number(data, at, size):
    return int.from_bytes(data[at:][:size], "little")


def _written_bytes(path):
    """Qdrant's files are mostly holes, and etcd's end in one."""
    pieces, end = [], 0
    with path.open("rb", buffering=0) as file:
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
                end = file.seek(start, os.SEEK_HOLE)
            except OSError:  # no more data
                return b"".join(pieces)
            pieces.append(os.pread(file.fileno(), end - start, start))


def _rocksdb_log(data):
    """Records are cut at each 32 KiB block, behind a header of seven bytes."""
    pieces = []
    for block in (data[start : start + 32768] for start in range(0, len(data), 32768)):
        at = 0
        while at + 7 <= len(block) and block[at + 6]:
            size = _number(block, at + 4, 2)
            pieces.append(block[at + 7 : at + 7 + size])
            at += 7 + size
    return b"".join(pieces)


def _table_block(data, handle, at=0):
    start, at = _varint(handle, at)
    size, at = _varint(handle, at)
    body, compression = data[start : start + size], data[start + size]
    if not compression:
        return body, at
    assert compression == 4, "not LZ4"
    whole, skip = _varint(body, 0)
    return lz4.block.decompress(body[skip:], whole), at


def _entries_end(block):
    return len(block) - 4 * (_number(block, -4, 4) + 1)


def _rocksdb_table(data):
    """Every data block, by way of the footer and the index."""
    if not data.endswith(bytes.fromhex("f7cff485b741e288")):
        raise FileNotFoundError("it is still being written")
    footer = data[-53:]
    if _number(footer, 41, 4) < 6:
        index, _ = _table_block(data, footer, _varint(footer, _varint(footer, 1)[1])[1])
    else:
        meta = data[-58 - _number(footer, 13, 4) : -58]
        index, _ = _table_block(data, meta, meta.index(b"rocksdb.index") + len(b"rocksdb.index"))
    at, blocks = 0, []
    while at < _entries_end(index):
        shared, at = _varint(index, at)
        assert not shared
        key_bytes, at = _varint(index, at)
        block, at = _table_block(data, index, at + key_bytes)
        blocks.append(block)
    return b"".join(blocks)


def _lz4_end(data, at, size):
    """Where the LZ4 block ends that starts there and makes `size` bytes."""

    def length(nibble):
        nonlocal at
        total, more = nibble, nibble == 15
        while more:
            total, more, at = total + data[at], data[at] == 255, at + 1
        return total

    while True:
        token, at = data[at], at + 1
        literals = length(token >> 4)
        at, size = at + literals, size - literals
        if size <= 0:
            return at
        at += 2
        size -= length(token & 15) + 4


def _tantivy_body(data):
    if _number(data, -4, 4) != 1337:
        raise FileNotFoundError("it is still being written")
    return data[: -8 - _number(data, -8, 4)]


def _tantivy_store(data):
    body, at, blocks = _tantivy_body(data), 0, []
    while at < _number(body, -24, 8):
        start, at = at, _lz4_end(body, at + 4, _number(body, at, 4))
        blocks.append(lz4.block.decompress(body[start:at]))
    return b"".join(blocks)


def _tantivy_terms(path):
    """The segment is opened alone and without its deletions, whether or not the index lists it."""
    meta = json.loads(path.with_name("meta.json").read_text())
    meta["segments"] = [{"segment_id": path.stem, "max_doc": 1, "deletes": None}]
    # A thread of tantivy's may make its lock file again while the copy is being removed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as copy:
        for kind in (".term", ".idx", ".pos", ".store", ".fast", ".fieldnorm"):
            _tantivy_body(Path(shutil.copy(path.with_suffix(kind), copy)).read_bytes())
        Path(copy, "meta.json").write_text(json.dumps(meta))
        terms = tantivy.Index.open(copy).searcher().terms_with_prefix("terms", "")
    return " ".join(term for term, _ in terms).encode()


def _log_batches(data):
    """The parts of each whole batch among the log's entries, in etcd's records or its pages."""
    batches = defaultdict(dict)
    for found in _LOG_ENTRY.finditer(data):
        size, at = _varint(data, found.end())
        entry = data[at : at + size]
        batches[entry[1:13], int.from_bytes(entry[15:17])][int.from_bytes(entry[13:15])] = entry[
            17:
        ]
    for (_, count), parts in batches.items():
        if count and sorted(parts) == list(range(count)):
            yield [parts[number] for number in range(count)]


class Scanner:
    """It remembers the parts of a batch that had a needle, and then knows each one by itself."""

    def __init__(self, *needles):
        self._needles = set(needles)
        self._part_samples = set()

    def scan(self, folder):
        """The files that have a needle, by the way in which it was found there."""
        found = defaultdict(set)
        for parent, _, names in os.walk(folder, followlinks=True):
            for path in (Path(parent, name) for name in names):
                for kind in self._kinds_in(path):
                    found[kind].add(path.relative_to(folder))
        return dict(found)

    def _kinds_in(self, path):
        kinds = set()
        with suppress(FileNotFoundError):  # deleted meanwhile, or not whole yet
            for kind, content in self._readings(path):
                if any(needle in content for needle in self._needles):
                    kinds.add(kind)
                if any(sample in content for sample in self._part_samples):
                    kinds.add("log part")
        return kinds

    def _readings(self, path):
        data = _written_bytes(path)
        yield "vectors" if "vector-index" in path.parts else "plain", data
        if path.suffix == ".log" and path.stem.isdigit():
            yield "rocksdb log", _rocksdb_log(data)
        elif path.suffix == ".sst":
            yield "rocksdb table", _rocksdb_table(data)
        elif path.suffix == ".store":
            yield "bm25 store", _tantivy_store(data)
        elif path.suffix == ".term":
            yield "bm25 terms", _tantivy_terms(path)
        elif "member" in path.parts:
            kind = "etcd wal" if path.parent.name == "wal" else "etcd db"
            yield from ((kind, batch) for batch in self._batches(data))

    def _batches(self, data):
        for parts in _log_batches(data):
            with suppress(lz4.block.LZ4BlockError, ValueError):  # a free page, partly reused
                batch = lz4.block.decompress(b"".join(parts))
                if len(parts) > 1 and any(needle in batch for needle in self._needles):
                    self._part_samples.update(part[1000:1064] for part in parts[:-1])
                yield batch
