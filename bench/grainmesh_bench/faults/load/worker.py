"""A client that makes random calls to one namespace, and records each."""

import itertools
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import grainmesh
from grainmesh import Client, Conflict
from grainmesh_api import limits
from grainmesh_api.values import pack_vector
from grainmesh_bench.faults.history import Operation
from grainmesh_bench.faults.load import grains
from grainmesh_bench.faults.load.grains import TYPE, Fields
from grainmesh_bench.faults.load.routes import Routes
from grainmesh_consensus.etcd.entries import MAX_ENTRY_BYTES

_WRITES_A_GROUP = 8  # so that a group is always read whole in one page
_FIRST_MS = 1_700_000_000_000
_CHAINS = ("chain0", "chain1")


@dataclass
class Board:
    """What the clients of a namespace share, so that they race for the same few grains."""

    namespace: str
    operations: list[Operation] = field(default_factory=list)
    recent: deque[tuple[str, Fields]] = field(default_factory=lambda: deque(maxlen=6))
    heads: dict[str, str] = field(default_factory=dict)  # by chain, as last heard
    group: str = "group0"  # every namespace has the same groups, so a leak would be found
    _writes: itertools.count[int] = field(default_factory=itertools.count)

    def next_group(self) -> str:
        self.group = group = f"group{next(self._writes) // _WRITES_A_GROUP}"
        return group


class Worker:
    def __init__(
        self, name: str, seed: int, board: Board, neighbour: Board, routes: Routes
    ) -> None:
        self._random = random.Random(f"{seed} {name}")
        self._tokens = (f"{name}n{number}" for number in itertools.count())
        self._board = board
        self._neighbour = neighbour
        self._routes = routes
        self._namespace = board.namespace
        self._mix: dict[Callable[[], object], float] = {
            self._add: 15,
            self._add_batch: 2,
            self._add_in_parts: 0.1,
            self._add_twins: 2,
            self._repeat: 2,
            self._supersede: 11,
            self._forget: 3,
            self._get: 56,
            self._scan: 3,
            self._recall: 3,
            self._count: 3,
        }

    def step(self) -> None:
        [act] = self._random.choices(list(self._mix), list(self._mix.values()))
        (act if self._board.recent else self._add)()

    def _perform(self, op: Operation, call: Callable[[Client], Any]) -> Any:
        """The call's result, or None if it raised."""
        result = self._routes.attempt(op, self._random, call)
        if isinstance(result, Conflict) and result.winner:
            op.hashes = (result.winner,)
        self._board.operations.append(op)
        return None if isinstance(result, grainmesh.Error) else result

    def _fields(self, group: str, padding: bytes = b"") -> Fields:
        fields = grains.make(next(self._tokens), group, padding)
        if self._random.random() < 0.3:
            fields["created_at"] = _FIRST_MS + self._random.randrange(10**9)
        return fields

    def _vector(self) -> tuple[list[float] | None, str]:
        vector = grains.vector(self._random) if self._random.random() < 0.1 else None
        return vector, grains.digest(pack_vector(vector))

    def _store(self, batch: list[Fields]) -> tuple[str, ...]:
        vector, digest = self._vector()
        op = Operation("add", self._namespace, "", tuple(map(grains.content_of, batch)), digest)
        items: list[Fields] = [{"grain_type": TYPE, "fields": fields} for fields in batch]
        items[0]["vector"] = vector

        def call(db: Client) -> list[str]:
            if len(batch) > 1:
                return db.add_batch(items, namespace=op.namespace)
            return [db.add(TYPE, batch[0], vector=vector, namespace=op.namespace)]

        op.hashes = tuple(self._perform(op, call) or ())
        return op.hashes

    def _store_plain(self, count: int, padding_bytes: int = 0) -> None:
        group = self._board.next_group()
        batch = [self._fields(group, self._random.randbytes(padding_bytes)) for _ in range(count)]
        self._board.recent.extend(zip(self._store(batch), batch, strict=False))

    def _add(self) -> None:
        self._store_plain(1)

    def _add_batch(self) -> None:
        self._store_plain(self._random.randint(2, 6))

    def _add_in_parts(self) -> None:
        self._store_plain(3, MAX_ENTRY_BYTES // 2)

    def _add_twins(self) -> None:
        """Equal to each other, and to what other clients add while the group lasts."""
        group = self._board.next_group()
        self._store([grains.make(f"twin{group}", group)] * self._random.randint(1, 2))

    def _repeat(self) -> None:
        dated = [entry for entry in list(self._board.recent) if "created_at" in entry[1]]
        if dated:
            address, fields = self._random.choice(dated)
            op = Operation("repeat", self._namespace, address)
            if again := self._perform(op, lambda db: db.add(TYPE, fields, namespace=op.namespace)):
                op.hashes = (again,)

    def _supersede(self) -> None:
        chain, heads = self._random.choice(_CHAINS), self._board.heads
        fields = self._fields(chain)
        if chain in heads:
            vector, digest = self._vector()
            contents = (grains.content_of(fields),)
            op = Operation("supersede", self._namespace, heads[chain], contents, digest)
            if successor := self._perform(
                op,
                lambda db: db.supersede(op.target, fields, vector=vector, namespace=op.namespace),
            ):
                op.hashes = (successor,)
            newest = op.hashes
        else:
            newest = self._store([fields])
        if newest:
            heads[chain] = newest[0]

    def _forget(self) -> None:
        op = Operation("forget", self._namespace, self._random.choice(self._board.recent)[0])
        self._perform(op, lambda db: db.forget(op.target, namespace=op.namespace))

    def _get(self) -> None:
        board = self._neighbour if self._random.random() < 0.05 else self._board
        known = [*(address for address, _ in list(board.recent)), *list(board.heads.values())]
        if known:
            op = Operation("get", self._namespace, self._random.choice(known))
            if grain := self._perform(op, lambda db: db.get(op.target, namespace=op.namespace)):
                op.seen = (grains.sighting_of(grain),)

    def _some_group(self) -> str:
        return self._random.choice(_CHAINS) if self._random.random() < 0.3 else self._board.group

    def _scan(self) -> None:
        op = Operation("scan", self._namespace, self._some_group())
        where, size = {"session_id": op.target}, limits.MAX_PAGE_RESULTS
        found = self._perform(
            op, lambda db: list(db.scan(where=where, page_size=size, namespace=op.namespace))
        )
        op.seen = tuple(map(grains.sighting_of, found or ()))

    def _recall(self) -> None:
        op = Operation("recall", self._namespace, self._some_group())
        hits = self._perform(
            op, lambda db: db.recall(op.target, k=100, mode="keyword", namespace=op.namespace)
        )
        op.seen = tuple(grains.sighting_of(hit.grain) for hit in hits or ())

    def _count(self) -> None:
        op = Operation("count", self._namespace)
        op.count = self._perform(op, lambda db: db.count(namespace=op.namespace)) or 0
