"""A namespace's expiry for each type."""

from datetime import timedelta

import pytest

from grainmesh import InvalidArgument, governance
from tests.support.grains import belief, item
from tests.support.stopped_clock import HOUR_S, START_S


def note(db, namespace="default", **more):
    return db.add("event", {"content": "a note", **more}, namespace=namespace)


def test_a_grain_expires_by_its_type_from_when_it_was_stored(stopped):
    early, other = note(stopped, created_at=1000), stopped.add("belief", belief())
    elsewhere = note(stopped, "other")
    stopped.wait(10)
    stopped.set_expiry({"event": timedelta(minutes=1)})
    late = stopped.supersede(early, {"content": "a later note"})
    stopped.run(49.999)
    assert stopped.held() == {early, other, late}
    stopped.run(0.001)
    assert stopped.held() == {other, late}
    stopped.run(10)
    assert (stopped.held(), stopped.held("other")) == ({other}, {elsewhere})
    last = [*stopped.journal.read()][-1]
    assert (last.actor, [(c.hash, c.detail) for c in last.changes]) == ("", [(late, "expiry")])


def test_expiry_goes_on_past_a_page_and_after_a_quiet_time(stopped):
    stopped.set_expiry({"event": 5})
    stopped.add_batch([item("event", content=f"note {n}") for n in range(1100)])
    stopped.run(5)
    assert stopped.count() == 0
    stopped.run(HOUR_S)
    note(stopped)
    stopped.run(5)
    assert stopped.count() == 0


def test_a_change_of_the_time_applies_to_what_is_stored(stopped):
    note(stopped)
    for spans, seconds, left in (
        ({"event": 10}, 9, 1),
        ({"event": 99}, 9, 1),
        ({}, 99, 1),
        ({"event": 10}, 0, 0),
    ):
        stopped.set_expiry(spans)
        stopped.run(seconds)
        assert (stopped.get_expiry(), stopped.count()) == (spans, left)


def test_a_spared_grain_expires_within_an_hour_of_becoming_free(stopped):
    stopped.set_expiry({"event": 1, "goal": 1})
    timed = note(stopped, invalidation_policy={"mode": "timed", "locked_until": START_S + 60})
    held = note(stopped, invalidation_policy={"mode": "hold"})
    retained = note(stopped, retention_policy={"minimum_retention_years": 1})
    ballot = stopped.ballots.open("ship", voters=["ann"], duration=60)
    stopped.tasks.create("ship")
    claim = stopped.tasks.claim(agent="ann", lease=60)
    stopped.run(1)
    spared = {timed, held, retained, ballot.id, claim.hash}
    assert stopped.held() == spared
    stopped.acting_as("root").lift_hold(held, "settled")
    stopped.run(HOUR_S)
    assert stopped.held() & spared == {retained}


@pytest.mark.parametrize(
    ("spans", "told"),
    [
        ({"consent": 60}, "never expire"),
        ({"events": 60}, "unknown grain type"),
        ({"event": 0}, "event: must be from 1"),
        ({"event": timedelta(seconds=-5)}, "event: must be from 1"),
        ({"event": float("nan")}, "event: must be a number"),
        ({"event": "1h"}, "event: .*seconds or a timedelta"),
        (60, "a map from types to seconds"),
    ],
)
def test_a_bad_time_is_refused_with_its_cause(spans, told):
    with pytest.raises(InvalidArgument, match=told):
        next(governance.set_expiry(spans))
