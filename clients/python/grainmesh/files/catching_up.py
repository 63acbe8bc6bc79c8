"""Makes a record that another store has changed since an earlier import a new version of it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from grainmesh.client import Client
from grainmesh.files.batches import Batch
from grainmesh_api import codec
from grainmesh_api.calls import Transfer
from grainmesh_api.grain import Grain

_IDENTITY = ("source_type", "entity_id", "timestamp_ms")
_WAY_OF_AN_ACTION = {"blocked": 0, "planned": 1, "executing": 2, "confirmed": 3, "failed": 3}


def supersessions(db: Client, batch: Batch) -> Iterator[list[Transfer]]:
    """For a batch that is written. They follow from the store alone, so a rerun finds any left."""
    assert batch.namespace
    written = [codec.fields_of(t.draft.blob) for t in batch.transfers if t.draft]
    where = {name: {"in": list({fields[name] for fields in written})} for name in _IDENTITY[:2]}
    records: dict[tuple[object, ...], list[Grain]] = defaultdict(list)
    for grain in db.scan(
        where=where,
        include_expired=True,
        include_retracted=True,
        page_size=1000,
        namespace=batch.namespace,
    ):
        records[tuple(map(grain.fields.get, _IDENTITY))].append(grain)
    for versions in records.values():
        for old, new in pairwise(sorted(versions, key=_age)):
            # An older file may come second, and then its version goes before all the others.
            yield list(_joined(old, db.history(new.hash, namespace=batch.namespace)[0]))


def _age(grain: Grain) -> tuple[int, int, int]:
    own = grain.fields.get("engrava")
    revision = own.get("revision") if isinstance(own, dict) else None
    changed_at = grain.fields.get("system_valid_from", 0)
    return changed_at, revision if isinstance(revision, int) else 0, grain.stored_at


def _joined(old: Grain, new: Grain) -> Iterator[Transfer]:
    """An action record also gets the states that it must have passed between the two files."""
    start, end = (_WAY_OF_AN_ACTION.get(g.fields.get("action_status", ""), 0) for g in (old, new))
    last = old.hash
    for status, step in _WAY_OF_AN_ACTION.items():
        if start < step < end:
            draft = codec.encode("action", old.fields | {"action_status": status}, old.namespace)
            yield Transfer(draft, supersedes=last)
            last = codec.address_of(draft.blob)
    yield Transfer(hash=last, superseded_by=new.hash)
