"""A namespace with some of everything, what callers can see of it, and the backup commands."""

from itertools import islice

from tests.support.grains import belief, hashes, item
from tests.support.processes import run_here

ANN, BOB = "did:key:ann", "did:key:bob"


def furnish(db, name):
    """Returns what `observed` needs."""
    at, ann = {"namespace": name}, db.acting_as(ANN)
    first = ann.add("belief", belief(), vector=[1, 0], **at)
    ann.supersede(first, {"object": "tea"}, vector=[0, 1], **at)
    db.forget(db.add("event", {"content": "gone"}, **at), **at)
    db.add_batch([item("event", [1, n], content=f"tea {n}") for n in range(20)], **at)
    ballot = db.ballots.open("ship", voters=[ANN, BOB], threshold=2, duration=3600, **at)
    ann.ballots.vote(ballot, agree=True, **at)
    db.tasks.create("build", queue="ci", **at)
    claim = ann.tasks.claim(queue="ci", lease=3600, **at)
    db.set_expiry({"observation": 86_400}, **at)
    return first, ballot, claim


def observed(db, name, furnished):
    at, (first, ballot, claim) = {"namespace": name}, furnished
    return [
        [(grain.blob, grain.superseded_by) for grain in db.history(first, **at)],
        [(c.kind, c.hash, c.time_ms, c.cursor) for c in islice(db.watch(**at), 25)],
        list(db.journal.read(**at)),
        db.ballots.get(ballot, **at),
        db.tasks.get(claim, **at),
        db.get_expiry(**at),
        sorted(hashes(db.recall("tea", mode="keyword", k=100, **at))),
        hashes(db.recall(vector=[1, 0], mode="vector", k=3, **at)),
        list(db.export_transfers(**at)),
        db.describe(),
    ]


def backup(dest, *options):
    return run_here("backup", dest, *options, "--json")


def restore(source, *options):
    return run_here("restore", source, *options, "--json")


def last_error(result):
    assert result.code != 0
    assert result.out == ""
    line = result.err.splitlines()[-1]
    assert line.startswith("error: ")
    return line


def contents(folder):
    """Every name and byte under it."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
