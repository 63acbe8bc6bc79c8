"""The reads that need no search index: by address, in pages, and counts."""

from collections.abc import Callable, Iterator
from itertools import takewhile

from grainmesh_api import calls, limits
from grainmesh_api.calls import Page, Transfer
from grainmesh_api.codec import Draft
from grainmesh_api.errors import Conflict, no_such_grain
from grainmesh_api.governance import SYSTEM_NAMESPACE
from grainmesh_api.grain import Grain
from grainmesh_api.messages import read_token, write_token
from grainmesh_api.schema import COMMON, type_of
from grainmesh_api.slots import first_slot
from grainmesh_node.access.keyring import may_see
from grainmesh_node.query.plan import Plan, plan_of
from grainmesh_node.state import cell_keys
from grainmesh_node.storage import indexes, keys, usage, validity
from grainmesh_node.storage.database import Snapshot
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceReader, is_tombstone, namespaces
from grainmesh_node.storage.records import Model, Record

_ADDRESS_BYTES = 32
_BASES = COMMON.fields["processing_basis"].rule.index.to_bytes()


def page_of[T](
    items: Iterator[tuple[bytes, T]], size: int, weigh: Callable[[T], int], max_bytes: int
) -> Page[T]:
    """The first items that fit, and the last one's place as the token if there are more."""
    page: Page[T] = Page([])
    last = b""
    for place, item in items:
        max_bytes -= weigh(item)
        if page.items and (len(page.items) == size or max_bytes < 0):
            page.next_token = write_token(last)
            break
        page.items.append(item)
        last = place
    return page


def blob_bytes(grain: Grain) -> int:
    return len(grain.blob)


def get(reader: NamespaceReader, call: calls.Get) -> list[Grain | None]:
    grains: list[Grain | None] = []
    room_bytes = call.max_reply_bytes
    for address in call.addresses:
        grain = reader.grain_of(address)
        if grain and (room_bytes := room_bytes - len(grain.blob)) < 0 and grains:
            break
        grains.append(grain)
    return grains


def scan(reader: NamespaceReader, call: calls.Scan) -> Page[Grain]:
    after = read_token(call.page_token, indexes.POSITION_BYTES)
    grains = plan_of(call.selection).grains(reader, call.page_size + 1, after)
    return page_of(grains, call.page_size, blob_bytes, call.max_reply_bytes)


def count(reader: NamespaceReader, call: calls.Count) -> int:
    plan, state = plan_of(call.selection), reader.load_state()
    if call.selection.where is not None or not plan.moment.is_present or state.has_lapses is None:
        return sum(1 for _ in plan.grains(reader, limits.MAX_PAGE_RESULTS))
    tallies = [state.current, state.superseded] if plan.with_superseded else [state.current]
    total = sum(t.get(plan.kind.code, 0) if plan.kind else sum(t.values()) for t in tallies)
    if not (state.has_lapses or state.has_bases):
        return total
    now_ms = reader.snapshot.now_ms()
    left_out = [*_lapsed(reader, plan, now_ms)] if state.has_lapses else []
    if state.has_bases:
        left_out += (record.blob[2] for record in _hidden(reader, plan.with_superseded, now_ms))
    return total - (left_out.count(plan.kind.code) if plan.kind else len(left_out))


def _lapsed(reader: NamespaceReader, plan: Plan, now_ms: int) -> Iterator[int]:
    """The type bytes of the expired and retracted grains that are left out, and not also hidden."""
    moment = plan.moment
    if moment.with_expired and moment.with_retracted:
        return
    for lapse in validity.lapses(reader):
        expired = lapse.end_ms <= now_ms and not moment.with_expired
        if (
            (expired or (lapse.retracted and not moment.with_retracted))
            and (plan.with_superseded or not lapse.superseded)
            and (not lapse.basis or reader.allows(lapse.basis, now_ms))
        ):
            yield lapse.code


def _hidden(reader: NamespaceReader, with_superseded: bool, now_ms: int) -> Iterator[Record]:
    """The grains whose consent has ended, found by stepping through the index of bases."""
    snapshot = reader.snapshot
    for standing in reader.stems(with_superseded):
        stem, start = standing + _BASES, b""
        while first := snapshot.suffixes(stem, start, 1):
            term, ended = first[0][: -indexes.POSITION_BYTES], False
            for position, _ in snapshot.items(stem + term):
                record = reader.record(indexes.seq_at(position))
                if record and record.basis:
                    if not (ended := ended or not reader.allows(record.basis, now_ms)):
                        break
                    yield record
                elif record and type(reader.grain(record).fields["processing_basis"]) is str:
                    break
            start = term + b"\xff" * (indexes.POSITION_BYTES + 1)


