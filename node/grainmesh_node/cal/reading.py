"""What one run of a query reads from its namespace, within the limits on its work."""

import time
from collections.abc import Iterator
from itertools import islice

from grainmesh_api import cal, calls, deadlines
from grainmesh_api.calls import Hit, Hits, Mode, Selection
from grainmesh_api.errors import Unavailable
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.graph import Disagreement
from grainmesh_api.limits import MIB
from grainmesh_node.cal.program import Address
from grainmesh_node.cal.syntax import LIMIT, Mistake, Node
from grainmesh_node.graph import beliefs, conflicts
from grainmesh_node.graph.view import View
from grainmesh_node.query import hyperedges, listings
from grainmesh_node.query.plan import plan_of
from grainmesh_node.query.recall import Recaller
from grainmesh_node.storage import indexes, keys
from grainmesh_node.storage.database import Database, Snapshot
from grainmesh_node.storage.namespace import NamespaceReader

MAX_READ_GRAINS = 200_000
MAX_READ_BYTES = 256 * MIB
MAX_SECONDS = 10

NARROW = "Narrow it with WHERE on an indexed field, or with SINCE."

_POSITIONS_A_GRAIN = 8  # listing a grain in an index costs about an eighth of reading it
_CLOCK_EVERY = 64  # grains
_FEW = 100  # grains, which are worth keeping decoded


class _Meter:
    __slots__ = ("at", "grains", "size_bytes", "until")

    def __init__(self, at: Node) -> None:
        self.at = at
        self.grains = self.size_bytes = 0
        self.until = time.monotonic() + MAX_SECONDS

    def spend(self, grains: int, size_bytes: int) -> None:
        self.grains += grains
        self.size_bytes += size_bytes
        if self.grains > MAX_READ_GRAINS or self.size_bytes > MAX_READ_BYTES:
            most = f"{MAX_READ_GRAINS:,} grains or {MAX_READ_BYTES // MIB} MiB"
            raise Mistake(self.at, LIMIT, f"an exact answer takes more than {most}", NARROW)
        if grains != 1 or not self.grains % _CLOCK_EVERY:
            self.check_time()

    def check_time(self) -> None:
        if (now := time.monotonic()) > self.until:
            raise Mistake(self.at, LIMIT, f"the query ran for more than {MAX_SECONDS} s", NARROW)
        if now > deadlines.current():
            raise Unavailable("the query did not end by the call's deadline", reason="ERR_DEADLINE")


class _MeteredReader(NamespaceReader):
    __slots__ = ("_meter",)

    def __init__(self, snapshot: Snapshot, name: str, meter: _Meter) -> None:
        super().__init__(snapshot, name)
        self._meter = meter

    def grain_at(self, seq: int, keep: bool = True) -> Grain | None:
        grain = super().grain_at(seq, keep)
        self._meter.spend(1, len(grain.blob) if grain else 0)
        return grain


def _times_of(selection: Selection) -> Selection:
    return Selection(valid_at=selection.valid_at, known_at=selection.known_at)


