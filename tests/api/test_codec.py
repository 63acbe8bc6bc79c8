"""The specification's vectors and error codes, our rulings, and the limits."""

from datetime import UTC, datetime

import msgspec
import pytest

from grainmesh_api import calls, codec, limits, payload, values
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.schema import TYPES
from tests.support.grains import ADDRESS, ONE_OF_EACH, belief
from tests.support.shared import shared_file, shared_lines
from tests.support.strategies import nested

pack = msgspec.msgpack.Encoder(order="sorted").encode


def encode(type_name, fields):
    return codec.encode(type_name, fields, "default").blob


def stored(type_name, fields):
    return codec.fields_of(encode(type_name, fields))


def foreign(body, version=1, flags=0, code=1):
    return bytes((version, flags, code)) + bytes(6) + (body if type(body) is bytes else pack(body))


def refusal(action, *arguments):
    with pytest.raises(InvalidArgument) as caught:
        action(*arguments)
    return caught.value


@pytest.mark.parametrize("number", [0, 1])
def test_oms_vector(number):
    vector = msgspec.json.decode(shared_file("oms-vectors.json").read_bytes())[number]
    fields = {name: value for name, value in vector["fields"].items() if name != "type"}
    blob = codec.pack(1, payload.compact(TYPES["belief"], fields) | {"t": "fact"})
    assert (blob.hex(), codec.address_of(blob)) == (vector["blob_hex"], vector["hash"])
    assert codec.fields_of(blob) == vector["fields"]


def test_areev_blobs_are_sound():
    for line in shared_lines("areev-blobs.jsonl"):
        blob = bytes.fromhex(line["blob_hex"])
        assert codec.check_blob(blob) == codec.fields_of(blob).get("namespace")
        assert codec.address_of(blob) == line["hash"]


BAD_BLOBS = {
    "header alone": (foreign(b""), "ERR_TOO_SHORT"),
    "version 2": (foreign({"t": "x"}, version=2), "ERR_VERSION"),
    "cut": (foreign({"t": "belief"})[:-1], "ERR_CORRUPT"),
    "trailing byte": (foreign({"t": "x"}) + b"\0", "ERR_CORRUPT"),
    "unsorted": (foreign(b"\x82\xa1t\x01\xa1s\x01"), "ERR_CORRUPT"),
    "duplicate key": (foreign(b"\x82\xa1t\x01\xa1t\x01"), "ERR_CORRUPT"),
    "wide integer": (foreign(b"\x81\xa1t\xcc\x01"), "ERR_CORRUPT"),
    "float32": (foreign(b"\x81\xa1t\xca\x3f\x80\0\0"), "ERR_CORRUPT"),
    "map as a key": (foreign(b"\x81\x80\x01"), "ERR_CORRUPT"),
    "number as a key": (foreign(b"\x81\x01\x01"), "ERR_CORRUPT"),
    "endless list": (foreign(b"\x81\xa1t\xdd\xff\xff\xff\xff"), "ERR_CORRUPT"),
    "extension": (foreign(b"\x81\xa1t\xd6\xff\0\0\0\0"), "ERR_CORRUPT"),
    "not UTF-8": (foreign(b"\x81\xa1t\xa1\xff"), "ERR_CORRUPT"),
    "not NFC": (foreign({"t": "e\u0301"}), "ERR_CORRUPT"),
    "BOM": (foreign({"t": "\ufeffx"}), "ERR_CORRUPT"),
    "null field": (foreign({"t": "x", "s": None}), "ERR_CORRUPT"),
    "list": (foreign([1]), "ERR_NOT_MAP"),
    "no type": (foreign({"s": "x"}), "ERR_NO_TYPE"),
    "type byte 0": (foreign({"t": "x"}, code=0), "ERR_UNKNOWN_TYPE"),
    "store-kept key": (foreign({"t": "x", "sb": ADDRESS}), "ERR_SCHEMA"),
    "NaN": (foreign({"t": "x", "c": float("nan")}), "ERR_FLOAT_INVALID"),
    "signed": (foreign({"t": "x"}, flags=1), "ERR_SIGNED_MISMATCH"),
    "too open": (foreign({"t": "x", "tags": ["phi:a"]}, flags=0x80), "ERR_SENSITIVITY_MISMATCH"),
}


