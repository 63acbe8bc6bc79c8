"""Watch as server-sent events."""

from itertools import islice

from grainmesh_node.telemetry import served
from grainmesh_router.gateway import events
from tests.support.grains import belief, item
from tests.support.nodes import wait_until


def changes(stream, count):
    return list(islice((event for event in stream if event.keys() == {"id", "data"}), count))


def test_a_stream_resumes_after_its_last_event(web, ns):
    texts = ["one", "two\n\ndata: 3\r\nid: 4", "five"]
    web.ask("batch-add", {"grains": [item("event", content=text) for text in texts]}, ns)
    with web.watch(ns) as stream:
        seen = changes(stream, 3)
    assert [event["data"]["grain"]["fields"]["content"] for event in seen] == texts
    with web.watch(ns, {"Last-Event-ID": seen[0]["id"]}, cursor="now") as stream:
        assert changes(stream, 2) == seen[1:]
        gone = {"hash": seen[0]["data"]["grain"]["hash"]}
        web.ask("forget", gone, ns)
        [event] = changes(stream, 1)
    assert (event["data"]["kind"], event["data"]["grain"]) == (
        "forgotten",
        gone | {"namespace": ns},
    )


def test_now_gives_a_cursor_and_filters_hold(web, ns):
    web.ask("add", belief(object="tea"), ns)
    with web.watch(ns, cursor="now", where='{"object": "tea"}', kinds=["added"]) as stream:
        assert next(stream)["event"] == "cursor"
        web.ask("add", belief(), ns)
        wanted = web.ask("add", belief(object="tea"), ns)["hash"]
        assert changes(stream, 1)[0]["data"]["grain"]["hash"] == wanted


def test_a_bad_request_gets_a_status_and_no_stream(web):
    for query, field in [
        ("cursor=x", "cursor"),
        ("wher=1", "wher"),
        ("where={", "where"),
        ('where={"subjct":1}', "where.subjct"),
        ("type=event&type=goal", "type"),
    ]:
        reply = web.http.get(f"{web.path('watch')}?{query}")
        assert (reply.status_code, reply.json()["field"]) == (400, field)


def test_a_quiet_stream_is_kept_alive_and_one_that_is_left_ends(web, ns, monkeypatch):
    monkeypatch.setattr(events, "HEARTBEAT_S", 0.01)
    with web.watch(ns, cursor="now") as stream:
        assert list(islice(stream, 2))[1] == {"comment": ""}
        assert served.in_progress()
    wait_until(lambda: not served.in_progress())
