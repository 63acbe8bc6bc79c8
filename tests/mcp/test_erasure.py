"""No tool erases by default, by any route."""

import pytest

from grainmesh_api.schema import TYPES
from tests.support.grains import ONE_OF_EACH, belief
from tests.support.mcp import http_server, model_of, over_http

CONSENT = ONE_OF_EACH["consent"]
CASCADE = {"mode": "consent_cascade", "scope": "lineage"}
BALLOT = {"op": "open", "claim": "x", "voters": ["ann"]}


@pytest.fixture(scope="module")
def by_default(store):
    with http_server(store) as url, model_of(over_http(url)) as model:
        yield model


@pytest.fixture
def careful(by_default, ns):
    return by_default.within(ns)


def test_every_route_is_refused_and_is_open_with_the_switch(careful, http, ns):
    free = http.within(ns)
    consent, other = (careful.add("consent", **CONSENT) for _ in range(2))
    resting = free.fact(processing_basis=consent, invalidation_policy=CASCADE)
    plain = careful.fact("ann")
    action = careful("actions", op="plan", tool_name="x")
    withdrawal = {"type": "consent"}
    withdrawal["fields"] = CONSENT | {"is_withdrawal": True, "prior_consent": consent}
    shorter = {"valid_to": 1000, "supersession_justification": "x"}
    cascading = {"invalidation_policy": CASCADE}
    delayed = {"mode": "timed", "locked_until": 1, "fallback_mode": "consent_cascade"}
    writes = [
        {"kind": "forget", "hash": plain},
        {"kind": "add", **withdrawal},
        {"kind": "supersede", "hash": consent, "fields": shorter},
        {"kind": "supersede", "hash": resting, "fields": {"processing_basis": other}},
        {"kind": "supersede", "hash": plain, "fields": cascading | {"processing_basis": other}},
    ]
    ballots = [free("ballots", **BALLOT, write=write)["ballot"] for write in writes]
    before = careful.found(k=100)
    for tool, arguments in [
        ("forget", {"op": "grain", "hash": plain}),
        ("forget", {"op": "subject", "name": "ann"}),
        ("remember", withdrawal),
        ("remember", {"grains": [withdrawal]}),
        ("remember", {"primitive": "fact", "fields": belief(**cascading)}),
        ("remember", {"primitive": "task", "fields": {"description": "x", **cascading}}),
        ("supersede", {"hash": consent, "changes": shorter}),
        ("supersede", {"hash": plain, "changes": cascading}),
        ("supersede", {"hash": plain, "changes": {"invalidation_policy": delayed}}),
        ("supersede", {"hash": plain, "changes": cascading, "primitive": "decision"}),
        ("supersede", {"hash": resting, "changes": {"processing_basis": other}}),
        ("actions", {"op": "move", **action, "status": "executing", "fields": cascading}),
        *(("ballots", BALLOT | {"write": write}) for write in writes),
        *(("ballots", {"op": "vote", "ballot": b, "agree": True, "voter": "ann"}) for b in ballots),
    ]:
        assert careful.refusal(tool, **arguments)["reason"] == "ERR_ERASURE_OFF", arguments
    for name in ("invalidation_policy", TYPES["belief"].fields["invalidation_policy"].key):
        disguised = careful.refusal("supersede", hash=plain, changes={"extra": {name: CASCADE}})
        assert name in disguised["error"]
    assert careful.found(k=100) == before
    assert "forget" not in careful.tools()

    against = careful("ballots", op="vote", ballot=ballots[1], agree=False, voter="ann")
    assert against["state"] == "failed"
    free("ballots", op="vote", ballot=ballots[0], agree=True, voter="ann")
    free("remember", **withdrawal)
    assert free("get", hashes=[plain, resting])["grains"] == []


def test_what_erases_nothing_goes_through(careful):
    note = careful.add("event", content="What is consent_cascade?")
    write = {"kind": "supersede", "hash": note, "fields": {"content": "Answered"}}
    ballot = careful("ballots", **BALLOT, write=write)["ballot"]
    assert careful("ballots", op="vote", ballot=ballot, agree=True, voter="ann")["written"]
    careful("feedback", hash=note, success=True)
    members = [note, careful.fact(), careful.fact()]
    careful("remember", primitive="hyperedge", fields={"label": "x", "members": members})
    careful("tasks", op="create", description="x")
    task = careful("tasks", op="claim", agent="ann")["task"]["hash"]
    careful("tasks", op="renew", task=task, agent="ann")
    careful("tasks", op="move", task=task, status="completed", agent="ann")
    assert "Answered" in careful.text("assemble_context", query="answered")
