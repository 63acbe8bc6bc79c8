"""The load harness's arithmetic and rules, on input that no real server would give on demand."""

import random

import numpy as np
import pytest

from grainmesh import Grain, Hit
from grainmesh_bench.load import checks
from grainmesh_bench.load.content import Content, fields_of, type_of
from grainmesh_bench.load.histogram import Histogram
from grainmesh_bench.load.notes import about_clients
from grainmesh_bench.load.pacing import FixedRate
from grainmesh_bench.load.report import Clients


def test_merged_histograms_give_the_percentiles_of_all_the_values():
    seconds = np.random.default_rng(1).lognormal(-5, 1.5, 10_000)
    merged = Histogram()
    for part in np.array_split(np.sort(seconds), 4):
        histogram = Histogram()
        for value in part:
            histogram.record(value)
        merged.merge(histogram.encode())
    wanted = [50, 99, 99.9, 100]
    exact = np.percentile(seconds, wanted, method="closest_observation") * 1000
    assert merged.milliseconds(wanted) == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("processes", [1, 3, 7])
def test_every_call_on_the_timetable_is_made_or_missed(processes):
    chance, made, missed = random.Random(1), [], 0
    for process in range(processes):
        pace, now = FixedRate(100 / processes, process / 100, 10, 0.5, drains=True), 0.0
        while True:
            turn = pace.turn(now)
            missed += turn.missed
            if turn.at is None:
                break
            assert now - turn.at < 0.501
            made.append(round(turn.at * 100))
            now = max(now, turn.at) + (2 if chance.random() < 0.01 else 0.001)
    assert missed and len(made) + missed == 1_000
    assert len(set(made)) == len(made) and set(made) <= set(range(1_000))


@pytest.mark.parametrize(
    ("clients", "phrases"),
    [
        (Clients(8, 0.3, [0.4, 0.5]), []),
        (Clients(8, 0.3, [0.4, 0.97]), ["Raise --processes"]),
        (Clients(2, 0.99, [0.97]), ["more or larger machines", "99% busy"]),
        (Clients(2, 0.99, [0.2]), ["99% busy"]),
    ],
)
def test_busy_clients_get_a_note(clients, phrases):
    for note, phrase in zip(about_clients(clients), phrases, strict=True):
        assert phrase in note


def test_each_rule_catches_what_breaks_it(embedded):
    content = Content(seed=1, process=0, dimensions=0)

    def stored(known, namespace="ours"):
        known.address = embedded.add(type_of(known), fields_of(known), namespace=namespace)
        return embedded.get(known.address, namespace=namespace)

    first, second = content.belief("ann"), content.belief("ann")
    second.created_at += 1
    old, new = stored(first), stored(second)
    bob, foreign = stored(content.belief("bob")), stored(content.belief("ann"), "theirs")
    damaged = Grain(old.hash, "ours", new.blob, 0)
    replaced = Grain(old.hash, "ours", old.blob, 0, superseded_by=new.hash)

    def newest(*grains):
        checks.newest([Hit(g, 0) for g in grains], 16, "ann", 1, second.created_at, "ours")

    newest(new, old)
    checks.grain(replaced, first, new.hash, "ours")
    for rule, broken in {
        "too few": newest,
        "write is missing": lambda: newest(old),
        "not newest first": lambda: newest(old, new),
        "another subject": lambda: newest(bob),
        "another namespace": lambda: newest(foreign),
        "comes twice": lambda: newest(new, new),
        "is superseded": lambda: newest(new, replaced),
        "do not match": lambda: checks.grain(damaged, first, None, "ours"),
        "not the one": lambda: checks.grain(new, first, None, "ours"),
        "does not show": lambda: checks.grain(old, first, new.hash, "ours"),
        "not best first": lambda: checks.ranked([Hit(old, 1), Hit(new, 2)], 10, None, "ours"),
        "old address": lambda: checks.successor(old.hash, first),
    }.items():
        with pytest.raises(checks.WrongAnswer, match=rule):
            broken()
