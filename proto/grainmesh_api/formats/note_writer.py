"""Gathers an export's notes on disk, since every superseded or forgotten grain has one."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from grainmesh_api import codec
from grainmesh_api.calls import Transfer, Use
from grainmesh_api.formats.notes import Note
from grainmesh_api.formats.scratch import scratch_database
from grainmesh_api.payload import Payload

_CREATE = """CREATE TABLE notes (
    address, ns, forgotten DEFAULT 0, sb, svt, vstatus, known_from, retractions, use,
    nameless DEFAULT 0, UNIQUE (address, ns))"""
_NOTE_SUCCESSOR = """INSERT INTO notes (address, ns, sb) VALUES (?, ?, ?)
    ON CONFLICT (address, ns) DO UPDATE SET sb = coalesce(sb, excluded.sb)"""
_NOTE_STATE = """INSERT INTO notes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (address, ns) DO UPDATE SET
        forgotten = forgotten OR excluded.forgotten,
        sb = coalesce(excluded.sb, sb),
        svt = coalesce(excluded.svt, svt),
        vstatus = coalesce(excluded.vstatus, vstatus),
        known_from = coalesce(excluded.known_from, known_from),
        retractions = coalesce(excluded.retractions, retractions),
        use = coalesce(excluded.use, use),
        nameless = nameless OR excluded.nameless"""
_FIND_NAMELESS = "SELECT 1 FROM notes WHERE address = ? AND nameless"


class Noted(NamedTuple):
    address: str
    notes: list[Note]
    nameless: bool  # its blob names no namespace


class NoteWriter:
    def __init__(self, table: sqlite3.Connection) -> None:
        self._run = table.execute
        self._run(_CREATE)

    def add(self, namespace: str, transfer: Transfer) -> Payload | None:
        """Notes a transfer's state. Returns its payload if its blob is to be written."""
        payload = codec.payload_of(transfer.draft.blob) if transfer.draft else None
        address = codec.address_of(transfer.draft.blob) if transfer.draft else transfer.hash or ""
        if transfer.supersedes:
            self._run(_NOTE_SUCCESSOR, (transfer.supersedes, namespace, address))
        # Several namespaces may hold such a blob. It is written once, with a note for each.
        nameless = payload is not None and codec.NAMESPACE not in payload
        written = nameless and self._run(_FIND_NAMELESS, (address,)).fetchone()
        successor, status = transfer.superseded_by, transfer.verification_status
        noted = successor or status or transfer.forgotten or nameless or transfer.retractions
        # A reader holds all notes in memory, so a grain without a history gets none for its time.
        known_from = transfer.known_from if noted or transfer.supersedes else None
        if transfer.draft and known_from == codec.created_ms(transfer.draft.blob, payload or {}):
            known_from = None
        if noted or known_from is not None or transfer.use:
            use = msgspec.json.encode(transfer.use) if transfer.use else None
            turns = json.dumps(transfer.retractions) if transfer.retractions else None
            until = transfer.system_valid_to if successor else None
            state = (transfer.forgotten, successor, until, status, known_from, turns, use, nameless)
            self._run(_NOTE_STATE, (address, namespace, *state))
        return None if written else payload

    def __len__(self) -> int:
        """How many addresses have notes."""
        return int(self._run("SELECT count(DISTINCT address) FROM notes").fetchone()[0])

    def __iter__(self) -> Iterator[Noted]:
        """In the order of their addresses, as a canonical map has them."""
        ordered = self._run("SELECT * FROM notes ORDER BY address, rowid")
        for address, of_address in groupby(ordered, itemgetter(0)):
            rows = list(of_address)
            yield Noted(address, [*map(_note, rows)], any(row[-1] for row in rows))


def _note(row: tuple[Any, ...]) -> Note:
    _, ns, forgotten, sb, svt, status, since, turns, use, _ = row
    past = since, turns and json.loads(turns), use and msgspec.json.decode(use, type=Use)
    return Note(ns, bool(forgotten), sb, svt, status, *past)


@contextmanager
def note_writer() -> Iterator[NoteWriter]:
    with scratch_database() as table:
        yield NoteWriter(table)
