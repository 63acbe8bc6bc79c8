"""Reads entities, hyperedges, worth and the settings of decay."""

from functools import partial

from grainmesh_api import limits, primitive_calls
from grainmesh_api.calls import Page, Selection
from grainmesh_api.errors import no_such_grain
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.messages import read_token
from grainmesh_api.primitive_calls import Decay, Worth
from grainmesh_api.primitives import HOMES
from grainmesh_node.query import hyperedges
from grainmesh_node.query.entities import Names
from grainmesh_node.query.listings import blob_bytes, page_of
from grainmesh_node.query.moments import Moment
from grainmesh_node.storage import indexes, usage
from grainmesh_node.storage.namespace import NamespaceReader
from grainmesh_node.storage.records import NamespaceState

_NOW = Moment(Selection())


def _require(reader: NamespaceReader, address: str) -> Grain:
    if grain := reader.grain_of(bytes.fromhex(address)):
        return grain
    raise no_such_grain(reader.name, address)


def resolve_entity(reader: NamespaceReader, call: primitive_calls.ResolveEntity) -> Grain | None:
    return Names(reader, partial(_NOW.admits, reader)).entity(call.name)


def list_hyperedges(reader: NamespaceReader, call: primitive_calls.ListHyperedges) -> Page[Grain]:
    address = bytes.fromhex(_require(reader, call.hash).hash)
    after = read_token(call.page_token, indexes.POSITION_BYTES)
    found = hyperedges.joining(reader, address, partial(_NOW.admits, reader), after=after)
    return page_of(found, limits.MAX_PAGE_RESULTS, blob_bytes, call.max_reply_bytes)


def worth_of(reader: NamespaceReader, state: NamespaceState, seq: int, grain: Grain) -> Worth:
    earned, now_ms = usage.of(reader, seq), reader.snapshot.now_ms()
    return usage.worth(state, grain.blob, shared_payload(grain), earned, now_ms)


def get_worth(reader: NamespaceReader, call: primitive_calls.GetWorth) -> Worth:
    grain, seq = _require(reader, call.hash), reader.seq_of(bytes.fromhex(call.hash))
    return worth_of(reader, reader.load_state(), seq, grain)


def get_decay(reader: NamespaceReader, _: primitive_calls.GetDecay) -> Decay:
    state = reader.load_state()
    half_lives_s = usage.half_lives_s(state)
    return Decay({name: half_lives_s.get(name, 0) for name in sorted(HOMES)}, usage.strength(state))
