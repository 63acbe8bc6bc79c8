"""The tools by which agents record actions, share tasks and vote."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from grainmesh import fleet, operations
from grainmesh.mcp.results import of_grains, of_time, present
from grainmesh.mcp.tool import Tool, about
from grainmesh.mcp.tools.arguments import Count, Map, declared, one_of
from grainmesh.mcp.tools.writing import changes_to
from grainmesh.operations import Steps
from grainmesh_api.calls import Page
from grainmesh_api.errors import InvalidArgument
from grainmesh_api.fleet import ActionRecord, ActionStatus, Ballot, CarriedWrite, TaskMove
from grainmesh_api.schema import TYPES, type_named

_LEASE_S = 600  # a model's turn can outlast the SDK's minute
_MAX_REASONS = 10
_ACTION, _GOAL = TYPES["action"], TYPES["goal"]

_Hashes = Sequence[str]
_TaskStatus = Annotated[str, one_of(_GOAL.fields["task_status"].one_of)]
_Lease = Annotated[float, about(f"Seconds, by default {_LEASE_S}")]
_Own = Annotated[str, about("Your name, if the server has none for you")]
_WRITE = 'Done if it passes: {kind:"add",type,fields} or {kind:"supersede",hash,fields}'


def _plan(
    namespace: str,
    tool_name: str,
    resource: str | None = None,
    because: Annotated[_Hashes, about("Hashes of the memories that led to it")] = (),
    fields: Annotated[Map | None, about("Such as input, content or error")] = None,
) -> Steps[Map]:
    """before you act"""
    more = declared(_ACTION, fields or {})
    planning = fleet.plan_action(
        tool_name, resource=resource, because=because, fields=more, namespace=namespace
    )
    return {"hash": (yield from planning)}


def _move_action(
    namespace: str, hash: str, status: ActionStatus, fields: Map | None = None
) -> Steps[Map]:
    """planned to executing, then confirmed or failed; or blocked and back. Gives the next hash"""
    more = declared(_ACTION, fields or {})
    return {"hash": (yield from fleet.move_action(hash, status, fields=more, namespace=namespace))}


def _find_actions(
    namespace: str,
    resource: str | None = None,
    status: ActionStatus | None = None,
    tool_name: str | None = None,
    k: Count = 5,
) -> Steps[Map]:
    """the latest, with their reasons"""
    page: Page[ActionRecord] = yield fleet.find_actions(
        resource=resource, status=status, tool_name=tool_name, page_size=k, namespace=namespace
    )
    groups = [[record.grain, *record.because[:_MAX_REASONS]] for record in page.items]
    shown = iter(of_grains([grain for group in groups for grain in group]))
    actions = [
        next(shown)
        | present(
            because=[next(shown) for _ in record.because[:_MAX_REASONS]],
            more_reasons=len(record.because[_MAX_REASONS:]),
        )
        for record in page.items
    ]
    return {"actions": actions} | present(more=bool(page.next_token))


def _create_task(
    namespace: str,
    description: str,
    queue: str | None = None,
    priority: int | None = None,
    depends_on: _Hashes = (),
) -> Steps[Map]:
    """lower priorities go first, by default 3"""
    creating = fleet.create_task(
        description, queue=queue, priority=priority, depends_on=depends_on, namespace=namespace
    )
    return {"hash": (yield from creating)}


def _claim(
    namespace: str,
    task: Annotated[str | None, about("Its hash")] = None,
    queue: str | None = None,
    lease: _Lease = _LEASE_S,
    agent: _Own = "",
) -> Steps[Map]:
    """that task, or the next ready one; yours until lease_until"""
    claim = yield from fleet.claim_task(
        task, agent=agent, queue=queue, lease=lease, namespace=namespace
    )
    if claim is None:
        return {"task": None}
    (shown,) = of_grains([(yield from operations.get(claim.hash, namespace=namespace))])
    return {"task": shown, "lease_until": of_time(claim.lease_until)}


def _renew(namespace: str, task: str, lease: _Lease = _LEASE_S, agent: _Own = "") -> Steps[Map]:
    """before the lease ends"""
    claim = yield from fleet.renew_lease(task, agent=agent, lease=lease, namespace=namespace)
    return {"lease_until": of_time(claim.lease_until)}


def _move_task(
    namespace: str,
    task: str,
    status: TaskMove,
    reason: str = "",
    delegate_to: str | None = None,
    agent: _Own = "",
) -> Steps[Map]:
    """finish it, or give it back as pending"""
    moving = fleet.move_task(
        task, status, agent=agent, delegate_to=delegate_to, reason=reason, namespace=namespace
    )
    return {"hash": (yield from moving)}


def _get_task(namespace: str, task: str) -> Steps[Map]:
    """as it stands now"""
    found = yield from fleet.get_task(task, namespace=namespace)
    return {"task": of_grains([found.grain])[0]} | present(lease_until=of_time(found.lease_until))


def _list_tasks(
    namespace: str, status: _TaskStatus | None = None, queue: str | None = None, k: Count = 20
) -> Steps[Map]:
    """newest first"""
    where = {"task_status": status or {"exists": True}} | present(task_queue=queue)
    page = yield operations.scan(type=_GOAL.name, where=where, page_size=k, namespace=namespace)
    return {"tasks": of_grains(page.items)} | present(more=bool(page.next_token))


def _of_ballots(ballots: Sequence[Ballot]) -> list[Map]:
    proposals = iter(of_grains([ballot.proposal for ballot in ballots if ballot.proposal]))
    return [
        {"ballot": ballot.id, "state": ballot.state, "threshold": ballot.threshold}
        | {"agreeing": len(ballot.agreeing), "dissenting": len(ballot.dissenting)}
        | present(
            deadline=of_time(ballot.deadline),
            outcome=ballot.outcome,
            written=ballot.written,
            refusal=ballot.refusal,
            proposal=ballot.proposal and next(proposals),
        )
        for ballot in ballots
    ]


def _carried(namespace: str, given: Map) -> Steps[CarriedWrite]:
    if unknown := given.keys() - CarriedWrite.__struct_fields__:
        cause = f"is not one of {', '.join(CarriedWrite.__struct_fields__)}"
        raise InvalidArgument(cause, field=f"write.{min(unknown):.80}")
    try:
        write = msgspec.convert(given, CarriedWrite)
    except msgspec.ValidationError as error:
        raise InvalidArgument(f"{error!s:.200}. {_WRITE}", field="write") from None
    if write.kind == "add":
        write.fields = declared(type_named(write.type, "write.type"), write.fields)
    elif write.kind == "supersede" and write.hash:
        write.fields = yield from changes_to(namespace, write.hash, write.fields)
    return write


def _open_ballot(
    namespace: str,
    claim: str,
    voters: list[str],
    threshold: int | None = None,
    duration: Annotated[float | None, about("Seconds until it fails")] = None,
    write: Annotated[Map | None, about(_WRITE)] = None,
) -> Steps[Map]:
    """by default a majority passes it"""
    carried = None if write is None else (yield from _carried(namespace, write))
    terms: Map = {"voters": voters, "threshold": threshold, "duration": duration, "write": carried}
    return _of_ballots([(yield from fleet.open_ballot(claim, **terms, namespace=namespace))])[0]


def _vote(
    namespace: str, ballot: str, agree: bool, reason: str = "", voter: _Own = ""
) -> Steps[Map]:
    """once, for good"""
    voting = fleet.vote(ballot, agree=agree, voter=voter, reason=reason, namespace=namespace)
    return _of_ballots([(yield from voting)])[0]


def _get_ballot(namespace: str, ballot: str) -> Steps[Map]:
    """its proposal and tally"""
    return _of_ballots([(yield from fleet.get_ballot(ballot, namespace=namespace))])[0]


def _list_ballots(namespace: str, decided: bool = False, k: Count = 10) -> Steps[Map]:
    """the open or the decided ones"""
    call, found = fleet.list_ballots(decided=decided, namespace=namespace), list[Ballot]()
    while True:
        page: Page[Ballot] = yield call
        found += page.items
        following = operations.next_page(call, page)
        if following is None or len(found) > k:
            return {"ballots": _of_ballots(found[:k])} | present(more=len(found) > k)
        call = following


ACTIONS = Tool(
    "actions",
    "Record what you do and why, and see what was tried before. It runs nothing.",
    {"plan": _plan, "move": _move_action, "find": _find_actions},
)
TASKS = Tool(
    "tasks",
    "A pool of tasks that agents share. Claim one before working on it.",
    {
        "create": _create_task,
        "claim": _claim,
        "renew": _renew,
        "move": _move_task,
        "get": _get_task,
        "list": _list_tasks,
    },
)
BALLOTS = Tool(
    "ballots",
    "Decide something by a vote of named agents.",
    {"open": _open_ballot, "vote": _vote, "get": _get_ballot, "list": _list_ballots},
)
