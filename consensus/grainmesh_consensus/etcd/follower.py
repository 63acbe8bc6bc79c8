"""Applies log entries to a state machine, and keeps the log's own notes in that machine."""

from typing import Any

from grainmesh_consensus.etcd import identity
from grainmesh_consensus.etcd.entries import Assembler, Entry, Position
from grainmesh_consensus.etcd.identity import Identity
from grainmesh_consensus.log import StateMachine

_IDENTITY = b"identity"
_REVISION = b"revision"


class Follower:
    def __init__(self, machine: StateMachine) -> None:
        self._machine = machine
        notes = machine.notes()
        self._assembler = Assembler(notes)
        self.identity = identity.decode(notes[_IDENTITY]) if _IDENTITY in notes else None
        self.position = Position(machine.applied, int.from_bytes(notes.get(_REVISION, b"")))

    @property
    def clearings(self) -> int:
        return self._assembler.clearings

    def bind(self, log: Identity) -> None:
        """Records, durably, that from here on the machine follows this log from its start."""
        self._machine.apply(self.position.index, [], {_IDENTITY: log.encode(), _REVISION: None})
        self._machine.sync()
        self._machine.publish()
        self.identity, self.position = log, Position(self.position.index, 0)

    def apply(self, entry: Entry) -> tuple[bytes | None, list[Any]]:
        """The id and the results of the batch that the entry completes, if any."""
        index, revision = entry.position
        batch_id, commands, notes = self._assembler.take(index, entry.value)
        notes[_REVISION] = revision.to_bytes(8)
        # A majority of etcd members has the entry on disk, so it is safe to show before a sync.
        try:
            results = self._machine.apply(index, commands, notes)
            self._machine.publish()
        except Exception as error:
            self._machine.fail(error)
            raise
        self.position = entry.position
        return batch_id, results
