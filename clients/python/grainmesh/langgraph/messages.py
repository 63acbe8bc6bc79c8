"""A shorter way to and from LangGraph's own bytes for chat messages, which fill most checkpoints.

It is for four exact classes, all on LangGraph's safe list, that hold only plain data. Everything
else goes LangGraph's way.
"""

from collections.abc import Callable
from typing import Any

import msgspec
import ormsgpack
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2, _msgpack_enc, _option

Hook = Callable[[int, bytes], Any]

_CHANNELS = "channel_values"
_CLASSES = (AIMessage, HumanMessage, SystemMessage, ToolMessage)
_NAMES = {kind: (kind.__module__, kind.__name__) for kind in _CLASSES}
_BY_NAME = {name: kind for kind, name in _NAMES.items()}
# How each one's bytes begin: an array of four, its module and its name.
_STARTS = tuple(ormsgpack.packb((*name, None, None))[:-2] for name in _BY_NAME)

# ormsgpack copies an extension at a tenth of msgspec's speed, so msgspec puts the pieces together.
_assemble = msgspec.msgpack.Encoder().encode


def pack(value: Any) -> bytes | None:
    """Of a checkpoint or a write that has messages. Otherwise, None."""
    channels = value.get(_CHANNELS) if type(value) is dict else None
    if type(channels) is not dict:
        return _assemble(_channel(value)) if _is_chat(value) else None
    if not any(map(_is_chat, channels.values())) or {*map(type, (*value, *channels))} != {str}:
        return None
    pieces = {name: _channel(held) for name, held in channels.items()}
    return _assemble({k: pieces if k == _CHANNELS else _piece(v) for k, v in value.items()})


def _is_chat(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) in _NAMES


def _channel(value: Any) -> Any:
    return list(map(_piece, value)) if _is_chat(value) else _piece(value)


def _piece(value: Any) -> Any:
    if value is None or type(value) is str or (type(value) is dict and not value):
        return value  # which both libraries write alike
    name = _NAMES.get(type(value))
    if name and not value.__pydantic_extra__:
        try:
            packed = ormsgpack.packb((*name, vars(value), "model_validate_json"), option=_option)
        except TypeError:  # it holds more than plain data
            pass
        else:
            return msgspec.msgpack.Ext(EXT_PYDANTIC_V2, packed)
    return msgspec.Raw(_msgpack_enc(value))


def unpacking(otherwise: Hook) -> Hook:
    def unpack(code: int, data: bytes) -> Any:
        if code == EXT_PYDANTIC_V2 and data.startswith(_STARTS):
            try:
                module, name, fields, _ = ormsgpack.unpackb(data)
                kind = _BY_NAME[module, name]
                # Their constructors only pass the fields on to the validator, but for this one.
                if "content_blocks" not in fields:
                    blank = object.__new__(kind)
                    return kind.__pydantic_validator__.validate_python(fields, self_instance=blank)
            except Exception:  # a validator may raise anything, and LangGraph has a fallback
                pass
        return otherwise(code, data)

    return unpack
