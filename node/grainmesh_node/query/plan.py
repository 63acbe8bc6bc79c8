"""A selection compiled into an exact test of a grain, and the indexes that say where to look."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

from grainmesh_api.calls import Selection
from grainmesh_api.codec import LATEST_MS
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.filters import Condition, Filter
from grainmesh_api.grain import Grain
from grainmesh_api.schema import TYPES, GrainType
from grainmesh_node.query import cursors
from grainmesh_node.query.conditions import Test, compile_condition, kind_named
from grainmesh_node.query.moments import Moment
from grainmesh_node.query.needs import Need, cursor_over, of_primitives
from grainmesh_node.storage import indexes, records
from grainmesh_node.storage.namespace import NamespaceReader

_MAX_READ_AHEAD = 64
_MAX_KEPT_PLANS = 4096
_MAX_KEPT_SELECTION_BYTES = 512


class Plan:
    def __init__(self, selection: Selection) -> None:
        self.moment = Moment(selection)
        self.with_superseded = self.moment.with_superseded
        self.kept = False  # so that the same selection will give this very plan
        self.kind: GrainType | None = None
        self._needs: list[Need] = []
        self._choices: dict[str, list[str]] = {}  # by field, the texts of which a match has one
        self._test: Test | None = None
        self._earliest_ms, self._latest_ms = 0, LATEST_MS
        if selection.type is not None:
            self.kind = kind_named(selection.type)
            self._needs.append(Need([indexes.type_term(self.kind.code)]))
        if selection.where is not None:
            try:
                self._test, needs = self._compile(selection.where, binding=True)
            except InvalidArgument as error:
                raise error.within("where") from None
            self._needs += needs
            self._use_joint_indexes()

    def _use_joint_indexes(self) -> None:
        """One term for a pair of fields, in place of joining theirs and that of the type."""
        for kind in [self.kind] if self.kind else TYPES.values():
            for field, partner in kind.joints:
                values, others = (self._choices.get(f.name) for f in (field, partner))
                if values and others and set(others) <= set(partner.one_of):
                    pairs = product(values, dict.fromkeys(others))
                    implied = [
                        [indexes.type_term(kind.code)],
                        [indexes.value_term(field.rule.index, value) for value in values],
                        [indexes.value_term(partner.rule.index, other) for other in others],
                    ]
                    self._needs = [n for n in self._needs if n.branches or n.terms not in implied]
                    terms = [indexes.joint_term(field.rule.index, *pair) for pair in pairs]
                    self._needs.append(Need(terms))

    @property
    def narrows(self) -> bool:
        """Whether the indexes can rule out some grains."""
        if self._needs or self.moment.known_at is not None:
            return True
        return (self._earliest_ms, self._latest_ms) != (0, LATEST_MS)

    def admits(self, reader: NamespaceReader, grain: Grain) -> bool:
        if self.kind and grain.blob[2] != self.kind.code:
            return False
        return (self._test is None or self._test(grain)) and self.moment.admits(reader, grain)

    def _compile(self, where: Filter, binding: bool) -> tuple[Test, list[Need]]:
        """`binding` says that every match of the whole filter passes this part."""
        if isinstance(where, Condition):
            compiled = compile_condition(where, self.kind)
            if binding and where.field == "created_at":
                self._bound(where.op, compiled.values)
            if binding and where.op in ("eq", "in") and compiled.index_terms:
                self._choices[where.field] = compiled.values
            if where.field == "hash" and where.op in ("eq", "in"):
                return compiled.test, [Need([], hashes=compiled.values)]
            if where.field == "primitive" and where.op in ("eq", "in"):
                return compiled.test, [of_primitives(compiled.values)]
            return compiled.test, [Need(terms) for terms in compiled.index_terms]
        binding = binding and where.quantifier == "all_of"
        parts = [self._compile(part, binding) for part in where.filters]
        tests, needs = [test for test, _ in parts], [need for _, need in parts]
        if where.quantifier == "all_of":
            return lambda g: all(test(g) for test in tests), [n for need in needs for n in need]
        if where.quantifier == "any_of":
            either = [Need([], needs)] if all(needs) else []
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
        self,
        reader: NamespaceReader,
        wanted: int,
        after: bytes = b"",
        terms: Sequence[list[bytes]] = (),
        on_leap: Callable[[], None] | None = None,
    ) -> Iterator[bytes]:
        """The positions of all grains that may match, newest first.

        With `terms`, only of those that also have an index term from each of its lists.
        `on_leap` is called for each round of the join, and may raise to end one that is too long.
        """
        needs = [*(Need(some) for some in terms), *self._needs] if terms else self._needs
        if not needs:
            state = reader.load_state()
            codes = state.current | state.superseded if self.with_superseded else state.current
            needs = [Need([indexes.type_term(code) for code in codes])]
        stems = reader.stems(self.with_superseded)
        cursor = cursor_over(reader, stems, needs, min(wanted, _MAX_READ_AHEAD))
        if on_leap and isinstance(cursor, cursors.Intersection):
            cursor.watch(on_leap)
        latest_ms = self._latest_ms
        if self.moment.known_at is not None:
            latest_ms = min(latest_ms, self.moment.latest_created_ms(reader))
        position = max(after + b"\0", indexes.position(latest_ms, indexes.LAST_SEQ))
        last = indexes.position(self._earliest_ms, 0)
        while True:
            for found in cursor.run(position):
                if found > last:
                    return
                yield found
            position = found + b"\0"

    def grains(
        self, reader: NamespaceReader, wanted: int, after: bytes = b"", keep: bool = False
    ) -> Iterator[tuple[bytes, Grain]]:
        """The matching grains with their positions, newest first. `wanted` is only a hint."""
        return self.admitted(reader, self.positions(reader, wanted, after), keep)

    def admitted(
        self, reader: NamespaceReader, positions: Iterable[bytes], keep: bool
    ) -> Iterator[tuple[bytes, Grain]]:
        for position in positions:
            grain = reader.grain_at(indexes.seq_at(position), keep)
            if grain and self.admits(reader, grain):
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
