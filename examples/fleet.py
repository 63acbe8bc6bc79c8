"""Four agents, each a process, release a service. They share nothing but the store.

    python examples/fleet.py                            # on a temporary server of its own
    python examples/fleet.py --server 127.0.0.1:7410    # on `grainmesh serve` or `cluster up`

One agent dies while it holds a task, and another takes that over. The deploy fails. The agents
recall why and vote on a retry, which the ballot itself puts into the pool when it passes.
"""

import argparse
import multiprocessing
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import grainmesh
from grainmesh import Ballot, CarriedWrite, Claim

SERVICE = "svc/api"
CREW = ["ann", "bob", "cy"]
CAUTIOUS = "cy"
CONNECTIONS_NEEDED = 20  # which the agents only learn by failing
PATIENCE_S = 60


def say(who: str, what: str) -> None:
    # One write, so that the lines of several processes do not mix.
    print(f"{who:>8}: {what}\n", end="", flush=True)


class Agent:
    def __init__(self, db: grainmesh.Client, name: str, namespace: str, goal: str) -> None:
        self.db = db.acting_as(name)  # its claims, its votes and the journal carry this name
        self.name = name
        self.namespace = namespace
        self.goal = goal
        self.voted: set[str] = set()

    def run(self) -> None:
        give_up_at = time.monotonic() + PATIENCE_S
        while not self.is_released():
            if time.monotonic() > give_up_at:
                sys.exit(f"{self.name} gave up")
            for ballot in self.db.ballots.list(namespace=self.namespace):
                if ballot.id not in self.voted:
                    self.vote(ballot)
            # Of all the agents that ask at once, the store gives a task to one.
            if claim := self.db.tasks.claim(namespace=self.namespace):
                self.work(claim)
            else:
                time.sleep(0.05)

    def is_released(self) -> bool:
        goal = self.db.goals.get(self.goal, namespace=self.namespace)
        return bool(goal.fields["goal_state"] == "satisfied")

    def work(self, claim: Claim) -> None:
        task = self.db.get(claim.hash, namespace=self.namespace).fields
        say(self.name, f"claimed {task['description']!r}")
        if "connections" in task:
            self.deploy(claim, task)
        else:
            self.db.tasks.move(claim, "completed", namespace=self.namespace)

    def deploy(self, claim: Claim, task: dict[str, Any]) -> None:
        db, namespace, connections = self.db, self.namespace, task["connections"]
        action = db.actions.plan(
            "deploy",
            resource=SERVICE,
            because=task["because"],
            fields={"input": {"connections": connections}},
            namespace=namespace,
        )
        action = db.actions.move(action, "executing", namespace=namespace)
        if connections >= CONNECTIONS_NEEDED:
            action = db.actions.move(action, "confirmed", namespace=namespace)
            say(self.name, f"deployed with {connections} connections")
            db.tasks.move(claim, "completed", namespace=namespace)
            db.goals.move(self.goal, "satisfied", evidence=[action], namespace=namespace)
        else:
            error = f"ran out of its {connections} connections"
            action = db.actions.move(action, "failed", fields={"error": error}, namespace=namespace)
            say(self.name, f"the deploy failed: it {error}")
            db.tasks.move(claim, "cancelled", reason=error, namespace=namespace)
            self.propose_retry(action, connections * 4)

    def propose_retry(self, failure: str, connections: int) -> None:
        retry = {
            "description": "deploy v2 again",
            "task_status": "pending",
            "connections": connections,
            "because": [failure],
        }
        proposal = f"retry with {connections} connections"
        say(self.name, f"proposes to {proposal}")
        # The task is added in the same step as the deciding vote, and never if the ballot fails.
        self.db.ballots.open(
            proposal,
            voters=CREW,
            threshold=2,
            about=failure,
            write=CarriedWrite.add("goal", retry),
            duration=PATIENCE_S,
            namespace=self.namespace,
        )

    def vote(self, ballot: Ballot) -> None:
        db, namespace = self.db, self.namespace
        self.voted.add(ballot.id)
        # One call gives the failure, whoever met it, with the grains that led to it.
        failure = db.actions.explain(resource=SERVICE, status="failed", namespace=namespace)
        assert failure
        error, [premise] = failure.grain.fields["error"], failure.because
        say(self.name, f"recalls that it {error}, trusting {premise.fields['conclusion']!r}")

        agree = self.name != CAUTIOUS
        reason = "the cause is known" if agree else "it needs a load test first"
        try:
            ballot = db.ballots.vote(ballot, agree=agree, reason=reason, namespace=namespace)
        except grainmesh.Conflict:
            say(self.name, "is too late to vote")
            return
        outcome = f", and the ballot has {ballot.state}" if ballot.outcome else ""
        say(self.name, f"votes {'yes' if agree else 'no'}: {reason}{outcome}")


