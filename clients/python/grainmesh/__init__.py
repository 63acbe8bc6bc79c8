"""Grainmesh: shared long-term memory for fleets of AI agents.

`grainmesh.open(folder)` runs the store in this process, and `grainmesh.connect(address)` talks to a
server. Both give a `Client`; `grainmesh.aio` has the same for asyncio.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grainmesh_api.errors import (
    Conflict,
    Denied,
    Error,
    InvalidArgument,
    NotFound,
    Overloaded,
    Unauthenticated,
    Unavailable,
)

if TYPE_CHECKING:
    from grainmesh import aio
    from grainmesh.cal import Answer
    from grainmesh.client import Client, connect, open
    from grainmesh_api.access import NewToken, Quota, Token
    from grainmesh_api.calls import Change, Hit, Hits, Namespace
    from grainmesh_api.fleet import ActionRecord, Ballot, CarriedWrite, Claim, Task
    from grainmesh_api.governance import SYSTEM_NAMESPACE
    from grainmesh_api.grain import Grain
    from grainmesh_api.graph import Disagreement, Edge, Link, Node, Path, Subgraph
    from grainmesh_api.primitive_calls import CachedReasoning, Decay, Worth
    from grainmesh_api.primitives import Hint

__all__ = [
    "SYSTEM_NAMESPACE",
    "ActionRecord",
    "Answer",
    "Ballot",
    "CachedReasoning",
    "CarriedWrite",
    "Change",
    "Claim",
    "Client",
    "Conflict",
    "Decay",
    "Denied",
    "Disagreement",
    "Edge",
    "Error",
    "Grain",
    "Hint",
    "Hit",
    "Hits",
    "InvalidArgument",
    "Link",
    "Namespace",
    "NewToken",
    "Node",
    "NotFound",
    "Overloaded",
    "Path",
    "Quota",
    "Subgraph",
    "Task",
    "Token",
    "Unauthenticated",
    "Unavailable",
    "Worth",
    "aio",
    "connect",
    "open",
]

# Loaded on first use, so that the command line starts without protobuf, gRPC or NumPy.
_HOMES = {
    **dict.fromkeys(("Client", "connect", "open"), "grainmesh.client"),
    **dict.fromkeys(("Change", "Hit", "Hits", "Namespace"), "grainmesh_api.calls"),
    **dict.fromkeys(
        ("ActionRecord", "Ballot", "CarriedWrite", "Claim", "Task"), "grainmesh_api.fleet"
    ),
    **dict.fromkeys(("NewToken", "Quota", "Token"), "grainmesh_api.access"),
    "Answer": "grainmesh.cal",
    "SYSTEM_NAMESPACE": "grainmesh_api.governance",
    "Grain": "grainmesh_api.grain",
    **dict.fromkeys(
        ("Disagreement", "Edge", "Link", "Node", "Path", "Subgraph"), "grainmesh_api.graph"
    ),
    "Hint": "grainmesh_api.primitives",
    **dict.fromkeys(("CachedReasoning", "Decay", "Worth"), "grainmesh_api.primitive_calls"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "aio":
            return import_module("grainmesh.aio")
        if name not in _HOMES:
            raise AttributeError(f"module 'grainmesh' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value
