"""Purging a store that has no replicas."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import grainmesh
from grainmesh import InvalidArgument, Unavailable
from grainmesh_api import calls
from grainmesh_node import clock
from grainmesh_node.storage import keys
from grainmesh_node.storage.database import Database
from grainmesh_node.views import Views
from tests.support.clients import client_for
from tests.support.nodes import opened, wait_until
from tests.support.processes import run_here, serving
from tests.support.subjects import (
    IN_A_STORE,
    assert_is_found,
    forget_all,
    scanner,
    store_bystander,
    store_subject,
)

scan = scanner().scan


class Scrubs:
    """Counts the purges that do any work, and holds each at its start while `may_go` is clear."""

    def __init__(self, monkeypatch):
        self.count, self.may_go, self.error = 0, threading.Event(), None
        self.may_go.set()
        scrub = Views.scrub

        def counted(views, go_on):
            self.count += 1
            assert self.may_go.wait(60)
            if self.error:
                raise self.error
            scrub(views, go_on)

        monkeypatch.setattr(Views, "scrub", counted)


@pytest.fixture
def scrubs(monkeypatch):
    return Scrubs(monkeypatch)


def leave_unpurged(folder, **options):
    with grainmesh.open(folder, embedder="none", **options) as db:
        forget_all(db, store_subject(db))
    assert scan(folder)


@pytest.mark.parametrize("interface", ["embedded", "aio"])
def test_no_file_has_a_trace_after_a_purge(interface, tmp_path):
    with opened(tmp_path) as (db, node):
        addresses, bystander = store_subject(db), store_bystander(db)
        assert list(node.verify().problems) == []  # which brings Qdrant up to date
    with client_for(interface, tmp_path) as db:
        forget_all(db, addresses + store_subject(db))
        assert scan(tmp_path).keys() >= IN_A_STORE
        db.purge()
        assert scan(tmp_path) == {}
        assert_is_found(db, bystander)
    assert scan(tmp_path) == {}


def test_callers_share_a_purge_and_a_racing_erasure_needs_another(tmp_path, scrubs):
    with opened(tmp_path) as (db, node), ThreadPoolExecutor(4) as pool:
        db.purge()
        assert scrubs.count == 0
        first, second = store_subject(db)
        db.forget(first)
        scrubs.may_go.clear()
        tokens = list(pool.map(lambda _: node.call(calls.Purge("")), range(4)))
        wait_until(lambda: scrubs.count)
        db.forget(second)
        scrubs.may_go.set()
        for token in tokens:
            wait_until(lambda token=token: not node.call(calls.Purge(token)))
        assert scrubs.count == 1
        for _ in range(2):
            db.purge()
            assert (scrubs.count, scan(tmp_path)) == (2, {})
    with opened(tmp_path) as (db, _):
        db.purge()
    assert scrubs.count == 2


def test_a_purge_that_is_slow_or_fails_says_so_and_can_be_asked_for_again(embedded, scrubs):
    forget_all(embedded, store_subject(embedded))
    scrubs.may_go.clear()
    with pytest.raises(Unavailable, match="not finished after 0 s"):
        embedded.purge(timeout=0)
    scrubs.error = OSError("the disk is full")
    scrubs.may_go.set()
    with pytest.raises(Unavailable, match="the disk is full"):
        embedded.purge()
    scrubs.error = None
    embedded.purge()


def test_the_hour_counts_from_the_oldest_erasure_across_brief_opens(tmp_path, monkeypatch):
    def pass_minutes(minutes):
        wall_ms = clock.wall_ms
        monkeypatch.setattr(clock, "wall_ms", lambda: wall_ms() + minutes * 60_000)

    leave_unpurged(tmp_path)
    pass_minutes(50)
    leave_unpurged(tmp_path)
    pass_minutes(11)
    grainmesh.open(tmp_path, embedder="none", purge_after=math.inf).close()
    assert scan(tmp_path)
    grainmesh.open(tmp_path, embedder="none").close()
    assert scan(tmp_path) == {}
    leave_unpurged(tmp_path)


def test_an_erasure_whose_time_a_crash_lost_is_due_at_once(tmp_path):
    leave_unpurged(tmp_path)
    with closing(Database(tmp_path / "rocksdb")) as database:
        database.write({keys.UNPURGED_SINCE: None})
    grainmesh.open(tmp_path, embedder="none").close()
    assert scan(tmp_path) == {}


def test_a_server_purges_by_itself(tmp_path):
    leave_unpurged(tmp_path)
    with serving(tmp_path, "--embedder", "none", "--purge-after", 0):
        wait_until(lambda: not scan(tmp_path))


def test_the_command_purges_a_folder(tmp_path):
    leave_unpurged(tmp_path)
    assert run_here("purge", "--data", tmp_path, "--json").json() == {"purged": True}
    assert scan(tmp_path) == {}


def test_bad_arguments_are_named(tmp_path):
    for after in (-1, math.nan, "1h", None):
        with pytest.raises(InvalidArgument, match="purge_after"):
            grainmesh.open(tmp_path, embedder="none", purge_after=after)
    with opened(tmp_path) as (db, node):
        for timeout in (-1, math.nan, "1"):
            with pytest.raises(InvalidArgument, match="timeout"):
                db.purge(timeout=timeout)
        for token in ("x", "é", "AAAA"):
            with pytest.raises(InvalidArgument, match="token"):
                node.call(calls.Purge(token))
