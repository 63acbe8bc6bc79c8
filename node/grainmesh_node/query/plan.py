"""A selection compiled into an exact test of a grain, and the indexes that say where to look."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from grainmesh_api.calls import Selection
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition, Filter
from grainmesh_api.grain import Grain
from grainmesh_api.schema import GrainType
from grainmesh_node.query import cursors
from grainmesh_node.query.conditions import Test, compile_condition, kind_named
from grainmesh_node.query.cursors import Cursor
from grainmesh_node.storage import indexes, records
from grainmesh_node.storage.namespace import NamespaceReader

_MAX_READ_AHEAD = 64
_JOIN_READ_AHEAD = 4
_MAX_KEPT_PLANS = 4096
_MAX_KEPT_SELECTION_BYTES = 512


class _Either(NamedTuple):
    """A match has one of these index terms, or meets all the needs of one of these branches."""

    terms: list[bytes]
    branches: "list[list[_Either]]"


class Plan:
    def __init__(self, selection: Selection) -> None:
        self.with_superseded = selection.include_superseded
        self.kept = False  # so that the same selection will give this very plan
        self.kind: GrainType | None = None
        self._needs: list[_Either] = []
        self._test: Test | None = None
        self._earliest_ms, self._latest_ms = 0, LATEST_MS
        if selection.type is not None:
            self.kind = kind_named(selection.type)
            self._needs.append(_Either([indexes.type_term(self.kind.code)], []))
        if selection.where is not None:
            try:
                self._test, needs = self._compile(selection.where, binding=True)
            except InvalidArgument as error:
                raise error.within("where") from None
            self._needs += needs

    @property
    def narrows(self) -> bool:
        """Whether the indexes can rule out some grains."""
        return bool(self._needs) or (self._earliest_ms, self._latest_ms) != (0, LATEST_MS)

    def admits(self, grain: Grain) -> bool:
        if grain.superseded_by and not self.with_superseded:
            return False
        if self.kind and grain.blob[2] != self.kind.code:
            return False
        return self._test is None or self._test(grain)

    def _compile(self, where: Filter, binding: bool) -> tuple[Test, list[_Either]]:
        """`binding` says that every match of the whole filter passes this part."""
        if isinstance(where, Condition):
            compiled = compile_condition(where, self.kind)
            if binding and where.field == "created_at":
                self._bound(where.op, compiled.values)
            return compiled.test, [_Either(terms, []) for terms in compiled.index_terms]
        binding = binding and where.quantifier == "all_of"
        parts = [self._compile(part, binding) for part in where.filters]
        tests, needs = [test for test, _ in parts], [need for _, need in parts]
        if where.quantifier == "all_of":
            return lambda g: all(test(g) for test in tests), [n for need in needs for n in need]
        if where.quantifier == "any_of":
            either = [_Either([], needs)] if all(needs) else []
            return lambda g: any(test(g) for test in tests), either
        return lambda g: not any(test(g) for test in tests), []

    def _bound(self, op: str, values: list[float]) -> None:
        if op in ("eq", "gt", "gte", "lt", "lte"):
            time_ms = min(max(math.floor(values[0]), 0), LATEST_MS)
            if not op.startswith("l"):
                self._earliest_ms = max(self._earliest_ms, time_ms)
            if not op.startswith("g"):
                self._latest_ms = min(self._latest_ms, time_ms)

    def positions(
        self, reader: NamespaceReader, wanted: int, after: bytes = b""
    ) -> Iterator[bytes]:
        """The positions of all grains that may match, newest first."""
        needs = self._needs
        if not needs:
            state = reader.load_state()
            codes = state.current | state.superseded if self.with_superseded else state.current
            needs = [_Either([indexes.type_term(code) for code in codes], [])]
        cursor = self._cursor(reader, needs, min(wanted, _MAX_READ_AHEAD))
        position = max(after + b"\0", indexes.position(self._latest_ms, indexes.LAST_SEQ))
        last = indexes.position(self._earliest_ms, 0)
        while True:
            for found in cursor.run(position):
                if found > last:
                    return
                yield found
            position = found + b"\0"

    def _cursor(self, reader: NamespaceReader, needs: list[_Either], read_ahead: int) -> Cursor:
        stems = [reader.prefix + indexes.CURRENT]
        if self.with_superseded:
            stems.append(reader.prefix + indexes.SUPERSEDED)
        joined: list[Cursor] = []
        for terms, branches in needs:
            ahead = read_ahead if len(needs) == 1 and len(terms) <= 10 else _JOIN_READ_AHEAD
            options: list[Cursor] = [
                cursors.Range(reader.snapshot, stem + term, ahead)
                for term in terms
                for stem in stems
            ]
            options += [self._cursor(reader, branch, ahead) for branch in branches]
            joined.append(cursors.union(options))
        return cursors.intersection(joined)

    def grains(
        self, reader: NamespaceReader, wanted: int, after: bytes = b"", keep: bool = False
    ) -> Iterator[tuple[bytes, Grain]]:
        """The matching grains with their positions, newest first. `wanted` is only a hint."""
        for position in self.positions(reader, wanted, after):
            grain = reader.grain_at(indexes.seq_at(position), keep)
            if grain and self.admits(grain):
                yield position, grain


def plan_of(selection: Selection) -> Plan:
    """Agents ask the same few questions again and again, so short selections are compiled once."""
    key = records.encode(selection)
    if plan := _plans.get(key):
        return plan
    plan = Plan(selection)
    if len(key) <= _MAX_KEPT_SELECTION_BYTES:
        if len(_plans) >= _MAX_KEPT_PLANS:
            _plans.clear()
        _plans[key], plan.kept = plan, True
    return plan


_plans: dict[bytes, Plan] = {}
