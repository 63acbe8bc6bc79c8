"""States by key: each takes the place of the current ones with its entity_id, whoever races."""

from collections import defaultdict

from grainmesh_api import codec
from grainmesh_api.errors import Error
from grainmesh_api.primitive_calls import KeyedState, PutStates
from grainmesh_api.schema import COMMON, TYPES
from grainmesh_api.turns import in_turns
from grainmesh_api.values import pack_vector
from grainmesh_node.rules import changes, links, versions
from grainmesh_node.rules.links import Held
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import indexes
from grainmesh_node.storage.namespace import NamespaceReader

_STATE = TYPES["state"]
_INDEX = COMMON.fields["entity_id"].rule.index


def put(txn: Transaction, call: PutStates) -> list[str]:
    positions: dict[str, list[int]] = defaultdict(list)
    for position, state in enumerate(call.states):
        positions[state.fields["entity_id"]].append(position)
    with txn.reader() as reader:
        current = {key: _current(reader, key) for key in positions}
    addresses = [b""] * len(call.states)
    for key, places in in_turns(positions.items()):
        old = [changes.visible(txn, address) for address in current[key]]
        try:
            # Both sets are matched from their ends, so a key's last state has one history.
            for rank, place in zip(reversed(range(len(places))), places, strict=True):
                before = old[rank] if rank < len(old) else None
                addresses[place] = _store(txn, call.states[place], before)
            last = links.require(txn, addresses[places[-1]])
            for spare in old[len(places) :]:
                changes.check_successor(txn, spare, last.payload)
                versions.link(txn, spare, last.address, txn.time_ms)
        except Error as error:
            raise error.within(place).within("states") from None
    return [address.hex() for address in addresses]


def _current(reader: NamespaceReader, key: str) -> list[bytes]:
    """Newest first. One that its consent hides is not the caller's to see or replace."""
    stem = reader.prefix + indexes.CURRENT + indexes.value_term(_INDEX, key)
    grains = (reader.grain_at(indexes.seq_at(at), False) for at, _ in reader.snapshot.items(stem))
    return [
        bytes.fromhex(grain.hash)
        for grain in grains
        if grain and grain.blob[2] == _STATE.code and grain.fields["entity_id"] == key
    ]


def _store(txn: Transaction, state: KeyedState, old: Held | None) -> bytes:
    vector = pack_vector(state.vector or None)
    if old is None:
        draft = codec.encode(_STATE.name, state.fields, txn.name)
        draft.vector = vector
        return changes.add(txn, draft)
    cleared = dict.fromkeys(codec.fields_of(old.record.blob))
    return changes.supersede(txn, old, cleared | state.fields, vector)
