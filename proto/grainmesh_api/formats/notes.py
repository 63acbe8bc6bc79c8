"""What blobs cannot say about themselves, kept beside them in a container or a bundle."""

from collections.abc import Iterator

import msgspec

from grainmesh_api import codec
from grainmesh_api.calls import Transfer, Use
from grainmesh_api.codec import Draft
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.entries import Entry, located
from grainmesh_api.values import DEFAULT_NAMESPACE, check_namespace


class Note(msgspec.Struct, omit_defaults=True):
    """The state of one address in one namespace, under the manifest's short keys."""

    ns: str | None = None
    forgotten: bool = False
    sb: str | None = None
    svt: int | None = None
    vstatus: str | None = None
    known_from: int | None = None
    retractions: list[int] | None = None
    use: Use | None = None


Notes = dict[str, list[Note]]


class NoteReader:
    """Joins blobs with their notes. A namespace that is asked for beats that of a note.

    Such a file comes from a store, which is taken to have known a grain from its `created_at`.
    """

    def __init__(self, notes: Notes, asked: str | None) -> None:
        self._notes = notes
        self._asked = asked

    def grain(self, place: str, blob: bytes) -> list[Entry]:
        try:
            own = codec.check_blob(blob, self._asked)
            address = codec.address_of(blob)
            created_ms = codec.created_ms(blob, codec.payload_of(blob))
            notes = self._notes.pop(address, None)
            if notes is None:
                namespace = own or self._asked or DEFAULT_NAMESPACE
                return [Entry(place, namespace, Transfer(Draft(blob), known_from=created_ms))]
            if forgets := [note for note in notes if note.forgotten]:
                self._notes[address] = forgets
            return [
                Entry(
                    place,
                    own or self._namespace(note) or DEFAULT_NAMESPACE,
                    _transfer(Draft(blob), address, note, created_ms),
                )
                for note in [note for note in notes if not note.forgotten] or [Note()]
            ]
        except InvalidArgument as error:
            raise located(place, error) from None

    def tells_forget(self, address: str) -> bool:
        return any(note.forgotten for note in self._notes.get(address, ()))

    def rest(self) -> Iterator[Entry]:
        """The forgets, and the state of grains that are not in the file."""
        for address, notes in self._notes.items():
            place = f"the entry for {address:.64}"
            try:
                for note in notes:
                    yield Entry(place, self._namespace(note), _transfer(None, address, note))
            except InvalidArgument as error:
                raise located(place, error) from None

    def _namespace(self, note: Note) -> str | None:
        return self._asked or (None if note.ns is None else check_namespace(note.ns))


def _transfer(
    draft: Draft | None, address: str, note: Note, created_ms: int | None = None
) -> Transfer:
    transfer = Transfer(draft, address, note.forgotten, None, note.sb, note.svt, note.vstatus)
    transfer.known_from = created_ms if note.known_from is None else note.known_from
    transfer.retractions, transfer.use = note.retractions, note.use
    transfer.check()
    return transfer
