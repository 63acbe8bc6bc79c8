"""Rebuilding shards aside, to give large tenants a graph and to drop deleted points."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from grainmesh_node.vectors import edge_manifest, edge_pipe
from grainmesh_node.vectors.edge_index import MAX_SHARD_POINTS, Index
from grainmesh_node.vectors.edge_manifest import ShardRecord
from grainmesh_node.vectors.edge_shard import Row, Shard

# Plain shards are built once this many points have been put in them.
BUILD_AT_POINTS = 4096
_MIN_LIVE_SHARE = 0.7
_TICK_S = 0.25
_RETRY_S = 60.0
# More upserts than this in a tick is a bulk load, which would soon outdate a small build.
_BULK_POINTS = 1000
# The work is done in steps of this size with a pause after each, so that searches get a turn.
_STEP_POINTS = 256
_PAUSE_S = 0.001


def compact_forever(index: Index) -> None:
    while True:
        before = index.upserted
        time.sleep(_TICK_S)
        with index.lock:
            sources = _choose(index.shards, bulk=index.upserted - before > _BULK_POINTS)
            index.lost = {shard: [] for shard in sources}
            if index.head in sources:
                index.head = None
        if not sources:
            continue
        path = index.new_path()
        try:
            built = _build(index, sources, path)
        except Exception as error:
            # The sources still answer every search, only more slowly.
            print(f"grainmesh: cannot compact the vector index: {error}", file=sys.stderr)
            with index.lock:
                index.lost = {}
            shutil.rmtree(path, ignore_errors=True)
            time.sleep(_RETRY_S)
            continue
        try:
            _swap(index, sources, built)
        except Exception as error:
            # The manifest names either the sources or their replacement; a new worker loads it.
            print(f"grainmesh: cannot compact the vector index: {error}", file=sys.stderr)
            os._exit(1)


def is_at_rest(folder: Path, points: int) -> bool:
    """Whether an index that was given so many points, and lost none, has no build ahead of it."""
    manifest = edge_manifest.read(folder)
    built = sum(s.points for s in manifest.shards if s.graphs is not None) if manifest else 0
    return points - built < BUILD_AT_POINTS


def _choose(shards: list[Shard], *, bulk: bool) -> list[Shard]:
    """The shards to rebuild as one, if any."""
    plain = [shard for shard in shards if shard.graphs is None]
    built = [shard for shard in shards if shard.graphs is not None]
    if sum(shard.written for shard in plain) >= (MAX_SHARD_POINTS if bulk else BUILD_AT_POINTS):
        chosen = plain[:1]
    else:
        chosen = [shard for shard in built if shard.points < _MIN_LIVE_SHARE * shard.written][:1]
    if not chosen:
        return []
    # Taking in only built shards of a like size rebuilds a point a logarithmic number of times.
    total = chosen[0].points
    for shard in [*plain, *sorted(built, key=lambda shard: shard.points)]:
        worthwhile = shard.graphs is None or shard.points <= 2 * total
        if shard not in chosen and worthwhile and total + shard.points <= MAX_SHARD_POINTS:
            chosen.append(shard)
            total += shard.points
    return chosen


def _pages(index: Index, sources: list[Shard]) -> Iterator[list[Row]]:
    for shard in sources:
        start = None
        while True:
            with index.lock:
                rows, start = shard.page(start, _STEP_POINTS)
            if rows:
                yield rows
            if start is None:
                break
            time.sleep(_PAUSE_S)


def _build(index: Index, sources: list[Shard], path: Path) -> Shard | None:
    with index.lock:
        if not any(shard.points for shard in sources):
            return None
    builder, pipe = edge_pipe.start(
        "grainmesh_node.vectors.edge_builder",
        str(path),
        str(index.dimensions),
        timeout_s=None,
        inherit=index.folder_lock,
    )
    try:
        for rows in _pages(index, sources):
            pipe.send(rows)
        pipe.send([])
        record = ShardRecord(*pipe.receive())
    finally:
        builder.kill()
        builder.wait()
        pipe.close()
    return Shard.load(index.folder, record)


def _swap(index: Index, sources: list[Shard], built: Shard | None) -> None:
    while True:
        time.sleep(_PAUSE_S)
        with index.lock:
            lost = next((ids for ids in index.lost.values() if ids), None)
            if built and lost:
                built.delete(lost[-_STEP_POINTS:])
                del lost[-_STEP_POINTS:]
                continue
            if built and built.unflushed:
                built.flush()
            index.replace(sources, built)
            index.lost = {}
            break
    for shard in sources:
        time.sleep(_PAUSE_S)
        shard.close()
        shutil.rmtree(shard.path)
