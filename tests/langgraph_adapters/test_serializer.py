import uuid
from datetime import UTC, datetime

import ormsgpack
import pytest
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2, JsonPlusSerializer

from grainmesh.langgraph import messages
from grainmesh.langgraph.serializer import data_serializer

USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
PLAIN = [
    HumanMessage("cafe\u0301", id="1", name="ann"),
    HumanMessage([{"type": "text", "text": "look"}, {"type": "image", "data": b"\xff"}]),
    SystemMessage(""),
    AIMessage("", tool_calls=[{"name": "f", "args": {"x": 1.0}, "id": "c"}], usage_metadata=USAGE),
    ToolMessage("no", tool_call_id="c", status="error", artifact=[[1, None], 2**63]),
]
OTHERS = [
    HumanMessage("hi", undeclared=1),
    AIMessageChunk("hi"),
    AIMessage("hi", response_metadata={"at": datetime.now(UTC), "id": uuid.uuid4()}),
    ToolMessage("hi", tool_call_id="c", artifact=[Document("page"), HumanMessage("inner"), {1}]),
    ToolMessage("hi", tool_call_id="c", artifact={1: "a key that is no text"}),
]


def seen(value):
    return type(value), repr(value), getattr(value, "model_fields_set", None)


@pytest.mark.parametrize("message", PLAIN + OTHERS)
def test_messages_are_written_and_read_as_langgraph_does(message):
    ours, theirs = data_serializer(), JsonPlusSerializer()
    channels = {"messages": [PLAIN[0], message], "last": message, "none": None, "data": b"x"}
    checkpoint = empty_checkpoint() | {"channel_values": channels}
    for value in (message, [PLAIN[0], message, 1], checkpoint, checkpoint | {1: 2}):
        written = theirs.dumps_typed(value)
        assert ours.dumps_typed(value) == written
        assert seen(ours.loads_typed(written)) == seen(theirs.loads_typed(written))


def test_plain_messages_take_the_short_way(monkeypatch):
    monkeypatch.setattr(messages, "_msgpack_enc", None)
    assert ormsgpack.unpackb(messages.pack(PLAIN), ext_hook=messages.unpacking(None)) == PLAIN


@pytest.mark.parametrize("name", ["HumanMessage", "AIMessage", "ToolMessage"])
@pytest.mark.parametrize(
    "fields",
    [
        {"content": 5, "id": 7, "tool_call_id": 8},
        {"content_blocks": [{"type": "text", "text": "hi"}], "tool_call_id": "c"},
        {"content": "hi", "type": "other"},
        {"tool_call_id": "c"},
        ["no map"],
    ],
)
def test_odd_stored_messages_are_read_as_langgraph_does(name, fields):
    module = f"langchain_core.messages.{name.removesuffix('Message').lower()}"
    fields = {"id": "1"} | fields if type(fields) is dict else fields
    packed = ormsgpack.packb((module, name, fields, "model_validate_json"))
    written = "msgpack", ormsgpack.packb(ormsgpack.Ext(EXT_PYDANTIC_V2, packed))
    ours, theirs = (one.loads_typed(written) for one in (data_serializer(), JsonPlusSerializer()))
    assert seen(ours) == seen(theirs)


def test_a_value_that_cannot_be_written_is_named():
    with pytest.raises(TypeError, match="object"):
        data_serializer().dumps_typed([PLAIN[0], object()])
