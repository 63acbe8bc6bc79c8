import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import grainmesh
from grainmesh_router.standalone import serve
from tests.support.clients import client_for
from tests.support.cluster_load import changes, noise, note
from tests.support.grains import belief, item
from tests.support.processes import run


def test_changes_come_in_order_and_resume_from_any_cursor(db):
    first = db.add("belief", belief())
    note(db, "elsewhere", "other")
    second = db.supersede(first, {"object": "tea"})
    gone = note(db, "gone")
    db.forget(gone)
    seen = changes(db, 5)
    assert {(c.kind, c.hash, c.successor) for c in seen[1:3]} == {
        ("added", second, None),
        ("superseded", first, second),
    }
    assert [(c.kind, c.hash) for c in (seen[0], *seen[3:])] == [
        ("added", first),
        ("added", gone),
        ("forgotten", gone),
    ]
    assert seen[0].grain.fields["object"] == "coffee"
    assert seen[3].grain is None
    for at, change in enumerate(seen[:-1], 1):
        assert changes(db, 5 - at, change.cursor) == seen[at:]


def test_filters_and_kinds(db):
    john, ann = (db.add("belief", belief(subject)) for subject in ("john", "ann"))
    event = note(db, "an event")
    db.supersede(john, {"object": "tea"})
    gone = note(db, "gone")
    db.forget(gone)
    for options, wanted in [
        ({"type": "event"}, [event, gone]),
        ({"where": {"subject": "ann"}}, [ann, gone]),
        ({"kinds": ["superseded", "forgotten"]}, [john, gone]),
    ]:
        seen = changes(db, 2, **options)
        assert [change.hash for change in seen] == wanted
        assert seen[-1].kind == "forgotten"


def test_now_is_the_time_of_the_call(db):
    note(db, "before")
    watching = db.watch("now")
    after = [note(db, "after"), note(db, "later")]
    assert [next(watching).hash, next(watching).hash] == after


def test_bad_cursors_and_filters_are_named(db):
    note(db, "one"), note(db, "two", "other")
    own, foreign = changes(db, 1)[0].cursor, changes(db, 1, namespace="other")[0].cursor
    for cursor in ("nonsense", foreign, own + "0", own[:-1] + "9", own[:8] + "-000000001", 7):
        with pytest.raises(grainmesh.InvalidArgument, match="cursor"):
            changes(db, 1, cursor)
    with pytest.raises(grainmesh.InvalidArgument, match="kinds"):
        changes(db, 1, kinds=["deleted"])
    with pytest.raises(grainmesh.InvalidArgument, match="subjekt"):
        changes(db, 1, where={"subjekt": "john"})


def test_a_slow_watcher_holds_nobody_up_and_misses_nothing(db):
    added, watching = [note(db, "first")], db.watch()
    assert next(watching).hash == added[0]
    added += db.add_batch([item("event", content=f"small {n}") for n in range(1100)])
    added += db.add_batch([item("state", context={"n": noise(900_000 + n)}) for n in range(5)])
    assert [next(watching).hash for _ in added[1:]] == added[1:]


def test_closing_a_client_ends_its_watchers(interface, tmp_path):
    with ThreadPoolExecutor(1) as pool, client_for(interface, tmp_path) as db:
        watching = db.watch("now")
        woken = pool.submit(next, watching)
        assert note(db, "wakes the watcher") == woken.result().hash
        waiting = pool.submit(next, watching)
        db.count()
        db.close()
        with pytest.raises(grainmesh.Unavailable, match="closed"):
            waiting.result(60)


def test_asyncio_now_comes_before_the_clients_next_write(tmp_path):
    async def watch_and_add(address):
        async with grainmesh.aio.connect(address) as db:
            for _ in range(20):
                watching = db.watch("now")
                added = await db.add("event", {"content": "after"})
                await db.add("event", {"content": "later"})
                assert (await asyncio.wait_for(anext(watching), 30)).hash == added

    with serve(tmp_path, port=0, embedder="none") as address:
        asyncio.run(watch_and_add(address))


def test_an_asyncio_watch_goes_on_after_a_wait_has_timed_out(tmp_path):
    async def watch_and_add():
        async with grainmesh.aio.open(tmp_path, embedder="none") as db:
            watching = db.watch()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(watching), 0.05)
            added = await db.add("event", {"content": "after"})
            assert (await anext(watching)).hash == added

    asyncio.run(watch_and_add())


def test_embedded_asyncio_watchers_leave_the_loops_threads_free(tmp_path):
    async def watch_and_add():
        class Unused(ThreadPoolExecutor):
            def submit(self, function, /, *args):
                assert closing
                return super().submit(function, *args)

        closing = False
        asyncio.get_running_loop().set_default_executor(Unused())
        async with grainmesh.aio.open(tmp_path, embedder="none") as db:
            try:
                waiting = [asyncio.ensure_future(anext(await db.watch("now"))) for _ in range(50)]
                added = await db.add("event", {"content": "for all"})
                assert {change.hash for change in await asyncio.gather(*waiting)} == {added}
            finally:
                closing = True

    asyncio.run(watch_and_add())


def test_the_watch_command_prints_a_line_for_each_change(tmp_path):
    with grainmesh.open(tmp_path, embedder="none") as db:
        added = [note(db, "one"), db.add("belief", belief()), note(db, "two")]
    watch = ("watch", "--data", tmp_path, "--embedder", "none", "--type", "event")
    lines = run(*watch, "--limit", 2, "--json").ok().splitlines()
    first, second = map(json.loads, lines)
    assert [first["hash"], second["hash"]] == added[::2]
    assert added[2] in run(*watch, "--limit", 1, "--cursor", first["cursor"]).ok()