@pytest.mark.parametrize("name", BAD_BLOBS)
def test_bad_blob(name):
    blob, reason = BAD_BLOBS[name]
    error = refusal(codec.check_blob, blob)
    assert (error.reason, error.field[:4]) == (reason, "blob")


@pytest.mark.parametrize(
    ("flag", "word"), [(1, "signed"), (2, "encrypted"), (4, "compressed"), (32, "CBOR")]
)
def test_an_unsupported_form_is_named(flag, word):
    assert word in str(refusal(codec.check_blob, foreign({"t": "x"}, flags=flag)))


LOOP = [{"src": "a", "dst": "b"}, {"src": "b", "dst": "a"}]


@pytest.mark.parametrize(
    ("type_name", "changes", "reason", "field"),
    [
        ("belief", {"subject": ""}, "ERR_EMPTY", "subject"),
        ("belief", {"object": 5}, "ERR_SCHEMA", "object"),
        ("belief", {"confidence": 1.01}, "ERR_RANGE", "confidence"),
        ("belief", {"confidence": True}, "ERR_SCHEMA", "confidence"),
        ("belief", {"importance": float("inf")}, "ERR_FLOAT_INVALID", "importance"),
        ("belief", {"created_at": -1}, "ERR_RANGE", "created_at"),
        ("belief", {"created_at": codec.LATEST_MS + 1}, "ERR_RANGE", "created_at"),
        ("belief", {"tags": ["a", 1]}, "ERR_SCHEMA", "tags[1]"),
        ("belief", {"s": "short key"}, "ERR_SCHEMA", "s"),
        ("belief", {"\u00e9": 1, "e\u0301": 2}, "ERR_SCHEMA", "e\u0301"),
        ("belief", {"superseded_by": ADDRESS}, "ERR_SCHEMA", "superseded_by"),
        ("belief", {"namespace": "other"}, "ERR_SCHEMA", "namespace"),
        ("belief", {"type": "event"}, "ERR_SCHEMA", "type"),
        ("belief", {"subject": "\ud800"}, "ERR_CORRUPT", "subject"),
        ("belief", {"related_to": [{"weight": 1}]}, "ERR_SCHEMA", "related_to[0].hash"),
        ("state", {"context": {"n": [2**64]}}, "ERR_RANGE", "context.n[0]"),
        ("goal", {"goal_state": "done"}, "ERR_SCHEMA", "goal_state"),
        ("consent", {"scope": []}, "ERR_EMPTY", "scope"),
        ("consent", {"is_withdrawal": True}, "ERR_SCHEMA", "prior_consent"),
        ("workflow", {"nodes": ["a", "a"]}, "ERR_SCHEMA", "nodes"),
        ("workflow", {"nodes": ["build"]}, "ERR_SCHEMA", "edges[0].dst"),
        ("workflow", {"bindings": {"nowhere": "x"}}, "ERR_SCHEMA", "bindings"),
        ("workflow", {"nodes": ["a", "b"], "edges": LOOP}, "ERR_SCHEMA", "edges"),
    ],
)
def test_bad_field(type_name, changes, reason, field):
    error = refusal(encode, type_name, ONE_OF_EACH[type_name] | changes)
    assert (error.reason, error.field) == (reason, field)


@pytest.mark.parametrize("type_name", TYPES)
def test_each_required_field_is_named_when_missing(type_name):
    optional = {"edges", "input", "conclusion", "premises", "agreed_content"}
    for name in ONE_OF_EACH[type_name]:
        fields = ONE_OF_EACH[type_name] | {name: None}
        if name in optional or (type_name, name) == ("action", "content"):
            assert name not in stored(type_name, fields)
        else:
            assert refusal(encode, type_name, fields).field == name


@pytest.mark.parametrize(
    ("type_name", "fields"),
    [
        ("event", belief()),
        ("event", {"content_blocks": [{"type": "text", "text": "hi"}]}),
        ("action", {"tool_name": "web_search", "content": "72F sunny"}),
        ("action", {"action_phase": "result"}),
        ("action", {"execution_mode": "code_exec"}),
        ("workflow", {"steps": ["a"]}),
        ("workflow", {"nodes": ["a", "b"], "edges": LOOP, "retries": {"a": 2}}),
        ("workflow", {"nodes": ["a"], "edges": [{"src": "a", "dst": "a", "max_cycles": 3}]}),
        ("state", {"context": {"gone": None, "list": [None]}}),
    ],
)
def test_other_valid_forms_are_kept_as_given(type_name, fields):
    assert stored(type_name, fields).items() >= fields.items()