def live(server: str, name: str, namespace: str, goal: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent ends its agents
    with grainmesh.connect(server) as db:
        Agent(db, name, namespace, goal).run()


def claim_and_die(server: str, name: str, namespace: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with grainmesh.connect(server) as db:
        claim = db.tasks.claim(agent=name, lease=1, namespace=namespace)
        assert claim
        task = db.get(claim.hash, namespace=namespace).fields
        say(name, f"claimed {task['description']!r} for a second, and dies")
        os.kill(os.getpid(), signal.SIGKILL)


def plan(db: grainmesh.Client, namespace: str) -> tuple[str, str]:
    """The goal, and the first of its tasks."""
    goal = db.goals.create("release v2", namespace=namespace)
    premise = db.add("reasoning", {"conclusion": "5 were enough in staging"}, namespace=namespace)
    build = db.tasks.create("build v2", namespace=namespace)
    settings = {"connections": 5, "because": [premise]}
    db.tasks.create("deploy v2", depends_on=[build], fields=settings, namespace=namespace)
    return goal, build


def release(server: str, db: grainmesh.Client) -> None:
    namespace = f"fleet-{secrets.token_hex(4)}"
    say("planner", f"plans the release in the namespace {namespace}")
    goal, build = plan(db.acting_as("planner"), namespace)

    spawn = multiprocessing.get_context("spawn")  # a gRPC client does not survive a fork
    doomed = spawn.Process(target=claim_and_die, args=(server, "dora", namespace), daemon=True)
    doomed.start()
    doomed.join()
    crew = [
        spawn.Process(target=live, args=(server, name, namespace, goal), daemon=True)
        for name in CREW
    ]
    for agent in crew:
        agent.start()
    for agent in crew:
        agent.join()
    if any(agent.exitcode for agent in crew):
        sys.exit("the release did not come about")

    versions = [grain.fields for grain in db.history(build, namespace=namespace)]
    steps = (f"{v['task_status']} {v.get('assigned_agent', '')}".strip() for v in versions)
    say("store", f"'build v2' went {' > '.join(steps)}")
    for ballot in db.ballots.list(decided=True, namespace=namespace):
        votes = f"{len(ballot.agreeing)} to {len(ballot.dissenting)}"
        say("store", f"the ballot {ballot.state} by {votes}; its Consensus is {ballot.outcome}")
    audit = db.journal.verify(namespace=namespace)
    say("store", f"the journal's {audit.entries} entries {'verify' if audit else 'DO NOT verify'}")


@contextmanager
def temporary_server() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="grainmesh-fleet-") as folder:
        serve = ["serve", "--data", folder, "--port", "0", "--embedder", "none"]
        command = [sys.executable, "-m", "grainmesh", *serve]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                if not (line := server.stdout.readline()):
                    sys.exit("the server did not start")
                yield line.removeprefix("listening on ").strip()
            finally:
                server.kill()  # its data is thrown away
                server.wait()  # after Ctrl-C, Popen would not, and its folder is removed next


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--server", metavar="HOST:PORT", help="by default, a temporary one")
    given = parser.parse_args().server
    try:
        with (
            nullcontext(given) if given else temporary_server() as server,
            grainmesh.connect(server) as db,
        ):
            release(server, db)
    except grainmesh.Error as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
