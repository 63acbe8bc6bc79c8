"""Answers the calls that change nothing, after the read barrier, for namespaces that are ours."""

import time
from collections.abc import Callable
from functools import cached_property, partial
from threading import get_ident
from typing import TYPE_CHECKING, Any

from grainmesh_api import cal, calls, deadlines, fleet, governance, graph, primitive_calls
from grainmesh_api.calls import Page
from grainmesh_api.errors import Error
from grainmesh_api.grain import Grain
from grainmesh_api.turns import readers
from grainmesh_consensus.log import Log
from grainmesh_node.embedding.backlog import Backlog
from grainmesh_node.embedding.embedder import Embedder
from grainmesh_node.graph import beliefs, conflicts, paths, references, walks
from grainmesh_node.query import audit, changes, listings
from grainmesh_node.query import fleet as of_fleet
from grainmesh_node.query import governance as of_governance
from grainmesh_node.query import primitives as of_primitives
from grainmesh_node.query.reasoning import ReasoningCache
from grainmesh_node.query.recall import Recaller
from grainmesh_node.state.cell import Cell
from grainmesh_node.state.machine import Machine
from grainmesh_node.storage.database import Database
from grainmesh_node.storage.namespace import NamespaceReader, latest_state
from grainmesh_node.storage.records import NO_EMBEDDER
from grainmesh_node.uses import Uses
from grainmesh_node.views import Views

if TYPE_CHECKING:
    from grainmesh_node.cal.queries import Queries

CHANGES_WAIT_S = 2.0

# These wait, or are bulk work themselves, so other bulk work need not give way to them.
_UNHURRIED = frozenset(
    (calls.Changes, calls.Flush, calls.Export, fleet.GetBallot, governance.VerifyJournal)
)

_LISTINGS: dict[type, Callable[[NamespaceReader, Any], Any]] = {
    calls.Scan: listings.scan,
    calls.Count: listings.count,
    calls.History: listings.history,
    calls.Export: listings.export,
    fleet.ListBallots: of_fleet.list_ballots,
    fleet.FindActions: of_fleet.find_actions,
    fleet.GetTask: of_fleet.get_task,
    graph.ListTriples: beliefs.list_triples,
    graph.Walk: walks.walk,
    graph.FindPath: paths.find_path,
    graph.ListLinks: references.list_links,
    graph.ListConflicts: conflicts.list_conflicts,
    governance.CheckConsent: of_governance.check_consent,
    governance.ReportSubject: of_governance.report_subject,
    governance.GetExpiry: of_governance.get_expiry,
    governance.ReadJournal: audit.read,
    governance.GetJournalHead: audit.head,
    governance.VerifyJournal: audit.verify,
    primitive_calls.ResolveEntity: of_primitives.resolve_entity,
    primitive_calls.ListHyperedges: of_primitives.list_hyperedges,
    primitive_calls.GetWorth: of_primitives.get_worth,
    primitive_calls.GetDecay: of_primitives.get_decay,
}


