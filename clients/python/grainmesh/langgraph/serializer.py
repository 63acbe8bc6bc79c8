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
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer, _create_msgpack_ext_hook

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


def data_serializer() -> JsonPlusSerializer:
    if STRICT_MSGPACK_ENABLED:  # narrower still: the classes in the graph's own schemas
        return JsonPlusSerializer()
    hook = _create_msgpack_ext_hook(cast(Any, _LoadedDataClasses()))
    return JsonPlusSerializer(__unpack_ext_hook__=hook)
