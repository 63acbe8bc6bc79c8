"""Makes the grains that clients write, and turns those that come back into history."""

import random
import sys
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import msgspec

import grainmesh
from grainmesh_api.codec import address_of
from grainmesh_bench.faults.history import Change, Content, Sighting

TYPE = "event"
DIMENSIONS = 8

Fields = dict[str, Any]

_GIVEN = ("content", "session_id", "context")
# MessagePack tells an integer from an equal float, which == does not.
_encode = msgspec.msgpack.Encoder(order="sorted").encode


def digest(data: bytes | None) -> str:
    return blake2b(data, digest_size=8).hexdigest() if data else ""


def make(token: str, group: str, padding: bytes = b"") -> Fields:
    """The group is both a word for keyword recall and an indexed field for scans."""
    context = {"token": token, "int": 2**63 + len(token), "float": 3.0, "padding": padding}
    return {"content": f"{group} {token}", "session_id": group, "context": context}


def vector(rng: random.Random) -> list[float]:
    return [rng.uniform(-1, 1) for _ in range(DIMENSIONS)]


def content_of(fields: Mapping[str, Any]) -> Content:
    return Content(
        fields.get("context", {}).get("token", ""),
        fields.get("session_id", ""),
        digest(_encode([fields.get(name) for name in _GIVEN])),
        fields.get("created_at"),
    )


def is_intact(grain: grainmesh.Grain) -> bool:
    return address_of(grain.blob) == grain.hash


def sighting_of(grain: grainmesh.Grain) -> Sighting:
    return Sighting(sys.intern(grain.hash), is_intact(grain), grain.superseded_by)


def change_of(change: grainmesh.Change) -> Change:
    address = sys.intern(change.hash)
    return Change(change.kind, address, change.successor, change.time_ms, change.cursor)
