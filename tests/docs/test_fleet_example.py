"""examples/fleet.py tells its story, and the store bears it out."""

import os
import re
import subprocess
import sys
from pathlib import Path

import grainmesh
from tests.support.hosted_cluster import hosted_cluster

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "fleet.py"
STORY = [
    "dora: claimed 'build v2' for a second, and dies",
    r"(ann|bob|cy): claimed 'build v2'",
    "the deploy failed: it ran out of its 5 connections",
    "proposes to retry with 20 connections",
    "recalls that it ran out of its 5 connections, trusting '5 were enough in staging'",
    "claimed 'deploy v2 again'",
    "deployed with 20 connections",
    "'build v2' went pending > in_progress dora > pending > in_progress (ann|bob|cy) > completed",
    "the ballot passed by 2 to [01]",
    r"entries verify\n$",
]


def story(*options, **environment):
    command = [sys.executable, EXAMPLE, *options]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    assert re.search(".*".join(STORY), done.stdout, re.S), done.stdout
    return done.stdout


def test_it_runs_by_itself_and_leaves_nothing(tmp_path):
    story(TMPDIR=str(tmp_path))
    assert not any(tmp_path.iterdir())


def test_a_cluster_holds_what_it_tells(tmp_path):
    with hosted_cluster(tmp_path) as cluster, grainmesh.connect(cluster.address) as db:
        told = story("--server", cluster.address)
        here = {"namespace": re.search(r"namespace (\S+)", told)[1]}
        [ballot] = db.ballots.list(decided=True, **here)
        assert ballot.outcome in told and db.get(ballot.outcome, **here).tallied
        retry = [grain.fields for grain in db.history(ballot.written, **here)]
        assert [task["task_status"] for task in retry] == ["pending", "in_progress", "completed"]
        confirmed, failed = db.actions.find(resource="svc/api", **here)
        assert failed.grain.fields["action_status"] == "failed"
        assert confirmed.grain.fields["action_status"] == "confirmed"
        assert confirmed.because == [failed.grain]
        assert {"planner", "dora", "ann", "bob"} <= {e.actor for e in db.journal.read(**here)}
