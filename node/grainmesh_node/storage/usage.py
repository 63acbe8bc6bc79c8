"""What use has made of a grain: its record of outcomes, and its activation.

It lies apart from the grain's record, so that a use rewrites no blob and outdates no cached grain.
"""

import math

import msgspec

from grainmesh_api.calls import Use
from grainmesh_api.codec import created_ms
from grainmesh_api.payload import Payload
from grainmesh_api.primitive_calls import Worth
from grainmesh_api.primitives import Primitive, primitive_of
from grainmesh_api.schema import COMMON
from grainmesh_node.storage import keys
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceKeys
from grainmesh_node.storage.records import NamespaceState

DAY_S = 24 * 3600
HALF_LIVES_S: dict[str, int] = {
    **dict.fromkeys(("fact", "decision", "reasoning"), 58 * DAY_S),
    "episode": 35 * DAY_S,
    **dict.fromkeys(("strategy", "workflow", "skill"), 173 * DAY_S),
}
STRENGTH = 0.05

SUCCESS_COUNT, FAILURE_COUNT = (COMMON.fields[n].key for n in ("success_count", "failure_count"))
MAX_OUTCOMES = 2**53

_Z = 1.96
_STEPS_A_HALF_LIFE = 32


class Usage(msgspec.Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    successes: int = 0
    failures: int = 0
    used_ms: int = 0
    ranked_ms: int = 0  # what ranking goes by until the step of `used_ms` is over


UNUSED = Usage()
decode = msgspec.msgpack.Decoder(Usage).decode


def key_of(space: NamespaceKeys, seq: int) -> bytes:
    return space.prefix + keys.USAGE + seq.to_bytes(SEQ_BYTES)


def key_of_all(space: NamespaceKeys) -> bytes:
    """It is written with whatever changes a grain's rank, so ranks can be cached under it."""
    return space.prefix + keys.USAGE


def of(space: NamespaceKeys, seq: int) -> Usage:
    value = space.get(key_of(space, seq))
    return decode(value) if value else UNUSED


def exported(space: NamespaceKeys, seq: int) -> Use | None:
    found = of(space, seq)
    return None if found is UNUSED else Use(found.successes, found.failures, found.used_ms)


def half_lives_s(state: NamespaceState) -> dict[str, int]:
    return HALF_LIVES_S | state.half_lives_s if state.half_lives_s else HALF_LIVES_S


def strength(state: NamespaceState) -> float:
    return STRENGTH if state.decay_strength is None else state.decay_strength


def step_ms(half_life_s: int) -> int:
    """Time passes in steps, so that a recall gives the same scores when it is asked again."""
    return 1000 * min(half_life_s // _STEPS_A_HALF_LIFE, DAY_S)


def outcomes(payload: Payload, usage: Usage) -> tuple[int, int]:
    """The store's counts, with those that the grain came with."""
    if SUCCESS_COUNT not in payload and FAILURE_COUNT not in payload:
        return usage.successes, usage.failures
    own = (payload.get(key) for key in (SUCCESS_COUNT, FAILURE_COUNT))
    good, bad = (min(max(n, 0), MAX_OUTCOMES) if type(n) is int else 0 for n in own)
    return usage.successes + good, usage.failures + bad


def activation(
    primitive: Primitive | None,
    half_life_s: int,
    counts: tuple[int, int],
    since_ms: int,
    now_ms: int,
) -> float:
    step = step_ms(half_life_s)
    age_ms = (now_ms // step - since_ms // step) * step
    if age_ms <= 0:
        return 1.0
    odds = (counts[0] + 1) / (counts[1] + 1) if primitive == "reasoning" else 1
    return math.exp2(-age_ms / (1000 * half_life_s * odds))


def wilson_lower_bound(successes: int, failures: int) -> float:
    if not successes:
        return 0.0
    total = successes + failures
    spread = _Z * math.sqrt(successes * failures / total + _Z * _Z / 4)
    return (successes + _Z * _Z / 2 - spread) / (total + _Z * _Z)


def worth(state: NamespaceState, blob: bytes, payload: Payload, usage: Usage, now_ms: int) -> Worth:
    good, bad = counts = outcomes(payload, usage)
    primitive, active = primitive_of(blob[2], payload), 1.0
    if half_life_s := half_lives_s(state).get(primitive or ""):
        since_ms = max(created_ms(blob, payload), usage.used_ms)
        active = activation(primitive, half_life_s, counts, since_ms, now_ms)
    # Feedback's answer is remembered in replicated state, and platforms differ in exp2's last bit.
    active = round(active, 6)
    value = good / (good + bad) if good + bad else 0.5
    return Worth(good, bad, value, wilson_lower_bound(good, bad), active, usage.used_ms or None)
