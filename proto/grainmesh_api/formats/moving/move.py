"""What the readers of other stores' files share: whose memory goes where, and what is left out."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec

from grainmesh_api import codec
from grainmesh_api.calls import Transfer
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.formats.entries import Entry, located
from grainmesh_api.values import DEFAULT_NAMESPACE, check_namespace, epoch_ms, wrong_kind

OWNER = "{owner}"

_MAX_PLACES = 10


class LeftOut(msgspec.Struct):
    """One kind of thing that could not be carried as it was, with the first records that had it."""

    what: str
    count: int = 0
    places: list[str] = []


class Record:
    """One record of a file. What is not taken for a field of ours goes along as it is."""

    def __init__(self, data: Any, line: str, kind: str, id_key: str, move: Move) -> None:
        if type(data) is not dict:
            raise located(f"{line}: each {kind}", wrong_kind("a JSON object", data))
        self.rest = {key: value for key, value in data.items() if value is not None}
        self.place, self._move = f"{line}, {kind}", move
        self.id = self.text(id_key)
        self.place += f" {self.id:.80}"

    def text(self, key: str) -> str:
        value = self.rest.pop(key, None)
        if not isinstance(value, str):
            error = InvalidArgument("is missing") if value is None else wrong_kind("text", value)
            raise located(self.place, error.within(key))
        return value

    def prose(self, key: str) -> str:
        """Text that was read from a file may begin with its BOM, which no grain takes."""
        return self.text(key).lstrip("\ufeff")

    def take(self, key: str, kind: type) -> Any:
        return self.rest.pop(key) if type(self.rest.get(key)) is kind else None

    def share(self, key: str) -> float | None:
        """A tool such as jq writes 1.0 as 1."""
        given = self.rest.get(key)
        if isinstance(given, int | float) and 0 <= given <= 1:
            return float(self.rest.pop(key))
        if given is not None:
            self.report(f"Not read, but kept as given: {key} that is not a number from 0 to 1")
        return None

    def instant(self, key: str) -> int | None:
        """Never a guess: what has no zone, or may be seconds or milliseconds, stays as it is."""
        if key not in self.rest:
            return None
        try:
            ms = epoch_ms(str(self.rest[key]))
        except InvalidArgument:
            self.report(f"Not read, but kept as given: {key} that is not ISO 8601 with a time zone")
            return None
        del self.rest[key]
        return ms

    def time(self, key: str) -> int | None:
        """Unlike validity, the time of a write or a use must lie within the store's own years."""
        given, ms = self.rest.get(key), self.instant(key)
        if ms is None or 0 <= ms <= codec.LATEST_MS:
            return ms
        self.rest[key] = given
        self.report(f"Not read, but kept as given: {key} that is not from 1970 to 2106")
        return None

    def times(self) -> dict[str, Any]:
        """Nothing depends on the time of the import, so a record always has the same address."""
        created, updated = self.time("created_at"), self.time("updated_at")
        if created is None and updated is None:
            self.report("Dated 1970, for want of a time")
        return {
            "created_at": created or updated or 0,
            "timestamp_ms": created,
            "system_valid_from": updated or created or 0,
        }

    def report(self, what: str) -> None:
        self._move.report(what, self.place)


class Move:
    """One import from another store, into one with this embedder and size of vectors."""

    def __init__(self, namespace: str | None, together: bool, embedder: str, dimensions: int):
        self.embedder, self.dimensions = embedder, dimensions
        self.left_out: dict[str, LeftOut] = {}
        self._pattern = namespace or (DEFAULT_NAMESPACE if together else OWNER)
        self._together = together
        self._first_owner = ""

    def report(self, what: str, place: str) -> None:
        found = self.left_out.get(what) or self.left_out.setdefault(what, LeftOut(what))
        found.count += 1
        if len(found.places) < _MAX_PLACES:
            found.places.append(place.encode(errors="replace").decode())

    def namespace_of(self, record: Record, **ids: object) -> str:
        """By the first id that is given. No two owners share one, unless that was asked for."""
        given = [(kind, id) for kind, id in ids.items() if id is not None]
        # An empty id tells nobody apart, so any other goes before it.
        kind, id = min(given, key=lambda owner: owner[1] == "", default=("", ""))
        if not kind:
            return self._pattern.replace(OWNER, DEFAULT_NAMESPACE)
        if type(id) not in (str, int):
            raise located(record.place, wrong_kind("text", id).within(f"the {kind}'s id"))
        owner = f"{kind}:{id}"
        if OWNER not in self._pattern:
            self._check_alone(owner, record)
            return self._pattern
        name = self._pattern.replace(OWNER, owner)
        if _is_name(name):
            return name
        record.report("In a namespace named by a hash, since the owner's id cannot be in a name")
        digest = sha256(owner.encode(errors="surrogatepass")).hexdigest()
        return check_namespace(self._pattern.replace(OWNER, f"{kind}#{digest[:32]}"))

    def _check_alone(self, owner: str, record: Record) -> None:
        self._first_owner = self._first_owner or owner
        if owner != self._first_owner and not self._together:
            cause = (
                f"belongs to {owner!r:.80}, and earlier records to {self._first_owner!r:.80}. "
                f"Give each a namespace with --namespace '{self._pattern}:{OWNER}', or let them "
                "recall one another's memories with --together"
            )
            raise located(record.place, InvalidArgument(cause))


def _is_name(name: str) -> bool:
    try:
        return check_namespace(name) == name  # two ids may differ only until they are normalized
    except InvalidArgument:
        return False


def entries_of(
    record: Record, namespace: str, kind: str, fields: dict[str, Any]
) -> Iterator[Entry]:
    """The record's grain, if need be without the maps that a grain cannot hold, or nothing."""
    source = fields["source_type"].partition(":")[0]
    fields = {name: value for name, value in fields.items() if value is not None}
    fields["entity_id"] = record.id
    maps = {"context": fields.pop("context", None), source: record.rest}
    refusal = None
    for lost, without in (
        ("", ()),
        ("metadata", ("context",)),
        (f"{source}'s own fields", (source,)),
        (f"metadata and {source}'s own fields", tuple(maps)),
    ):
        kept = {name: value for name, value in maps.items() if value and name not in without}
        try:
            draft = codec.encode(kind, fields | kept, namespace)
        except InvalidArgument as error:
            refusal = error
            continue
        if refusal:
            record.place += f" ({refusal})"
            record.report(f"Left out: {lost} that a grain cannot hold")
        yield Entry(
            record.place, namespace, Transfer(draft, known_from=fields["system_valid_from"])
        )
        return
    record.place += f" ({refusal})"
    record.report("Left out: records that a grain cannot hold")
