"""Hypothesis strategies for canonical values and for grains, drawn from the schema."""

import unicodedata

from hypothesis import strategies as st

from grainmesh_api.primitives import NATURAL
from grainmesh_api.schema import TYPES

texts = st.text(st.characters(codec="utf-8", exclude_characters="\ufeff"), max_size=6).map(
    lambda text: unicodedata.normalize("NFC", text)
)
floats = st.floats(allow_nan=False, allow_infinity=False)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | floats | texts
values = st.recursive(
    scalars | st.binary(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
maps = st.dictionaries(texts, values, max_size=3)

_GRAPH = {
    "nodes": ["a", "b"],
    "edges": [{"src": "a", "dst": "b", "cond": "ok", "max_cycles": 2}],
    "bindings": {"a": "tool"},
    "retries": {"b": 1},
    "workflow_checkpoints": ["a"],
}
_SMALL_MAPS = st.dictionaries(texts, scalars, max_size=1)


def _item(field):
    if field.shape:
        return st.fixed_dictionaries({f.name: _field(f) for f in field.shape.fields.values()})
    if field.one_of:
        return st.sampled_from(field.one_of)
    low, high = int(field.low or 0), int(field.high or 2**62)
    return {
        "text": texts.map("x{}".format).map(lambda text: unicodedata.normalize("NFC", text)),
        "integer": st.integers(low, high),
        "time": st.integers(low, high),
        "number": st.floats(low, min(high, 100)),
        "flag": st.booleans(),
        "map": _SMALL_MAPS,
        "any": _SMALL_MAPS,
    }[field.kind]


def _field(field):
    return st.lists(_item(field), min_size=1, max_size=2) if field.repeated else _item(field)


def full_grains(type_name):
    """Grains of the default namespace that have every declared field, and one of their own."""
    drawn = {name: _field(field) for name, field in TYPES[type_name].fields.items()}
    fixed = {"namespace": "default", **(_GRAPH if type_name == "workflow" else {})}
    del drawn["primitive"]  # which must suit the type, and some types have none
    if natural := NATURAL.get(TYPES[type_name].code):
        fixed["primitive"] = natural
    drawn |= {name: st.just(value) for name, value in fixed.items()}
    return st.fixed_dictionaries(drawn | {"own_field": st.lists(values, max_size=2)})


def exact(value):
    """A form in which 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    return [exact(item) for item in value] if isinstance(value, list) else repr(value)


def nested(levels, wrap=lambda inner: {"k": inner}):
    value = 1
    for _ in range(levels):
        value = wrap(value)
    return value
