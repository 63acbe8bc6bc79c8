"""The SDK's method for states by key, in the form of operations.py."""

from collections.abc import Iterable, Mapping
from typing import Any

from grainmesh.arguments import call_of
from grainmesh.operations import Steps
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.primitive_calls import KeyedState, PutStates
from grainmesh_api.values import DEFAULT_NAMESPACE, wrong_kind


def put_states(
    states: Iterable[Mapping[str, Any]], *, namespace: str = DEFAULT_NAMESPACE
) -> Steps[list[str]]:
    """Stores State grains, all or none, each superseding the current ones with its `entity_id`.

    Each has "fields" and perhaps "vector". No field carries over, and writers that race all
    succeed, one after another. States of one call that share an `entity_id` are current together.
    """
    if isinstance(states, Mapping) or not isinstance(states, Iterable):
        raise wrong_kind("a list of states", states).within("states")
    keyed = []
    for position, state in enumerate(states):
        if not isinstance(state, Mapping) or not state.keys() <= {"fields", "vector"}:
            cause = 'must be a map with "fields" and perhaps "vector"'
            raise InvalidArgument(cause).within(position).within("states")
        vector = state.get("vector")
        keyed.append(KeyedState(state.get("fields", {}), [] if vector is None else vector))
    hashes: list[str] = (yield call_of(PutStates, namespace, keyed)) if keyed else []
    return hashes
