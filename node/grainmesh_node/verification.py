"""Checks a store against itself: blobs, structural indexes, counts, journals and search indexes."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

import msgspec

from grainmesh_api.codec import payload_of
from grainmesh_api.errors import Error, Unavailable
from grainmesh_api.v1.cluster_pb2 import VerifyResponse
from grainmesh_node.state import cell_keys
from grainmesh_node.state.machine import Machine
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import indexes, journal, keys, records, touched
from grainmesh_node.storage.database import Database, Snapshot
from grainmesh_node.storage.namespace import NamespaceReader, is_tombstone, latest_state, namespaces
from grainmesh_node.text.index import TextIndex
from grainmesh_node.vectors.index import VectorIndex

_MAX_LISTED = 50
_MARK_KEPT_S = 60.0
_ATTEMPTS_WHILE_BUSY = 3


class Verifier:
    def __init__(
        self, database: Database, machine: Machine, texts: TextIndex, vectors: VectorIndex
    ) -> None:
        self._database = database
        self._machine = machine
        self._texts = texts
        self._vectors = vectors
        self._last_mark = machine.cell.mark if machine.cell else b""
        self._marked: dict[bytes, tuple[float, Snapshot]] = {}
        self._lock = threading.Lock()

    def observe(self, _index: int, _transactions: Sequence[Transaction]) -> None:
        """Every replica keeps a snapshot at the entry that logged a mark, to compare them there."""
        cell = self._machine.cell
        if self._marked:
            self.drop_marks(_MARK_KEPT_S)
        if cell and cell.mark != self._last_mark:
            self._last_mark = cell.mark
            with self._lock:
                kept = time.monotonic(), self._database.latest()
                self._marked.setdefault(cell.mark, kept)

    def drop_marks(self, older_than_s: float) -> None:
        with self._lock:
            oldest = time.monotonic() - older_than_s
            self._marked = {m: kept for m, kept in self._marked.items() if kept[0] > oldest}

    def verify(self, mark: bytes, go_on: Callable[[], object]) -> VerifyResponse:
        """`go_on` is called now and then, and raises to end the check."""
        with self._lock:
            kept = self._marked.pop(mark, None)
        if mark and kept is None:
            raise Unavailable(
                "this replica did not apply the mark; try again", reason="ERR_NO_MARK"
            )
        report = VerifyResponse()
        with kept[1] if kept else self._database.read() as snapshot:
            report.index = touched.number_at(snapshot, keys.APPLIED)
            for problem in self._problems(snapshot, report, go_on):
                report.problem_count += 1
                if len(report.problems) < _MAX_LISTED:
                    report.problems.append(problem)
        return report

    def _problems(
        self, snapshot: Snapshot, report: VerifyResponse, go_on: Callable[[], object]
    ) -> Iterator[str]:
        try:
            report.digest = digest(snapshot)
            then = cell_keys.cell(snapshot.get)
            yield from (broken := self._texts.faults())
            for reader in namespaces(snapshot):
                go_on()
                if any(cell and cell.refusal(reader.name) for cell in (then, self._machine.cell)):
                    continue  # part of it is on its way in or out; the digest covers that
                try:
                    report.grains += reader.load_state().total
                    found = [*_check_grains(reader), *_check_journal(reader)]
                except (msgspec.DecodeError, IndexError) as error:
                    found = [f"a value cannot be read: {error}"]
                except Error as error:
                    if error.reason != "ERR_INTEGRITY":
                        raise
                    found = [error.cause.removesuffix("; run `grainmesh verify`")]
                found = found or ([] if broken else self._check_views(reader.name, report))
                yield from (f"{reader.name}: {problem}" for problem in found)
        except Error as error:
            if error.reason != "ERR_STORAGE":
                raise
            yield str(error)

    def _check_views(self, namespace: str, report: VerifyResponse) -> list[str]:
        """The views move on with the log, so they are compared while the namespace is at rest."""
        for _ in range(_ATTEMPTS_WHILE_BUSY):
            with self._database.read(namespace) as snapshot:
                reader = NamespaceReader(snapshot, namespace)
                problems = list(self._view_problems(reader))
                if not problems or reader.load_state() == latest_state(self._database, namespace):
                    return problems
        report.busy_namespaces += 1
        return []

    def _view_problems(self, reader: NamespaceReader) -> Iterator[str]:
        model = self._machine.model
        texts: dict[bool, set[int]] = {True: set(), False: set()}
        vectors: dict[bool, set[int]] = {True: set(), False: set()}
        for seq, record in reader.records():
            texts[record.superseded_by is None].add(seq)
            held = reader.vectors(seq)
            if held and held.chunks and model and held.model == model.id:
                vectors[record.superseded_by is None].add(seq)
        for current in (True, False):
            yield from _differences(
                "keyword", texts[current], self._texts.seqs(reader.name, current)
            )
            if model:
                indexed = self._vectors.seqs(
                    reader.name, current, model, len(vectors[current]) + 100
                )
                yield from _differences("vector", vectors[current], indexed)

    def close(self) -> None:
        self._marked = {}


def _differences(index: str, stored: set[int], indexed: set[int]) -> Iterator[str]:
    if stored - indexed:
        yield f"the {index} index lacks {len(stored - indexed):,} grains"
    if indexed - stored:
        yield f"the {index} index has {len(indexed - stored):,} grains that it should not"


def digest(snapshot: Snapshot) -> str:
    """Equal on all replicas of a cell at one index."""
    total = sha256()
    for key, value in snapshot.items(b""):
        if key >= keys.LOCAL:
            break
        total.update(b"%d:%d:%b%b" % (len(key), len(value), key, value))
    return total.hexdigest()


def _check_grains(reader: NamespaceReader) -> Iterator[str]:
    counts: dict[bool, Counter[int]] = {True: Counter(), False: Counter()}
    state, index_keys = reader.load_state(), 0
    for seq, record in reader.records():
        current = record.superseded_by is None
        counts[current][record.blob[2]] += 1
        address = sha256(record.blob).digest()
        if address[: records.CHECK_BYTES] != record.check:
            yield f"the blob of grain {record.check.hex()}… does not match its address"
            continue
        if reader.seq_of(address) != seq:
            yield f"grain {address.hex()} cannot be found by its address"
        stem = reader.prefix + (indexes.CURRENT if current else indexes.SUPERSEDED)
        payload = payload_of(record.blob)
        wanted = set(indexes.index_keys(stem, seq, record.blob, payload, state.has_end_terms))
        index_keys += len(wanted)
        if any(reader.get(key) is None for key in wanted):
            yield f"grain {address.hex()} is missing from a structural index"

    items = reader.snapshot.items
    if (counts[True], counts[False]) != (state.current, state.superseded):
        yield "its counts do not match its grains"
    if (extra := sum(1 for _ in items(reader.prefix + keys.INDEX)) - index_keys) > 0:
        yield f"{extra:,} structural index keys belong to no sound grain"
    addresses = Counter(is_tombstone(value) for _, value in items(reader.prefix + keys.ADDRESS))
    if (addresses[False], addresses[True]) != (state.total, state.forgotten):
        yield "its addresses and tombstones do not match its counts"


def _check_journal(reader: NamespaceReader) -> Iterator[str]:
    head, reached = b"", 0
    for seq, stored in journal.stored_entries(reader):
        if journal.linked_entry(reader.name, (reached, head), seq, stored) is None:
            yield f"its journal is broken at change {seq:,}"
        head, reached = stored[: journal.LINK_BYTES], seq
    state = reader.load_state()
    if (head, reached) != (state.head, state.seq):
        yield f"its journal ends at change {reached:,}, not at its head, {state.seq:,}"
