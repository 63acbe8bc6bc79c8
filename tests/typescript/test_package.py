"""Packs the TypeScript client, installs it elsewhere, and runs its tests and its page there."""

import json
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime

import pytest

import grainmesh
from grainmesh_api import limits
from grainmesh_api.channel import PUBLIC_SERVICES
from grainmesh_bench.interfaces import npm
from grainmesh_bench.interfaces.through import typescript
from grainmesh_router.standalone import serve
from tests.support.certificates import Secrets
from tests.support.grains import ADDRESS, belief

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="npm is not on PATH")

NUMBERS = {"big": 2**63 - 1, "bigger": 2**64 - 1, "low": -(2**63), "int": 1, "float": 1.0}
NUMBERS |= {"huge": 1e300, "zero": -0.0, "more": [None, True, b"x", 0.5, -200, 2**40, [], {}]}

# clients/typescript/test/grains.test.ts has the same grains.
ONE_OF_EACH = {
    "belief": belief(importance=1.0, tags=["pii:name"], place="caf\u00e9"),
    "event": {"content": "Hello", "tags": [], "valid_to": "2026-01-15T10:00Z"},
    "state": {"context": NUMBERS},
    "workflow": {"nodes": ["a", "b"], "edges": [{"src": "a", "dst": "b", "max_cycles": 2}]},
    "action": {"tool_name": "search", "input": {"q": "rain"}, "content": 72.0},
    "observation": {"observer_id": "probe", "observer_type": "thermometer"},
    "goal": {
        "description": "Ship",
        "deadline": datetime(1970, 1, 2, tzinfo=UTC),
        "delegation_depth": 0,
    },
    "reasoning": {"premises": [ADDRESS], "random_seed": 2**63 - 1},
    "consensus": {
        "participating_observers": ["did:key:a"],
        "threshold": 1,
        "agreement_count": 1,
        "dissent_count": 0,
    },
    "consent": {"subject_did": "did:key:a", "grantee_did": "did:key:b", "scope": ["store"]},
}


def run(project, *command, **variables):
    done = subprocess.run(
        command,
        cwd=project,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("served"), port=0, embedder="none") as address:
        yield address


@pytest.fixture(scope="module")
def project(tmp_path_factory, address):
    """With the tests and the page's examples, compiled against the package's declarations."""
    project = npm.install(folder := tmp_path_factory.mktemp("typescript"))
    shutil.copytree(npm.CHECKOUT / npm.PACKAGE / "test", project, dirs_exist_ok=True)
    page = (npm.CHECKOUT / "docs/typescript.md").read_text("utf-8")
    examples = "\n".join(re.findall(r"```ts\n(.*?)```", page, re.DOTALL))
    (project / "page.ts").write_text(examples.replace("127.0.0.1:7410", address))
    tools = folder / npm.PACKAGE / "node_modules"
    options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2025"]
    options += ["--lib", "es2025", "--types", "node", "--typeRoots", tools / "@types"]
    run(project, tools / ".bin/tsc", *options, *project.glob("*.ts"))
    return project


def test_the_pages_examples_run_and_the_process_ends_unasked(project, address):
    run(project, "node", "page.js")
    with grainmesh.connect(address) as db:
        assert db.count(type="consensus") == 1


def test_the_clients_own_tests(project, address, embedded, tmp_path):
    secrets, other = (Secrets.made_in(tmp_path / name) for name in ("secrets", "other"))
    guards = {"tls": secrets.tls, "admin_token": secrets.token}
    with serve(tmp_path / "guarded", port=0, embedder="none", **guards) as guarded:
        given = {
            "address": address,
            "guarded": {
                "address": guarded,
                "token": secrets.token,
                "ca": str(secrets.ca),
                "otherCa": str(other.ca),
            },
            "addresses": {
                name: embedded.add(name, fields | {"created_at": 9}, namespace="python")
                for name, fields in ONE_OF_EACH.items()
            },
            "maxMessageBytes": limits.MAX_MESSAGE_BYTES,
            "services": {each.full_name: list(each.methods_by_name) for each in PUBLIC_SERVICES},
        }
        command = [
            "node",
            "--test",
            "--test-reporter=tap",
            "--test-timeout=120000",
            *project.glob("*.test.js"),
        ]
        report = run(project, *command, GRAINMESH_TEST=json.dumps(given))
    written = sum(
        len(re.findall(r'\btest\("', f.read_text("utf-8"))) for f in project.glob("*.test.ts")
    )
    assert f"# pass {written}\n" in report


def test_the_benchmark_drives_it(project, address):
    with typescript.running_in(project, address) as caller:
        assert len({caller.add("bench", "one"), *caller.batch("bench", ["two", "three"])}) == 3
        assert caller.recall("bench", "two") == ["two"]
