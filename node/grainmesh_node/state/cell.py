"""What a cell knows of itself: which slots it serves, and which are on their way in or out."""

from collections.abc import Iterable

import msgspec

from grainmesh_api.errors import Unavailable
from grainmesh_api.slots import slot_of

SUPPORTED_FEATURE = 2
"""Raise this with any change to what apply does, and keep the old rules for cells below it."""

OLDEST_FEATURE = 2
"""The first whose rules are still here. Only a recovery brings an older cell up to it."""


class Place(msgspec.Struct, array_like=True, frozen=True):
    """How far a move has come: first through the slots' keys, then through the feed of changes."""

    key: bytes | None = b""  # the next key to copy; None once all are
    feed: bytes = b""  # the feed entry being replayed
    fed: int = 0  # how many of its keys are


class Leaving(msgspec.Struct, array_like=True, frozen=True):
    epoch: int
    slots: tuple[int, ...]
    fenced: bool = False
    swept: bytes = b""  # keys below this are gone


class Arriving(msgspec.Struct, array_like=True, frozen=True):
    epoch: int
    slots: tuple[int, ...]
    step: int = 0  # so that a page that was read earlier never overwrites a later one
    place: Place = Place()
    keys: int = 0


class Cell(msgspec.Struct, array_like=True, frozen=True):
    number: int
    feature: int
    owned: bytes  # 1 or 0 for each slot
    handovers: int = 0  # how often `owned` has changed
    last_epoch: int = 0  # of the last move that began here
    leaving: Leaving | None = None
    arriving: Arriving | None = None
    adopting: dict[str, bytes] = {}  # closed namespaces, with the journal head that each will have
    mark: bytes = b""  # the token of the latest request to compare replicas

    def handed(self, slots: Iterable[int], owned: bool) -> Cell:
        flags = bytearray(self.owned)
        for slot in slots:
            flags[slot] = owned
        return msgspec.structs.replace(self, owned=bytes(flags), handovers=self.handovers + 1)

    def refusal(self, namespace: str) -> Unavailable | None:
        if not self.owned[slot_of(namespace)]:
            return self.not_owned(slot_of(namespace))
        if namespace in self.adopting:
            return Unavailable(
                f"the namespace {namespace!r} is being brought in from a data folder; if that was "
                "interrupted, run `grainmesh cluster adopt` again, or `abandon-adoption`",
                reason="ERR_ADOPTING",
            )
        return None

    def not_owned(self, slot: int) -> Unavailable:
        cause = f"cell {self.number} does not serve slot {slot}; ask a router"
        return Unavailable(cause, reason="ERR_WRONG_CELL")


decode_cell = msgspec.msgpack.Decoder(Cell).decode