def test_old_type_names_get_the_present_one():
    renamed = {"fact": "belief", "episode": "event", "checkpoint": "state", "toolcall": "action"}
    for old, new in renamed.items():
        error = refusal(encode, old, ONE_OF_EACH[new])
        assert error.reason == "ERR_UNKNOWN_TYPE"
        assert "unknown grain type" in str(error) and f'"{new}"' in str(error)


def test_old_action_fields_are_only_unknown_fields():
    old = {"arguments": {"q": 1}, "result": "r", "success": False}
    fields = stored("action", {"tool_name": "x", **old})
    assert fields.items() >= old.items()
    assert not fields.keys() & {"input", "content", "is_error"}


def test_defaults_aliases_times_and_nfc():
    noon = datetime(2026, 1, 15, 10, tzinfo=UTC)
    fields = stored("belief", belief("e\u0301", structural_tags=["a"], created_at=noon))
    assert (fields["subject"], fields["tags"], fields["confidence"]) == ("\u00e9", ["a"], 1.0)
    assert fields["created_at"] == 1768471200000
    assert stored("goal", ONE_OF_EACH["goal"])["goal_state"] == "active"
    assert stored("consent", ONE_OF_EACH["consent"])["is_withdrawal"] is False


def test_header_flags_follow_the_payload():
    levels = {"phi:a": 3, "pii:a": 2, "sec:a": 2, "legal:a": 2, "reg:a": 1, "phi": 0}
    assert {tag: encode("belief", belief(tags=[tag]))[1] >> 6 for tag in levels} == levels
    assert encode("belief", belief(content_refs=[{"uri": "u"}]))[1] == 0x08
    assert encode("belief", belief(embedding_refs=[{"vector_id": "v"}]))[1] == 0x10


def test_a_foreign_blob_is_checked_for_structure_alone():
    blob = foreign({"t": "fact", "c": "high", "rt": 7})
    assert codec.check_blob(blob, "any") is None
    assert codec.fields_of(blob) == {"type": "fact", "confidence": "high", "related_to": 7}
    assert refusal(codec.check_blob, foreign({"t": "x", "ns": "a"}), "b").field == "namespace"


def test_addresses():
    assert refusal(values.check_address, "ab").reason == "ERR_HASH_LENGTH"
    assert refusal(values.check_address, ADDRESS.upper()).reason == "ERR_HASH_FORMAT"
    mislabelled = calls.Transfer(codec.Draft(foreign({"t": "x"})), ADDRESS)
    assert refusal(mislabelled.check).reason == "ERR_INTEGRITY"


def test_limits_at_their_boundaries():
    room = limits.MIB - len(encode("event", {"content": "x" * 70_000})) + 70_000
    small, large = codec.Draft(b"x"), codec.Draft(bytes(limits.MIB))
    assert len(encode("event", {"content": "x" * room})) == limits.MIB
    for most, attempt in [
        (room, lambda n: encode("event", {"content": "x" * n})),
        (32, lambda n: encode("state", {"context": nested(n - 1)})),
        (32, lambda n: codec.check_blob(foreign({"t": nested(n - 1, lambda v: [v])}))),
        (256, lambda n: values.check_namespace("é" * 100 + "x" * (n - 200))),
        (8192, lambda n: calls.check_query("é" * 100 + "x" * (n - 200))),
        (1000, lambda n: limits.check_page(n, "k")),
        (16_384, lambda n: values.pack_vector([1.0] * n)),
        (10_000, lambda n: calls.collect_batch([small] * n)),
        (0, lambda n: calls.collect_batch([large] * 16 + [small] * n)),
    ]:
        attempt(most)
        assert refusal(attempt, most + 1).reason == "ERR_LIMIT"


def test_a_value_that_repeats_itself_is_refused_without_being_walked():
    cyclic = {}
    cyclic["self"] = cyclic
    for context in (cyclic, {"wide": nested(20, lambda inner: [inner] * 1000)}):
        assert refusal(encode, "state", {"context": context}).reason == "ERR_LIMIT"
