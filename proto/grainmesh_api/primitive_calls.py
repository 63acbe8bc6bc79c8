"""The calls of PrimitiveService and their results, as primitives.proto describes them.

The writes go into the log as they are, so their names and fields are part of its format.
"""

from array import array
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from grainmesh_api import limits
from grainmesh_api.arguments import Address, Check, Fields, Name, Reason, between, unnamed
from grainmesh_api.calls import Page, Read, Write
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.grain import Grain
from grainmesh_api.primitives import MAX_MEMBERS, MIN_MEMBERS, Primitive, primitive_named
from grainmesh_api.values import pack_vector, wrong_kind

MAX_STRENGTH = 0.9

_MIN_HALF_LIFE_S = 3600  # which also catches a number that was meant as days
_MAX_HALF_LIFE_S = 100 * 366 * 24 * 3600


def _number(low: float, high: float) -> Check:
    def check(given: Any) -> float:
        if isinstance(given, bool) or not isinstance(given, int | float):
            raise wrong_kind("a number", given)
        if not low <= given <= high:
            raise InvalidArgument(f"must be from {low} to {high}", reason="ERR_RANGE")
        return float(given)

    return check


def _half_lives(given: object) -> dict[str, int]:
    if not isinstance(given, Mapping):
        raise wrong_kind("a map from primitives to seconds", given)
    for name, seconds in given.items():
        primitive_named(name, "")
        if type(seconds) is not int:
            raise wrong_kind("a whole number of seconds", seconds).within(name)
        if seconds and not _MIN_HALF_LIFE_S <= seconds <= _MAX_HALF_LIFE_S:
            cause = f"must be from an hour to 100 years, not {seconds:,} seconds"
            raise InvalidArgument(cause, reason="ERR_RANGE", field=name)
    return dict(sorted(given.items()))


def _vector(given: Any) -> list[float]:
    """On the wire, no vector is an empty list."""
    packed = None if type(given) is list and not given else unnamed(pack_vector, given)
    return array("f", packed or b"").tolist()


class Worth(msgspec.Struct):
    successes: int
    failures: int
    value: float  # the share of successes; 0.5 without any outcome
    lower_bound: float  # of the 95% Wilson interval
    activation: float
    used_at: int | None


class CachedReasoning(msgspec.Struct):
    grain: Grain
    similarity: float
    worth: Worth


class Decay(msgspec.Struct):
    half_lives: dict[str, int]  # in seconds; 0 for no decay
    strength: float


class Promote(Write[str]):
    hash: Address
    primitive: Annotated[Primitive, lambda name: primitive_named(name, "")]
    fields: Fields

    def check(self) -> None:
        if self.primitive == "fact":
            raise InvalidArgument("a fact is promoted to another primitive", field="primitive")


class AddAliases(Write[str]):
    hash: Address
    aliases: list[Name]


class ResolveEntity(Read[Grain | None]):
    name: Name


class AddHyperedge(Write[str]):
    label: Name
    members: list[Address]
    fields: Fields

    def check(self) -> None:
        if not MIN_MEMBERS <= len(set(self.members)) == len(self.members) <= MAX_MEMBERS:
            cause = "must be 3 to 100 grains, each once"
            raise InvalidArgument(cause, reason="ERR_RANGE", field="members")


class ListHyperedges(Read[Page[Grain]]):
    hash: Address
    page_token: str


class GiveFeedback(Write[Worth]):
    hash: Address
    success: bool


class GetWorth(Read[Worth]):
    hash: Address


class FindReasoning(Read[list[CachedReasoning]]):
    question: Reason
    vector: Annotated[list[float], _vector]
    min_similarity: Annotated[float, _number(-1, 1)] | None
    min_worth: Annotated[float, _number(0, 1)] | None
    k: Annotated[int, between(1, 100)] | None

    def check(self) -> None:
        if not (self.question.strip() or self.vector):
            raise InvalidArgument("must not be empty", reason="ERR_EMPTY", field="question")


class SetDecay(Write[None]):
    half_lives: Annotated[dict[str, int], _half_lives]
    strength: Annotated[float, _number(0, MAX_STRENGTH)] | None


class GetDecay(Read[Decay]):
    pass


class KeyedState(msgspec.Struct):
    fields: Fields
    vector: Annotated[list[float], _vector]

    def check(self) -> None:
        if type(key := self.fields.get("entity_id")) is not str or not key:
            raise InvalidArgument("is required, as text: it is the key", field="fields.entity_id")

    @property
    def size_bytes(self) -> int:
        return len(msgspec.msgpack.encode(self.fields)) + 4 * len(self.vector)


class PutStates(Write[list[str]]):
    states: list[KeyedState]

    def check(self) -> None:
        limits.check_batch(len(self.states), sum(state.size_bytes for state in self.states))
