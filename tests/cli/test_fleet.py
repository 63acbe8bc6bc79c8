"""The commands for ballots, actions, goals and tasks."""

import json
import re
from typing import get_args

import pytest

from grainmesh.cli.fleet import actions, goals, tasks
from grainmesh.cli.governance import protection
from grainmesh.cli.times import DURATION, duration_text
from grainmesh_api import fleet, governance
from tests.support.grains import ADDRESS, ONE_OF_EACH
from tests.support.processes import run_here

BELIEF = ("add", "belief", "subject=john", "relation=likes", "object=coffee")
VOTERS = ("--voter", "ann", "--voter", "bob", "--voter", "cy")
HOSTILE = "\x1b[2J[bold]\u202e"
TERMINAL = {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "xterm"}


def address(result):
    [printed] = result.ok().split()
    return printed


def test_a_ballot_carries_a_change_past_a_quorum_policy(cli):
    policy = {"mode": "quorum", "authorized": ["ann", "bob", "cy"], "threshold": 2}
    old = address(cli(*BELIEF, json.dumps({"invalidation_policy": policy})))
    cli("supersede", old, "object=42").refusal()
    ballot = address(cli("ballot", "open", "switch", *VOTERS, "--supersede", old, "-fobject=42"))
    assert re.search(f"open +switch.*{ballot}", cli("ballot", "list").ok(), re.S)
    assert "still open" in cli("ballot", "wait", ballot, "--timeout", "1ms").refusal()
    assert "--as" in cli("ballot", "vote", ballot, "yes").refusal()
    assert "1 yes, 0 no; it takes 2 of 3" in cli("ballot", "vote", ballot, "yes", "--as=ann").ok()
    assert "voted already" in cli("ballot", "vote", ballot, "no", "--as=ann").refusal()
    cli("ballot", "vote", ballot, "no", "--reason=too soon", env={"GRAINMESH_IDENTITY": "bob"}).ok()
    decided = cli("ballot", "vote", ballot, "yes", "--as=cy", "--json").json()

    assert cli("get", decided["written"], "--json").json()["fields"]["object"] == "42"
    assert decided["outcome"] in cli("ballot", "wait", ballot).ok()
    assert re.search(r"yes +ann\nyes +cy\nno +bob +too soon\n$", cli("ballot", "show", ballot).ok())
    [listed] = cli("ballot", "list", "--decided", "--json").json()
    assert listed == cli("ballot", "show", ballot, "--json").json()
    assert listed["proposal"]["fields"]["content"] == "switch"
    assert cli("ballot", "list", "--json").json() == []

    forged = address(cli("add", "consensus", json.dumps(ONE_OF_EACH["consensus"]), "tallied=true"))
    assert "consensus, tallied by the store" in cli("get", decided["outcome"]).ok()
    assert "consensus, not tallied" in cli("get", forged).ok()
    assert re.findall("^(?:not )?tallied", cli("recall", "--type=consensus").ok(), re.M) == [
        "not tallied",
        "tallied",
    ]


def test_a_ballot_carries_the_other_writes(cli):
    def carried(*write):
        ballot = address(cli("ballot", "open", "--voter=ann", *write))
        assert "carries {" in cli("ballot", "list").ok()
        return cli("ballot", "vote", ballot, "yes", "--as=ann", "--json").json()["written"]

    added = carried("--add=event", "-f", "content=go")
    carried("--set-status", added, "verified")
    assert cli("get", added, "--json").json()["verification_status"] == "verified"
    late = address(cli("ballot", "open", "--voter=ann", "--supersede", added, "-fcontent=stop"))
    carried("--forget", added)
    assert "has no grain" in cli("get", added).refusal()

    cli("ballot", "vote", late, "yes", "--as=ann").ok()
    waited = cli("ballot", "wait", late)
    assert waited.code == 1 and re.search("state +passed.*write refused +ERR_", waited.out, re.S)


def test_waiting_for_a_ballot_that_fails_gives_exit_1(cli):
    ballot = address(cli("ballot", "open", '{"n": 1}', *VOTERS, "--duration=20ms"))
    waited = cli("ballot", "wait", ballot, "--json")
    found = json.loads(waited.out)
    assert (waited.code, found["state"]) == (1, "failed")
    assert found["proposal"]["fields"]["context"]["claim"] == {"n": 1}


def test_a_wait_that_could_never_end_is_refused(tmp_path):
    ballot = address(run_here("ballot", "open", "ship", *VOTERS, "--data", tmp_path))
    assert "nobody can vote" in run_here("ballot", "wait", ballot, "--data", tmp_path).refusal()


def test_a_ballot_is_shown_after_its_grains_are_erased(cli):
    ballot = address(cli("ballot", "open", "promote john", *VOTERS))
    cli("ballot", "vote", ballot, "yes", "--as=ann").ok()
    cli("forget-subject", "ann", "--mentions", "--yes").ok()
    assert re.search(r"claim +\(erased.*yes +\(erased\)", cli("ballot", "show", ballot).ok(), re.S)


