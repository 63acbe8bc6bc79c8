"""The calls that agents make. Each is built before its clock starts, and checked after it stops."""

import itertools
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from grainmesh import Grain, Hits, aio
from grainmesh_bench.load import checks
from grainmesh_bench.load.content import Content, fields_of, type_of
from grainmesh_bench.load.ledger import Known, Ledger
from grainmesh_bench.load.namespaces import popularity
from grainmesh_bench.load.protocol import Assignment

RECALL_K = 10
NEWEST_K = 16

_REMEMBERED_GRAINS = 100_000
_MIN_REMEMBERED = 8  # in a namespace
_PRELOAD_BATCH = 200


@dataclass(frozen=True, slots=True)
class Call:
    operation: str
    namespace: str
    send: Callable[..., Awaitable[Any]]  # given a client, and the namespace by keyword
    settle: Callable[[Any], None]  # checks the answer, and notes what was written


class Calls:
    def __init__(self, assignment: Assignment) -> None:
        plan = self._plan = assignment.plan
        self._process = assignment.process
        self._server_embeds = assignment.target.embedder is not None
        self._content = Content(plan.seed, assignment.process, assignment.target.dimensions)
        self._chance = self._content.chance
        self._shares = popularity(plan.namespaces, plan.skew)
        self.ledgers = [
            Ledger(name, max(round(share * _REMEMBERED_GRAINS), _MIN_REMEMBERED), self._chance)
            for name, share in zip(assignment.namespaces, self._shares, strict=True)
        ]
        builders: dict[str, Callable[[Ledger], Call]] = {
            "add": lambda ledger: self._add(ledger, self._content.grain()),
            "batch": lambda ledger: self._batch(ledger, self._grains(plan.batch_size)),
            "supersede": self._supersede,
            "get": self._get,
            "newest": self._newest,
            "keyword": self._keyword,
            "hybrid": self._hybrid,
        }
        self._builders = [builders[name] for name in plan.mix]
        self._builder_odds = list(itertools.accumulate(plan.mix.values()))
        self._ledger_odds = list(itertools.accumulate(self._shares))

    def draw(self) -> Call:
        (build,) = self._chance.choices(self._builders, cum_weights=self._builder_odds)
        (ledger,) = self._chance.choices(self.ledgers, cum_weights=self._ledger_odds)
        return build(ledger)

    def preload(self) -> Iterator[Call]:
        """Every namespace gets an event and a belief at least, so that each read has an answer."""
        total = self._plan.share(self._plan.preload, self._process)
        for ledger, share in zip(self.ledgers, self._shares, strict=True):
            grains = itertools.chain(
                [self._content.event(), self._content.belief()],
                (self._content.grain() for _ in range(round(total * share) - 2)),
            )
            while batch := list(itertools.islice(grains, _PRELOAD_BATCH)):
                yield self._batch(ledger, batch)

    def _grains(self, count: int) -> list[Known]:
        return [self._content.grain() for _ in range(count)]

    def _add(self, ledger: Ledger, grain: Known) -> Call:
        send = partial(
            aio.Client.add,
            type=type_of(grain),
            fields=fields_of(grain),
            vector=self._content.vector(grain),
        )
        ledger.sending(1)
        return Call("add", ledger.namespace, send, lambda answer: _added(ledger, [grain], [answer]))

    def _batch(self, ledger: Ledger, grains: list[Known]) -> Call:
        batch = [
            {"grain_type": type_of(g), "fields": fields_of(g), "vector": self._content.vector(g)}
            for g in grains
        ]
        ledger.sending(len(grains))
        send = partial(aio.Client.add_batch, grains=batch)
        return Call("batch", ledger.namespace, send, partial(_added, ledger, grains))

    def _supersede(self, ledger: Ledger) -> Call:
        if not ledger.beliefs:  # other agents have them all in hand
            return self._add(ledger, self._content.belief())
        old = ledger.beliefs.take()
        new = self._content.belief(old.subject)

        def settle(answer: str) -> None:
            checks.successor(answer, old)
            new.address = answer
            ledger.superseded(old, new)

        send = partial(
            aio.Client.supersede,
            hash=old.address,
            changes={"object": new.text, "created_at": new.created_at},
            vector=self._content.vector(new),
        )
        return Call("supersede", ledger.namespace, send, settle)

    def _get(self, ledger: Ledger) -> Call:
        asked = ledger.grains.pick()
        superseded_by = asked.successor

        def settle(answer: Grain) -> None:
            checks.grain(answer, asked, superseded_by, ledger.namespace)

        return Call("get", ledger.namespace, partial(aio.Client.get, hash=asked.address), settle)

    def _newest(self, ledger: Ledger) -> Call:
        subject, written_at = self._chance.choice(list(ledger.newest_about.items()))
        written = ledger.beliefs_about[subject]

        def settle(hits: Hits) -> None:
            checks.newest(hits, NEWEST_K, subject, written, written_at, ledger.namespace)

        send = partial(aio.Client.recall, type="belief", where={"subject": subject}, k=NEWEST_K)
        return Call("newest", ledger.namespace, send, settle)

    def _keyword(self, ledger: Ledger) -> Call:
        event = ledger.events.pick()
        return self._search("keyword", ledger, event, best=event)

    def _hybrid(self, ledger: Ledger) -> Call:
        event = ledger.events.pick()
        # How a model ranks made-up words cannot be foreseen.
        best = None if self._server_embeds else event
        return self._search("hybrid", ledger, event, best, vector=self._content.vector(event))

    def _search(
        self, mode: str, ledger: Ledger, event: Known, best: Known | None, **more: Any
    ) -> Call:
        options = {"query": self._content.query(event), "mode": mode, "k": RECALL_K, **more}
        settle = partial(checks.ranked, k=RECALL_K, best=best, namespace=ledger.namespace)
        return Call(mode, ledger.namespace, partial(aio.Client.recall, **options), settle)


def _added(ledger: Ledger, grains: Sequence[Known], addresses: Sequence[str]) -> None:
    checks.addresses(addresses, grains, ledger.namespace)
    for grain, address in zip(grains, addresses, strict=True):
        grain.address = address
        ledger.added(grain)
