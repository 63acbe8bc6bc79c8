"""What the command and a client process tell each other, as lines of JSON over pipes.

The process gets an `Assignment` and preloads, and then runs each `Stage` that it is sent. It ends
each of those with `Done`. The end of its input stops it at once, so it cannot outlive the command.
"""

import msgspec

from grainmesh_bench.load.plan import Plan, Target


class Access(msgspec.Struct):
    """What a client needs to be let in, as `grainmesh.connect` takes it."""

    token: str | None = None
    ca: str | None = None
    cluster_tls: str | None = None


class Assignment(msgspec.Struct):
    plan: Plan
    target: Target
    access: Access
    namespaces: list[str]
    process: int


class Stage(msgspec.Struct):
    seconds: float
    drains: bool  # whether calls that are still due at its end are made


class Problem(msgspec.Struct):
    """Calls that failed for one cause, or broke one rule."""

    operation: str
    cause: str
    example: str
    count: int = 1


class Preloaded(msgspec.Struct, tag=True):
    grains: int  # since the last of these


class Tick(msgspec.Struct, tag=True):
    """The calls that ended in one interval of a stage."""

    number: int
    latencies: dict[str, bytes]  # an encoded histogram for each operation
    waits: bytes
    errors: list[Problem]
    wrong: list[Problem]
    missed: int
    cut_short: int
    lacked_vectors: int
    backlog: int


class Done(msgspec.Struct, tag=True):
    seconds: float
    cpu_seconds: float
    # For each namespace, since the process began: grains acknowledged, and grains of unknown fate.
    stored: list[int]
    unsure: list[int]


class Failed(msgspec.Struct, tag=True):
    cause: str


Message = Preloaded | Tick | Done | Failed

MAX_LINE_BYTES = 64 << 20


def line(message: msgspec.Struct) -> bytes:
    return msgspec.json.encode(message) + b"\n"
