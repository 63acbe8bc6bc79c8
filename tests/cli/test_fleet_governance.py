"""The commands for protection, consent, erasure and audit."""

import json
import os
import re

import pytest

from tests.support.nodes import wait_until
from tests.support.processes import finish, run_here, start

BELIEF = ("add", "belief", "subject=john", "relation=likes", "object=coffee")


def address(result):
    [printed] = result.ok().split()
    return printed


def policy(mode):
    return json.dumps({"invalidation_policy": {"mode": mode}})


def test_a_soft_lock_needs_a_justification(cli):
    grain = address(cli(*BELIEF, policy("soft_locked")))
    for command in (("set-status", grain, "retracted"), ("forget", grain)):
        assert "justification" in cli(*command).refusal()
        cli(*command, "--justification=it was wrong").ok()
    changes = [c for entry in cli("journal", "read", "--json").json() for c in entry["changes"]]
    assert [c["kind"] for c in changes if c["hash"] == grain] == ["added", "verified", "forgotten"]


def test_a_consent_allows_until_it_is_withdrawn(cli):
    terms = ("ann", "bot", "--scope=store")
    consent = address(cli("consent", "grant", *terms, "--scope=share", "--purpose=support"))
    resting = address(cli(*BELIEF, f"processing_basis={consent}"))
    assert cli("consent", "check", *terms, "--purpose=support").ok() == f"allowed by {consent}\n"
    assert cli("consent", "check", *terms, "--purpose=ads") == (1, "not allowed\n", "")
    assert "give --yes" in cli("consent", "withdraw", consent).refusal()
    cli("get", resting).ok()

    cli("consent", "withdraw", consent, "--yes").ok()
    cli("get", resting).refusal()
    cli("consent", "grant", *terms, "--valid-from=2999-01-01T00:00Z").ok()
    checked = cli("consent", "check", *terms, "--purpose=support", "--json")
    assert (checked.code, json.loads(checked.out)) == (1, {"allowed": False, "consent": None})


def test_a_subject_is_erased_but_for_what_a_hold_keeps(cli):
    plain, held = address(cli(*BELIEF)), address(cli(*BELIEF, policy("hold")))
    elsewhere = address(cli(*BELIEF, "-n", "other"))
    derived = address(cli("add", "reasoning", "conclusion=awake", f'premises=["{plain}"]'))
    report = cli("subject-report", "john", "--all-namespaces", "--json").json()
    assert {grain["hash"] for grain in report["grains"]} == {plain, held, elsewhere}
    assert "Found 2 grains" in cli("subject-report", "john").ok()
    assert "not both" in cli("forget-subject", "x", "--all-namespaces", "-n", "default").refusal()

    unasked = cli("forget-subject", "john", stdin="y\n")
    assert re.search("Erase 1 grain on 'john'.*give --yes", unasked.refusal())
    shown = cli("forget-subject", "john", "--yes").ok()
    assert re.search(f"Erased:\n{plain}.*Kept.*{held}  default  hold\n.*{derived}", shown, re.S)

    lift = ("lift-hold", held, "--reason=the case is closed")
    assert "--as" in cli(*lift).refusal()
    assert "the case is closed" in cli("get", address(cli(*lift, "--as=admin"))).ok()
    erasure = cli("forget-subject", "john", "--all-namespaces", "-y", "--json").json()
    assert (sorted(erasure["erased"]), erasure["kept"]) == (sorted([held, elsewhere]), [])


@pytest.mark.parametrize(("answer", "code", "left"), [(b"y\n", 0, 0), (b"\n", 1, 1)])
def test_a_terminal_is_asked(tmp_path, answer, code, left):
    store = ("--data", tmp_path, "--embedder=none")
    run_here(*BELIEF, *store).ok()
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, answer)
        result = finish(start("drop-namespace", "default", *store, "--json", stdin=terminal))
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert "Erase the namespace 'default' with its 1 grain, for good? [y/N]" in result.err
    assert (result.code, len(run_here("namespaces", *store, "--json").json())) == (code, left)
    assert code or len(result.json()["erased"]) == 1


def test_a_namespace_is_dropped_alone(cli):
    for name in ("a", "b"):
        cli(*BELIEF, "-n", name).ok()
    assert "give --yes" in cli("drop-namespace", "a").refusal()
    assert "Erased 1 grain" in cli("drop-namespace", "a", "--yes").ok()
    assert [found["name"] for found in cli("namespaces", "--json").json()] == ["b"]


def test_expiries_are_set_shown_and_cleared(cli):
    old = address(cli(*BELIEF))
    assert "give --yes" in cli("expiry", "set", "event=30d").refusal()
    assert "is not a duration" in cli("expiry", "set", "event=30", "-y").refusal()
    assert "is not TYPE=DURATION" in cli("expiry", "set", "event", "-y").refusal()
    shown = cli("expiry", "set", "event=30d", "state=90m", "-y").ok()
    assert re.search("event +30d\nstate +1h30m", shown)
    assert cli("expiry", "show", "--json").json() == {"event": 2_592_000, "state": 5_400}
    assert cli("expiry", "set", "belief=1s", "-y", "--json").json() == {"belief": 1}
    wait_until(lambda: "has no grain" in cli("get", old).err)
    assert cli("expiry", "clear", "--json").json() == {}


def test_the_journal_names_each_writer(cli, tmp_path):
    old = address(cli(*BELIEF, "--as=ann"))
    new = address(cli("supersede", old, "object=tea", env={"GRAINMESH_IDENTITY": "bob"}))
    cli("forget", new, "--as=cy", env={"GRAINMESH_IDENTITY": "bob"}).ok()
    (file := tmp_path / "in.jsonl").write_text(
        '{"type": "event", "fields": {"content": "hello"}}\n'
    )
    cli("import", file, "--as=di").ok()
    cli(*BELIEF).ok()
    entries = cli("journal", "read", "--json").json()
    assert [entry["actor"] for entry in entries] == ["ann", "bob", "cy", "di", ""]
    page = ("journal", "read", "--after", entries[1]["seq"], "--limit=1")
    assert re.fullmatch(rf" +\d+ +\S+Z +'cy' +forgotten +{new}.*\n", cli(*page).ok())
    cli("forget-subject", "cy", "--yes").ok()
    assert "(erased)" in cli(*page).ok()


def test_a_journal_is_verified_against_a_saved_head(cli):
    cli(*BELIEF).ok()
    head = address(cli("journal", "head"))
    cli(*BELIEF).ok()
    assert "is sound" in cli("journal", "verify", "--head", head).ok()
    assert cli("journal", "verify", "--json").json()["entries"] == 2
    for other, problem in (("1:" + "0" * 64, "rewritten"), ("9:" + "0" * 64, "ends at change 2")):
        result = cli("journal", "verify", "--head", other)
        assert result.code == 1 and problem in result.out and "does not verify" in result.err
    assert "not a journal's head" in cli("journal", "verify", "--head=x").refusal()