class Reading:
    """All but searches share one snapshot, which is taken when it is first needed."""

    def __init__(self, database: Database, recaller: Recaller, call: cal.Query, at: Node) -> None:
        self._database, self._recaller, self._namespace = database, recaller, call.namespace
        self._reader: NamespaceReader | None = None
        self._views: dict[tuple[int | None, int | None], View] = {}
        self._disagreements: dict[tuple[View, str, str], tuple[Disagreement | None, set[str]]] = {}
        self.meter = _Meter(at)
        self.pending = 0

    @property
    def reader(self) -> NamespaceReader:
        if self._reader is None:
            snapshot = self._database.read(self._namespace)
            self._reader = _MeteredReader(snapshot, self._namespace, self.meter)
        return self._reader

    def close(self) -> None:
        if self._reader:
            self._reader.snapshot.__exit__()

    def recall(
        self,
        selection: Selection,
        k: int,
        text: str = "",
        mode: Mode = "hybrid",
        explain: bool = False,
        weighed: bool = True,
    ) -> Hits:
        call = calls.Recall(self._namespace, text, selection, k, mode, None, explain=explain)
        hits = self._recaller.search(call, weighed)
        self.pending = hits.pending
        return hits

    @property
    def least_related_cosine(self) -> float:
        return self._recaller.least_related_cosine

    def spellings(self, name: str, selection: Selection) -> list[str]:
        """Every subject that means what the name does, as in the graph."""
        view = View(self.reader, _times_of(selection), exact_names=False)
        return view.spellings(view.named(name))

    def use(self, hits: list[Hit]) -> None:
        """Only what is returned counts as used."""
        self._recaller.use(hits)

    def give_hints(self, hits: list[Hit], selection: Selection) -> None:
        """As `recall` does, for a result that was read in another way."""
        if self._reader and hits and "hyperedge" in self._reader.load_state().marks:
            hyperedges.give_hints(self._reader, plan_of(selection).moment, hits, len(hits))

    def newest_first(self, selection: Selection, wanted: int) -> Iterator[Hit]:
        grains = plan_of(selection).grains(self.reader, wanted, keep=wanted <= _FEW)
        return (tuple.__new__(Hit, (grain, 0.0)) for _, grain in grains)

    def oldest_first(self, selection: Selection) -> Iterator[Hit]:
        """The indexes run only one way, so they are listed to their end. The grains are not."""
        plan, reader = plan_of(selection), self.reader
        most = (MAX_READ_GRAINS + 1) * _POSITIONS_A_GRAIN
        positions = [*islice(plan.positions(reader, most), most)]
        self.meter.spend(len(positions) // _POSITIONS_A_GRAIN, 0)
        for _, grain in plan.admitted(reader, reversed(positions), keep=False):
            yield tuple.__new__(Hit, (grain, 0.0))

    def count(self, selection: Selection) -> int:
        return listings.count(self.reader, calls.Count(self._namespace, selection))

    def versions(self, grain: Grain) -> list[Hit]:
        """The newest first."""
        call = calls.History(self._namespace, bytes.fromhex(grain.hash), "")
        hits: list[Hit] = []
        while True:
            page = listings.history(self.reader, call)
            hits += (Hit(version, 0.0) for version in page.items)
            if not page.next_token:
                return hits[::-1]
            call.page_token = page.next_token

    def grain(self, address: Address) -> Grain | None:
        reader, digits = self.reader, address.digits
        if len(digits) == 64:
            return reader.grain_of(bytes.fromhex(digits))
        head = bytes.fromhex(digits[: len(digits) // 2 * 2])
        whole = (
            head + rest for rest, _ in reader.snapshot.items(reader.prefix + keys.ADDRESS + head)
        )
        grains = (reader.grain_of(found) for found in whole if found.hex().startswith(digits))
        visible = filter(None, grains)
        first = next(visible, None)
        if next(visible, None):
            cause = "several addresses start with these digits"
            raise Mistake(address.at, "CAL-E015", cause, "Give more of them.")
        return first

    def disagreement(self, grain: Grain, selection: Selection) -> Disagreement | None:
        """The one that the grain is in, among the beliefs that hold at the selection's time."""
        if grain.blob[2] != indexes.BELIEF or not beliefs.is_triple(grain):
            return None
        if (moment := (selection.valid_at, selection.known_at)) not in self._views:
            self._views[moment] = View(self.reader, _times_of(selection), exact_names=False)
        view, payload = self._views[moment], shared_payload(grain)
        topic = view, view.id_of(payload["s"]), payload["r"]
        if topic not in self._disagreements:
            _, found = next(conflicts.disagreements(*topic, b"", MAX_READ_BYTES), (b"", None))
            if found and found.total > len(found.beliefs):
                cause = f"{found.total:,} beliefs disagree on one subject and relation"
                raise Mistake(self.meter.at, LIMIT, cause, "List them with graph.conflicts.")
            self._disagreements[topic] = found, {g.hash for g in found.beliefs} if found else set()
        found, members = self._disagreements[topic]
        return found if grain.hash in members else None