class Reads:
    def __init__(
        self,
        database: Database,
        machine: Machine,
        log: Log,
        views: Views,
        embedding: tuple[Embedder, Backlog] | None,
        uses: Uses,
    ) -> None:
        self._database = database
        self._machine = machine
        self._log = log
        self._views = views
        self._backlog = embedding[1] if embedding else None
        recaller = Recaller(database, machine, views.texts, views.vectors, embedding, uses)
        self._recaller = recaller
        reasonings = ReasoningCache(database, recaller, bool(embedding), uses)
        self._releasing = False
        self._bell = changes.Bell()
        machine.observers.append(self._bell.observe)
        self._of_a_namespace: dict[type, Callable[[Any], Any]] = {
            **{kind: partial(self._list, listing) for kind, listing in _LISTINGS.items()},
            calls.Get: self._get,
            calls.Recall: recaller.recall,
            cal.Query: lambda call: self._queries.answer(call),
            primitive_calls.FindReasoning: reasonings.find,
            calls.Flush: self._flush,
            calls.Changes: self._await_changes,
            fleet.GetBallot: self._await_outcome,
        }

    @cached_property
    def _queries(self) -> Queries:
        """The parser is slow to load, and many programs never write CAL."""
        from grainmesh_node.cal.queries import Queries

        return Queries(self._database, self._recaller, bool(self._backlog), self._description)

    def answer(self, call: Any) -> Any:
        read = self._of_a_namespace.get(type(call))
        if read is None:
            self._log.barrier()
            return self._of_the_cell(call)
        if not call.local:
            self._log.barrier()
        if type(call) in _UNHURRIED:
            return self._while_ours(read, call)
        readers.last = thread = get_ident()
        readers.now.add(thread)
        try:
            return self._while_ours(read, call) if self._machine.cell else read(call)
        finally:
            readers.now.discard(thread)

    def _while_ours(self, read: Callable[[Any], Any], call: calls.Read[Any]) -> Any:
        while cell := self._machine.cell:
            _check_owned(cell, call)
            # Slots may leave, and be swept, while a slow read runs.
            try:
                result = read(call)
            except Error:
                if self._has_kept_slots(cell):
                    raise
            else:
                if self._has_kept_slots(cell):
                    return result
        return read(call)

    def _has_kept_slots(self, before: Cell) -> bool:
        now = self._machine.cell
        return now is not None and now.handovers == before.handovers

    def _of_the_cell(self, call: calls.Call[Any]) -> Any:
        if isinstance(call, calls.ListNamespaces):
            with self._database.read() as snapshot:
                return listings.list_namespaces(snapshot, call)
        assert isinstance(call, calls.Describe)
        return self._description()

    def _description(self) -> calls.Description:
        model = self._machine.model
        return calls.Description(*(model.source, model.dimensions) if model else (NO_EMBEDDER, 0))

    def _get(self, call: calls.Get) -> list[Grain | None]:
        with self._database.read(call.namespace, scans=False) as snapshot:
            return listings.get(NamespaceReader(snapshot, call.namespace), call)

    def _list[C: calls.Read[Any], R](
        self, listing: Callable[[NamespaceReader, C], R], call: C
    ) -> R:
        with self._database.read(call.namespace) as snapshot:
            return listing(NamespaceReader(snapshot, call.namespace), call)

    def _await_changes(self, call: calls.Changes) -> Page[calls.Change]:
        with self._bell.listen(call.namespace) as rung:
            page = self._list(changes.read, call)
            wait_s = min(CHANGES_WAIT_S, deadlines.remaining_s() / 2)
            if page.next_token == call.page_token and rung.wait(wait_s):
                page = self._list(changes.read, call)
        return page

    def _await_outcome(self, call: fleet.GetBallot) -> fleet.Ballot:
        wait_s = min(call.wait_ms / 1000, CHANGES_WAIT_S, deadlines.remaining_s() / 2)
        until = time.monotonic() + wait_s
        while True:
            with self._bell.listen(call.namespace) as rung:
                ballot = self._list(of_fleet.get_ballot, call)
                left_s = until - time.monotonic()
                if ballot.outcome or left_s <= 0 or not rung.wait(left_s) or self._releasing:
                    return ballot

    def _flush(self, call: calls.Flush) -> calls.Backlog:
        namespace, model = call.namespace, self._machine.model
        mark = call.mark or latest_state(self._database, namespace).seq
        wait_s = min(call.wait_ms / 1000, deadlines.remaining_s() / 2)
        if self._backlog and not self._backlog.wait(namespace, mark, wait_s):
            return calls.Backlog(latest_state(self._database, namespace).pending(model), mark)
        self._views.vectors.settle(namespace, model)
        return calls.Backlog(0, mark)

    def release_watchers(self) -> None:
        self._releasing = True
        self._bell.ring_all()


def _check_owned(cell: Cell, call: calls.Read[Any]) -> None:
    several = call.namespaces if isinstance(call, calls.Recall) else ()
    for namespace in several or (call.namespace,):
        if refusal := cell.refusal(namespace):
            raise refusal
