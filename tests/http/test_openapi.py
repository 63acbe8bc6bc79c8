"""The OpenAPI document tells the truth, of requests that are made up and of those that succeed."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest

from grainmesh_router.gateway.operations import OPERATIONS
from tests.support.grains import ONE_OF_EACH, belief, item
from tests.support.guarded import ANN
from tests.support.web import web_server

HERE = Path(__file__).parent
TOKEN = "t" * 32
BARE = """scan count changes flush describe list-namespaces list-tokens list-quotas list-ballots
    find-actions get-expiry read-journal get-journal-head verify-journal list-conflicts get-decay"""


@pytest.fixture
def guarded(tmp_path):
    with web_server(tmp_path / "data", admin_token=TOKEN) as web:
        yield web


def test_schemathesis_finds_no_fault(guarded, tmp_path):
    """GRAINMESH_FUZZ has options for a longer run, such as `--max-examples 50`."""
    options = os.environ.get("GRAINMESH_FUZZ", "--phases fuzzing --max-examples 3").split()
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "--config-file",
        HERE / "schemathesis.toml",
    ]
    command += ["run", f"{guarded.url}/api/openapi.json", "-H", f"Authorization: Bearer {TOKEN}"]
    command += ["--seed", "1", "--report-har-path", "run.har", "--no-color", *options]
    paths = os.pathsep.join([str(HERE.parents[1]), *filter(None, sys.path)])
    env = os.environ | {"PYTHONPATH": paths, "NO_PROXY": "*"}
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

    # A run whose requests were all refused at the door would pass too.
    entries = json.loads((tmp_path / "run.har").read_text("utf-8"))["log"]["entries"]
    urls = [entry["request"]["url"] for entry in entries if entry["response"]["status"] == 200]
    assert len({url.partition("?")[0].rpartition("/")[2] for url in urls}) >= 20
    assert guarded.http.get("/api/status").is_success


def test_calls_that_succeed_fit_the_document(guarded):
    document, called = guarded.http.get("/api/openapi.json").json(), set()

    def check(part, value):
        schema = part["content"]["application/json"]["schema"]
        jsonschema_rs.validate(schema | {"components": document["components"]}, value)

    def ask(call, /, **body):
        operation = OPERATIONS.get(("namespaces" not in body, call)) or OPERATIONS[False, call]
        reply = guarded.ask(call, body, "tour" if operation.namespaced else None)
        described = document["paths"][operation.path]["post"]
        assert described["description"]
        check(described["requestBody"], body)
        check(described["responses"]["200"], reply)
        called.add(operation.path)
        return reply

    grains = [item(name, **fields) for name, fields in ONE_OF_EACH.items()]
    named = dict(zip(ONE_OF_EACH, ask("batch-add", grains=grains)["hashes"], strict=True))
    old = ask("add", **belief(object="milk", user_id="john", vector=[1, 0]))
    new = ask("supersede", **old, changes={"object": "tea"})
    blob = ask("get", **new, view="blob")["grain"]["blob"]
    assert ask("put-blob", blob=blob) == new and base64.b64decode(blob)
    assert ask("get-many", hashes=[new["hash"]])["grains"]
    for call in ("history", "list-links"):
        assert next(iter(ask(call, **new).values()))
    assert ask("recall", query="tea", explain=True)["hits"]
    assert ask("recall", query="tea", namespaces=["tour"])["hits"]
    assert ask("import", transfers=ask("export")["transfers"])["present"]
    assert ask("query", query="RECALL beliefs")["matches"]
    assert ask("walk", start=["john"])["edges"] and ask("list-triples", subject="john")["grains"]
    assert ask("find-path", source="john", target="tea")["edges"]

    ballot = ask("open-ballot", claim="ship", voters=[ANN, "did:key:bob"])["ballot"]["id"]
    made = ask("create-token", principal=ANN, verbs=["vote"], prefixes=[""], quota={"grains": 99})
    as_ann, vote = {"Authorization": f"Bearer {made['secret']}"}, {"ballot": ballot, "agree": True}
    own = ask("get-own-token")["token"]["principal"]
    guarded.ask("cast-vote", vote, "tour", as_ann)
    assert ask("get-ballot", ballot=ballot)["ballot"]["agreeing"]
    alone = ask("open-ballot", about=new["hash"], voters=[own])["ballot"]["id"]
    assert ask("cast-vote", ballot=alone, agree=True)["ballot"]["state"] == "passed"
    ask("revoke-token", id=made["token"]["id"])
    ask("set-quota", name="other", quota={"grains": 9})
    ask("move-action", **ask("plan-action", tool_name="deploy"), status="executing")
    ask("move-goal", **ask("create-goal", description="ship"), state="suspended")
    ask("create-task", description="test")
    task = ask("claim-task")["claim"]["hash"]
    ask("renew-lease", task=task)
    assert ask("get-task", task=task)["task"]["lease_until"]
    ask("move-task", task=task, status="completed")

    entity = ask("promote", **ask("add", **belief(subject="ann")), primitive="entity")
    ask("add-aliases", **entity, aliases=["annie"])
    assert ask("resolve-entity", name="annie")["entity"]
    ask("add-hyperedge", label="trio", members=[named[n] for n in ("belief", "event", "state")])
    assert ask("list-hyperedges", hash=named["event"])["hyperedges"]
    ask("give-feedback", **new, success=True)
    ask("get-worth", **new)
    ask("find-reasoning", vector=[1, 0])
    ask("set-decay", half_lives={"fact": 3600}, strength=0.5)

    ask("set-verification", **new, status="verified")
    consent = ONE_OF_EACH["consent"]
    who = {"subject": consent["subject_did"], "grantee": consent["grantee_did"]}
    assert ask("check-consent", **who, scope=consent["scope"][0])["consent"]
    ask("withdraw-consent", hash=named["consent"])
    ask("lift-hold", **ask("add", **belief(invalidation_policy={"mode": "hold"})), reason="over")
    ask("set-expiry", seconds={"state": 60})
    assert ask("report-subject", subject="john")["grains"]
    ask("put-states", states=[{"fields": {"entity_id": "key", "context": {"step": 1}}}])
    for call in BARE.split():
        ask(call)
    ask("forget", **old)
    assert ask("forget-subject", subject="john")["erased"]
    ask("drop-namespace")
    ask("purge")
    assert len(called) >= 68