def history(reader: NamespaceReader, call: calls.History) -> Page[Grain]:
    start: bytes | None
    if last := read_token(call.page_token, _ADDRESS_BYTES):
        found = reader.find(last)
        if found is None:
            raise Conflict("a version was forgotten while its history was read; ask again")
        start = found[1].superseded_by
    else:
        if reader.grain_of(start := call.address) is None:
            raise no_such_grain(reader.name, start.hex())
        while before := reader.predecessor(start):
            start = before

    def versions(address: bytes | None) -> Iterator[tuple[bytes, Grain]]:
        while address and (found := reader.find(address)):
            if grain := reader.grain_at(found[0], keep=False):
                yield address, grain
            address = found[1].superseded_by

    return page_of(versions(start), limits.MAX_PAGE_RESULTS, blob_bytes, call.max_reply_bytes)


def export(reader: NamespaceReader, call: calls.Export) -> Page[Transfer]:
    """A place is a seq while grains are listed, and an address once tombstones are."""
    last = read_token(call.page_token, SEQ_BYTES, _ADDRESS_BYTES)
    model = cell_keys.model(reader.get)
    has_usage = reader.load_state().has_usage

    def transfers() -> Iterator[tuple[bytes, Transfer]]:
        among_tombstones = len(last) == _ADDRESS_BYTES
        if not among_tombstones:
            for seq, record in reader.records(int.from_bytes(last)):
                yield seq.to_bytes(SEQ_BYTES), _transfer(reader, seq, record, model, has_usage)
        if reader.load_state().forgotten:
            start = last + b"\0" if among_tombstones else b""
            for address, value in reader.snapshot.items(reader.prefix + keys.ADDRESS, start):
                if is_tombstone(value):
                    yield address, Transfer(hash=address.hex(), forgotten=True)

    return page_of(
        transfers(), limits.MAX_PAGE_RESULTS, lambda t: t.size_bytes, call.max_reply_bytes
    )


def _transfer(
    reader: NamespaceReader, seq: int, record: Record, model: Model | None, has_usage: bool
) -> Transfer:
    grain = reader.grain(record)
    # Pages are read at different times, so a link is told from both of its ends.
    before = reader.predecessor(bytes.fromhex(grain.hash))
    return Transfer(
        Draft(grain.blob, vector=reader.given_vector(seq, model)),
        grain.hash,
        supersedes=before.hex() if before else None,
        superseded_by=grain.superseded_by,
        system_valid_to=grain.system_valid_to,
        verification_status=record.verification_status,
        known_from=record.stored_at if record.known_from is None else record.known_from,
        retractions=list(record.retractions) or None,
        use=usage.exported(reader, seq) if has_usage else None,
    )


def list_namespaces(snapshot: Snapshot, call: calls.ListNamespaces) -> Page[calls.Namespace]:
    """A cell's page ends at its last slot in a row, with a token that leads to the next owner."""
    start, end = read_token(call.page_token), keys.NAMESPACES_END
    if cell := cell_keys.cell(snapshot.get):
        slot = first_slot(start)
        if not cell.owned[slot]:
            raise cell.not_owned(slot)
        end = (cell.owned + b"\0").index(0, slot).to_bytes(2)

    def summaries() -> Iterator[tuple[bytes, calls.Namespace]]:
        for reader in takewhile(lambda r: r.prefix < end, namespaces(snapshot, start)):
            state = reader.load_state()
            listed = state.total or not state.dropped or call.include_dropped
            if state.seq and listed and reader.name != SYSTEM_NAMESPACE and may_see(reader.name):
                types = {type_of(code).name: n for code, n in sorted(state.current.items())}
                superseded = sum(state.superseded.values())
                summary = calls.Namespace(reader.name, types, superseded, state.forgotten)
                yield keys.after(reader.prefix), summary

    page = page_of(summaries(), limits.MAX_PAGE_RESULTS, lambda _: 0, 0)
    if not page.next_token and end != keys.NAMESPACES_END:
        page.next_token = write_token(end)
    return page
