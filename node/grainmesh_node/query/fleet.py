"""Reads ballots, action records and tasks."""

from collections.abc import Iterator

from grainmesh_api import fleet
from grainmesh_api.calls import Page, Selection
from grainmesh_api.errors import InvalidArgument, no_such_grain
from grainmesh_api.filters import Condition, Filter, Group
from grainmesh_api.fleet import ActionRecord, Ballot
from grainmesh_api.grain import Grain, shared_payload
from grainmesh_api.messages import read_token
from grainmesh_api.schema import TYPES
from grainmesh_node.query.listings import page_of
from grainmesh_node.query.plan import plan_of
from grainmesh_node.rules import ballots, fields, links, pool
from grainmesh_node.storage import indexes
from grainmesh_node.storage.keys import SEQ_BYTES
from grainmesh_node.storage.namespace import NamespaceReader

_PAGE_SIZE = 100
# What a reply takes beside the blobs.
_ADDRESS_BYTES = 70
_STORED_GRAIN_BYTES = 200


def _weight(grain: Grain) -> int:
    return len(grain.blob) + _STORED_GRAIN_BYTES


def _ballot(reader: NamespaceReader, address: bytes) -> Ballot:
    ballot = ballots.summary(address, ballots.tally_of(reader, address))
    ballot.proposal = reader.grain_of(address)
    return ballot


def get_ballot(reader: NamespaceReader, call: fleet.GetBallot) -> Ballot:
    return _ballot(reader, bytes.fromhex(call.ballot))


def list_ballots(reader: NamespaceReader, call: fleet.ListBallots) -> Page[Ballot]:
    def weigh(ballot: Ballot) -> int:
        votes_bytes = (len(ballot.agreeing) + len(ballot.dissenting)) * _ADDRESS_BYTES
        return votes_bytes + (_weight(ballot.proposal) if ballot.proposal else 0)

    after = read_token(call.page_token, SEQ_BYTES) + b"\0"
    listed = reader.snapshot.items(ballots.list_stem(reader, call.decided), after)
    found = ((place, _ballot(reader, address)) for place, address in listed)
    return page_of(found, _PAGE_SIZE, weigh, call.max_reply_bytes)


def find_actions(reader: NamespaceReader, call: fleet.FindActions) -> Page[ActionRecord]:
    statuses = list(call.statuses or TYPES["action"].fields["action_status"].one_of)
    wanted = [
        Condition("action_status", "in", statuses),
        Condition("resource", "eq", call.resource),
        Condition("tool_name", "eq", call.tool_name),
        Condition("created_at", "lt", call.before),
    ]
    filters: list[Filter] = [condition for condition in wanted if condition.value is not None]
    size, after = call.page_size or _PAGE_SIZE, read_token(call.page_token, indexes.POSITION_BYTES)
    # What was done stays on record, whatever became of its grain.
    every = Selection(
        "action", Group("all_of", filters), include_expired=True, include_retracted=True
    )
    grains = plan_of(every).grains(reader, size + 1, after)
    found = (
        (place, ActionRecord(grain, list(_reasons(reader, grain, call.max_reply_bytes))))
        for place, grain in grains
    )

    def weigh(record: ActionRecord) -> int:
        return sum(map(_weight, (record.grain, *record.because)))

    return page_of(found, size, weigh, call.max_reply_bytes)


def _reasons(reader: NamespaceReader, action: Grain, room_bytes: int) -> Iterator[Grain]:
    room_bytes -= _weight(action)
    for address in fields.causes(shared_payload(action)):
        grain = reader.grain_of(address)
        if grain and _weight(grain) <= room_bytes:
            room_bytes -= _weight(grain)
            yield grain


def get_task(reader: NamespaceReader, call: fleet.GetTask) -> fleet.Task:
    latest = links.latest(reader, bytes.fromhex(call.task))
    grain = reader.grain_at(latest.seq) if latest else None
    if latest is None or grain is None:
        raise no_such_grain(reader.name, call.task)
    if latest.code != fields.GOAL:
        raise InvalidArgument(f"{call.task} is not the address of a goal or task")
    lease = pool.lease_of(reader, latest.address)
    return fleet.Task(grain, lease.until_ms if lease else None)