def test_the_last_failure_comes_with_its_reasons(cli):
    why = address(cli(*BELIEF))
    planned = address(cli("action", "plan", "deploy", "--resource=svc/api", "--because", why))
    other = address(cli("action", "plan", "backup", "--resource=svc/db", 'input={"full": true}'))
    assert "cannot move to confirmed" in cli("action", "move", planned, "confirmed").refusal()
    running = address(cli("action", "move", planned, "executing"))
    failed = address(cli("action", "move", running, "failed", "error=timed out"))

    last = ("action", "last", "--status=failed", "--resource")
    assert re.search("timed out.*because.*john likes coffee", cli(*last, "svc/api").ok(), re.S)
    record = cli(*last, "svc/api", "--json").json()
    assert (record["grain"]["hash"], [g["hash"] for g in record["because"]]) == (failed, [why])
    assert cli(*last, "svc/db", "--json")[:2] == (1, "null\n")

    def listed(*args):
        return [record["grain"]["hash"] for record in cli("action", *args, "--json").json()]

    assert listed("list") == listed("unconfirmed", "--include-failed") == [failed, other]
    assert listed("list", "--limit=1") == listed("list", "--tool=deploy") == [failed]
    assert listed("unconfirmed") == listed("list", "--status=planned") == [other]
    assert listed("list", "--before=2020-01-01T00:00Z") == listed("list", "--before=1000") == []
    assert re.search(f"^failed .*{failed}.*^planned ", cli("action", "list").ok(), re.S | re.M)


def test_a_task_waits_for_its_goal_and_goes_to_one_agent(cli):
    goal = address(cli("goal", "create", "approve", "evidence_required=1"))
    task = address(cli("task", "create", "ship", "--queue=ops", "--depends-on", goal))
    claim = ("task", "claim", "--queue=ops")
    assert cli(*claim, "--as=ann")[:2] == (1, "")
    assert "evidence" in cli("goal", "move", goal, "satisfied").refusal()
    met = address(cli("goal", "move", goal, "satisfied", "--evidence", address(cli(*BELIEF))))
    assert cli("goal", "show", goal, "--json").json()["hash"] == met
    assert [g["hash"] for g in cli("goal", "list", "--state=satisfied", "--json").json()] == [met]

    assert "--as" in cli(*claim).refusal()
    held = cli(*claim, "--as=ann", "--lease=1h", "--json").json()
    assert "is taken" in cli("task", "claim", task, "--as=bob").refusal()
    assert address(cli("task", "renew", held["hash"], "--as=ann", "--lease=1d")) == held["hash"]
    assert cli("task", "show", task, "--json").json()["lease_until"] > held["lease_until"]
    assert re.search("assigned_agent +ann.*The lease ends", cli("task", "show", task).ok(), re.S)
    cli("task", "move", held["hash"], "completed", "--as=bob").refusal()
    done = address(cli("task", "move", held["hash"], "completed", "--as=ann"))
    assert [grain["hash"] for grain in cli("task", "list", "--json").json()] == [done]
    assert re.search("^completed +ship", cli("task", "list", "--queue=ops").ok(), re.M)
    assert cli("task", "list", "--status=pending").ok() == ""


def test_stored_text_does_not_act_on_the_terminal(cli):
    ballot = address(cli("ballot", "open", HOSTILE, "--voter", HOSTILE, "--voter=bob"))
    cli("ballot", "vote", ballot, "yes", "--reason", HOSTILE, "--as", HOSTILE).ok()
    cli("action", "plan", HOSTILE, "--because", ballot).ok()
    task = address(cli("task", "create", HOSTILE))
    for command in (
        ("ballot", "show", ballot),
        ("ballot", "list"),
        ("action", "last"),
        ("action", "list"),
        ("task", "show", task),
        ("task", "list"),
        ("journal", "read"),
        ("subject-report", HOSTILE),
    ):
        shown = cli(*command, env=TERMINAL).ok()
        assert r"\x1b[2J[bold]\u202e" in shown, command
        assert "\x1b[2J" not in shown and "\u202e" not in shown, command


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--add=event", "--forget", ADDRESS], "only one of"),
        (["--add=event"], "--field is needed"),
        (["-f", "content=x"], "--field is needed"),
        (["--duration=10"], "is not a duration"),
        (["--duration=0s"], "is not a duration"),
        (["--duration=-5m"], "is not a duration"),
        (["--deadline=tomorrow"], "deadline"),
        (["--threshold=4"], "from 1 to the number of voters"),
        (["--as="], "must not be empty"),
    ],
)
def test_bad_ballots_are_refused(tmp_path, options, message):
    assert (
        message in run_here("ballot", "open", "x", *VOTERS, *options, "--data", tmp_path).refusal()
    )


def test_durations():
    given = ["500ms", "1.5s", "1h30m", "30d"]
    assert [DURATION.convert(text, None, None) for text in given] == [0.5, 1.5, 5400, 2_592_000]
    assert duration_text(90_061) == "1d1h1m1s"


def test_the_choices_are_those_of_the_api():
    """The commands spell them out, since importing the API would slow --help."""
    assert actions.STATUSES.choices == get_args(fleet.ActionStatus)
    assert goals.STATES.choices == get_args(fleet.GoalState)
    assert tasks.MOVES.choices == get_args(fleet.TaskMove)
    assert protection.STATUSES.choices == get_args(governance.Verification)
