"""LangGraph's serializer, held to data.

By default it imports and calls whatever a checkpoint names, so whoever can write to a shared store
could run code in every reader.
"""

import dataclasses
import sys
from enum import Enum
from typing import Any, cast

import pydantic
from langgraph.checkpoint.serde._msgpack import STRICT_MSGPACK_ENABLED
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer, _create_msgpack_ext_hook

from grainmesh.langgraph import messages

_DATA_BASES = (pydantic.BaseModel, pydantic.SecretStr, pydantic.SecretBytes, Enum)


class _LoadedDataClasses:
    """The Pydantic models, dataclasses, enums and named tuples that the program has imported."""

    def __contains__(self, named: tuple[str, str]) -> bool:
        module = sys.modules.get(named[0])
        found = vars(module).get(named[1]) if module else None
        return isinstance(found, type) and (
            issubclass(found, _DATA_BASES)
            or dataclasses.is_dataclass(found)
            or (issubclass(found, tuple) and hasattr(found, "_fields"))
        )


class _Serializer(JsonPlusSerializer):
    """Writes and reads what LangGraph's does, by a shorter way for chat messages."""

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            packed = messages.pack(obj)
        except TypeError, ValueError:  # LangGraph knows what to say or do about it
            packed = None
        return ("msgpack", packed) if packed else super().dumps_typed(obj)


def load_view(serde: SerializerProtocol, kind: str, view: memoryview) -> Any:
    """Only our own serializer is known to do without a copy as `bytes`."""
    takes_views = type(serde) is _Serializer and kind == "msgpack"
    return serde.loads_typed((kind, cast(bytes, view) if takes_views else bytes(view)))


def data_serializer() -> JsonPlusSerializer:
    if STRICT_MSGPACK_ENABLED:  # narrower still: the classes in the graph's own schemas
        return _Serializer()
    hook = _create_msgpack_ext_hook(cast(Any, _LoadedDataClasses()))
    return _Serializer(__unpack_ext_hook__=messages.unpacking(hook))
