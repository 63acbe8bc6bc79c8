"""Copies an embedded store's namespaces into a cluster key by key, so nothing of them is lost."""

from collections.abc import Callable, Iterator
from itertools import batched
from pathlib import Path

import msgspec

from grainmesh_api.errors import InvalidArgument
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_api.slots import slot_of
from grainmesh_node import clock, offline
from grainmesh_node.cell import proposals
from grainmesh_node.cell.mover import PAGE_BYTES
from grainmesh_node.rpc.cell_client import CellClient
from grainmesh_node.rpc.cells import Cells
from grainmesh_node.state import cell_keys, commands
from grainmesh_node.storage import keys, records, touched
from grainmesh_node.storage.database import Snapshot
from grainmesh_node.storage.namespace import NamespaceReader, namespaces
from grainmesh_node.storage.records import Model, NamespaceState
from grainmesh_node.storage.soundness import check_value

_NAMESPACES_AT_ONCE = 200


class Adopted(msgspec.Struct):
    namespaces: int = 0
    grains: int = 0
    already_there: int = 0


def adopt(cells: Cells, path: Path, progress: Callable[[int, int], object]) -> Adopted:
    """`progress` gets the grains done and their total. The folder's data is left as it is."""
    if not offline.has_database(path):
        raise InvalidArgument(f"{path} is not a data folder")
    cells.refresh()
    with offline.open_database(path) as database, database.read() as snapshot:
        advice = "run `grainmesh reindex --data FOLDER --embedder {theirs}` first"
        return copy(cells, snapshot, progress, lambda: None, advice)


def copy(
    cells: Cells,
    snapshot: Snapshot,
    progress: Callable[[int, int], object],
    begin: Callable[[], object],
    model_advice: str,
) -> Adopted:
    """`begin` is called once every check has passed. The advice names {own} or {theirs}."""
    states = _sound_states(snapshot)
    groups = list(_groups(cells, states))
    # A clash anywhere stops the whole adoption before anything is written.
    for client, heads in groups:
        client.propose(commands.Admit(heads, None, only_check=True))
    own_model, model = _agree_on_model(cells, snapshot, model_advice)
    begin()
    adopted, total, done = Adopted(), sum(state.total for state in states.values()), 0
    clock_ms = touched.number_at(snapshot, keys.CLOCK)
    for client, heads in groups:
        absent = client.propose(commands.Admit(heads, model, only_check=False))
        closed = {name: heads[name][1] for name in absent}
        done += sum(states[name].total for name in heads if name not in closed)
        for page, grains in _pages(snapshot, absent, own_model, model):
            client.propose(commands.Fill(closed, page, clock_ms))
            progress(done := done + grains, total)
        adopted.namespaces += len(absent)
        adopted.already_there += len(heads) - len(absent)
        adopted.grains += sum(states[name].total for name in absent)
    return adopted


def _sound_states(snapshot: Snapshot) -> dict[str, NamespaceState]:
    """The namespaces to bring in. Of a stopped replica's folder, those that its cell served."""
    proposals.check_clock(touched.number_at(snapshot, keys.CLOCK), clock.wall_ms())
    cell = cell_keys.cell(snapshot.get)
    states = {}
    for reader in namespaces(snapshot):
        if reader.name == SYSTEM_NAMESPACE:  # another cluster's outcomes are not this one's
            continue
        if (state := reader.load_state()).seq and not (cell and cell.refusal(reader.name)):
            for suffix, value in snapshot.items(reader.prefix):
                check_value(suffix, value)
            states[reader.name] = state
    return states


def abandon(cells: Cells) -> list[str]:
    """Drops the half-copied namespaces of an adoption, and returns their names."""
    cells.refresh()
    dropped: list[str] = []
    for client in map(cells.client, cells.catalog.cells):
        if heads := client.propose(commands.Abandon(None)):
            client.propose(commands.Abandon(heads))
            dropped += heads
    return sorted(dropped)


def _groups(
    cells: Cells, states: dict[str, NamespaceState]
) -> Iterator[tuple[CellClient, dict[str, tuple[int, bytes]]]]:
    for cell in sorted(cells.catalog.cells):
        names = (name for name in states if cells.catalog.owners[slot_of(name)] == cell)
        for group in batched(names, _NAMESPACES_AT_ONCE, strict=False):
            heads = {name: (states[name].seq, states[name].head) for name in group}
            yield cells.client(cell), heads


def _agree_on_model(
    cells: Cells, snapshot: Snapshot, advice: str
) -> tuple[Model | None, Model | None]:
    """The folder's model, and the same model under the id that the cluster has for it."""
    own = cell_keys.model(snapshot.get)
    if own is None:
        return None, None
    theirs = msgspec.convert(cells.client(0).propose(commands.SetModel(None, own)), Model)
    if (theirs.identity, theirs.dimensions) != (own.identity, own.dimensions):
        raise InvalidArgument(
            f"the data's vectors are from {own.source} ({own.dimensions} dimensions) and the "
            f"cluster's from {theirs.source} ({theirs.dimensions}); "
            + advice.format(own=own.source, theirs=theirs.source),
            reason="ERR_MODEL_MISMATCH",
        )
    return own, theirs


def _pages(
    snapshot: Snapshot, names: list[str], own: Model | None, model: Model | None
) -> Iterator[tuple[dict[bytes, bytes | None], int]]:
    """Pages of keys, each with the number of grains in it."""

    def renamed(model_id: bytes) -> bytes:
        return model.id if own and model and model_id == own.id else b"stale"

    page: dict[bytes, bytes | None] = {}
    size_bytes = grains = 0
    for name in names:
        reader = NamespaceReader(snapshot, name)
        for suffix, value in snapshot.items(reader.prefix, keys.after(keys.STATE)):
            if suffix[:1] == keys.VECTORS:
                vectors = records.decode_vectors(value)
                value = records.encode(
                    msgspec.structs.replace(vectors, model=renamed(vectors.model))
                )
            page[reader.prefix + suffix] = value
            grains += suffix[:1] == keys.RECORD
            if (size_bytes := size_bytes + len(reader.prefix + suffix) + len(value)) >= PAGE_BYTES:
                yield page, grains
                page, size_bytes, grains = {}, 0, 0
        state = reader.load_state()
        state.model = renamed(state.model)
        page[reader.prefix + keys.STATE] = records.encode(state)
    if page:
        yield page, grains
