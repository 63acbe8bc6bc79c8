import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grainmesh_api import codec, typed
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.schema import TYPES
from grainmesh_api.v1 import grain_pb2
from grainmesh_node.storage import indexes
from grainmesh_node.text import analysis, forms
from tests.support.grains import ONE_OF_EACH
from tests.support.strategies import exact, full_grains, maps, values


def state(context):
    return codec.encode("state", {"context": context, "created_at": 1}, "default").blob


def reverse_keys(value):
    if isinstance(value, dict):
        return {key: reverse_keys(value[key]) for key in reversed(value)}
    return [reverse_keys(item) for item in value] if isinstance(value, list) else value


def keys_are_sorted(value):
    if isinstance(value, dict):
        return [*value] == sorted(value, key=str.encode) and keys_are_sorted([*value.values()])
    return not isinstance(value, list) or all(map(keys_are_sorted, value))


@given(maps)
def test_free_form_data_has_one_canonical_form_and_keeps_its_types(context):
    blob = state(context)
    assert exact(codec.fields_of(blob)["context"]) == exact(context)
    assert state(reverse_keys(context)) == blob
    assert keys_are_sorted(codec.payload_of(blob))
    assert codec.check_blob(blob) == "default"


def test_number_types_change_the_address():
    assert len({state({"n": number}) for number in (1, 1.0, True, "1")}) == 4


@pytest.mark.parametrize("type_name", TYPES)
@settings(max_examples=6)
@given(data=st.data())
def test_every_field_survives_the_blob_and_the_typed_message(type_name, data):
    fields = data.draw(full_grains(type_name))
    blob = codec.encode(type_name, fields, "default").blob
    assert exact(codec.fields_of(blob)) == exact(fields | {"type": type_name})

    message = grain_pb2.Grain()
    typed.write_grain(message, TYPES[type_name], codec.fields_of(blob))
    assert list(message.extra) == ["own_field"]
    received = typed.read_grain(grain_pb2.Grain.FromString(message.SerializeToString()))
    assert codec.encode(*received, "default").blob == blob


def use_as_a_node_would(blob):
    """Once a blob is accepted, nothing but a refusal may come of it."""
    payload = codec.payload_of(blob)
    indexes.index_keys(b"", 1, blob, payload, True)
    analysis.terms(forms.keyword_text(blob[2], payload))
    for kind in (kind for kind in TYPES.values() if kind.code == blob[2]):
        typed.write_grain(grain_pb2.Grain(), kind, codec.fields_of(blob))
    assert codec.check_blob(codec.encode_successor(blob, {}, payload.get("ns", "a")).blob)


@settings(max_examples=400)
@given(st.sampled_from(list(TYPES)), st.integers(0, 999), st.integers(0, 3), st.binary(max_size=5))
def test_a_mutated_blob_is_usable_or_cleanly_refused(type_name, place, cut, inserted):
    blob = codec.encode(type_name, ONE_OF_EACH[type_name], "default").blob
    place %= len(blob)
    mutated = blob[:place] + inserted + blob[place + cut :]
    try:
        codec.check_blob(mutated)
        use_as_a_node_would(mutated)
    except InvalidArgument as error:
        assert error.reason.startswith("ERR_") and error.field


@settings(max_examples=300)
@given(st.sampled_from(list(TYPES)), values, st.data())
def test_a_foreign_field_of_any_kind_is_usable_or_cleanly_refused(type_name, value, data):
    kind = TYPES[type_name]
    payload = codec.payload_of(codec.encode(type_name, ONE_OF_EACH[type_name], "a").blob)
    key = data.draw(st.sampled_from([*payload, "rt", "tags", "df", "et", "retries", "steps"]))
    header = bytes((1, 0xC0, kind.code)) + bytes(6)
    blob = header + msgspec.msgpack.encode(payload | {key: value}, order="sorted")
    try:
        codec.check_blob(blob)
        use_as_a_node_would(blob)
    except InvalidArgument as error:
        assert error.field
