"""A subject's report and erasure, and the dropping of a namespace."""

from uuid import UUID

import grpc
import pytest

import grainmesh
from grainmesh import CarriedWrite, Denied, InvalidArgument
from grainmesh_api import request_ids
from grainmesh_api.calls import Supersede
from grainmesh_api.v1 import governance_pb2 as pb
from grainmesh_api.v1.governance_pb2_grpc import GovernanceServiceStub
from grainmesh_node.rules import subjects
from grainmesh_node.rules.mentions import Mention
from grainmesh_node.storage import keys
from grainmesh_router.standalone import serve
from tests.support.files import EXTENSIONS, foreign_blob
from tests.support.grains import belief, hashes, item
from tests.support.hosted_cluster import hosted_cluster
from tests.support.nodes import rows

HOLD = {"mode": "hold"}


@pytest.fixture
def served(tmp_path):
    with (
        serve(tmp_path / "served", port=0, embedder="none") as address,
        grainmesh.connect(address) as db,
        grpc.insecure_channel(address) as channel,
    ):
        yield db, GovernanceServiceStub(channel)


def test_the_report_and_the_erasure_select_the_same(stopped):
    db = stopped
    old = db.add("belief", belief())
    renamed = db.supersede(old, {"subject": "mary"})
    named = {
        old,
        db.add("belief", belief("mary", "knows", "john")),
        db.add("event", {"content": "hello", "user_id": "john"}),
        db.consents.grant("john", "bot", "store"),
        db.put_blob(foreign_blob(0x0B, s=["mary", "john"])),
    }
    held = db.add("belief", belief(invalidation_policy=HOLD))
    concluded = db.add("reasoning", {"premises": [old]})
    linked = db.add("event", {"content": "see", "related_to": [{"hash": concluded}]})
    others = {db.add("belief", belief("johnny")), db.add("event", {"content": "John left"})}

    report, erasure = db.report_subject("john"), db.forget_subject("john")
    assert set(hashes(report.grains)) == named | {held}
    assert (set(erasure.erased), hashes(erasure.kept)) == (named, [held])
    assert erasure.derived == [renamed, concluded, linked]
    assert (report.kept, report.derived) == (erasure.kept, erasure.derived)
    assert db.held() == others | {held, renamed, concluded, linked}
    assert hashes(db.history(renamed)) == [renamed]
    assert db.forget_subject("john").count == 0


@pytest.mark.parametrize(
    ("name", "mentioning", "other"),
    [
        ("Ann", "ask ANN's team, not Anna", "planning for Anna"),
        ("Strauß", "Herr STRAUSS kam", "Straußenei"),
        ("Иван", "это ИВАН.", "диван"),
        ("An", "chị An đến", "ẩn anh ẩan"),
        ("राम", "यह राम।", "आराम रामायण"),
        ("علي", "قال علي،", "عليه"),
        ("李明", "我和李明去", "李小明"),
        ("Ann", "和Ann去", "Annа"),
        ("철수", "철수는 왔다", "철 수"),
        ("สมชาย", "คุณสมชายมา", "สมหญิง"),
        ("a.b@x.io", "<a.b@x.io>", "aXb@x.io"),
    ],
)
def test_a_mention_is_a_whole_word_in_any_script(name, mentioning, other):
    assert (Mention(name).is_in(mentioning), Mention(name).is_in(other)) == (True, False)


def test_mentions_are_found_in_every_place(stopped):
    mentioning = {
        stopped.add("state", {"context": {"seen": [{"by": "John"}]}}),
        stopped.add("state", {"context": {"john": 1}}),
        stopped.add("event", {"content": "x", "john": "an unknown field"}),
        stopped.put_blob(foreign_blob(raw=b"\xff john")),
    }
    stopped.add("event", {"content": "johnson"})
    assert stopped.report_subject("john").count == 0
    for word in ("content", "event", "default"):
        assert stopped.report_subject(word, mentions=True).count == 0
    assert set(stopped.forget_subject("john", mentions=True).erased) == mentioning


@pytest.mark.parametrize("mentions", [False, True])
def test_pages_lose_no_grain_and_no_derived_grain(stopped, monkeypatch, mentions):
    for bound in ("_MAX_FOUND", "_MAX_DERIVED"):
        monkeypatch.setattr(subjects, bound, 3)
    monkeypatch.setattr(subjects, "_MAX_EXAMINED", 7)
    policies = [HOLD if n % 4 == 0 else None for n in range(20)]
    named = stopped.add_batch([item("belief", **belief(invalidation_policy=p)) for p in policies])
    derived = stopped.add_batch([item("reasoning", premises=[h]) for h in named + named[5:7] * 8])
    report = stopped.report_subject("john", mentions=mentions)
    erasure = stopped.forget_subject("john", mentions=mentions)
    assert (
        sorted(hashes(report.grains))
        == sorted(erasure.erased + hashes(erasure.kept))
        == sorted(named)
    )
    assert sorted(hashes(erasure.kept)) == sorted(named[::4])
    assert sorted(report.derived) == sorted(erasure.derived) == sorted(derived)


def test_one_namespace_or_all(stopped):
    for name in ("foo", "foobar", "bar"):
        shared = stopped.put_blob(foreign_blob(s="john"), namespace=name)
    assert stopped.forget_subject("john", namespace="foo").namespaces == {shared: "foo"}
    report = stopped.report_subject("john", all_namespaces=True)
    assert [grain.namespace for grain in report.grains] == ["bar", "foobar"]
    assert stopped.forget_subject("john", all_namespaces=True).erased == [shared, shared]
    assert [found.grains for found in stopped.namespaces()] == [0, 0, 0]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_import_brings_no_erased_grain_back(stopped, stopped_copy, extension):
    old = stopped.add("belief", belief())
    stopped.supersede(old, {"object": "tea"})
    stopped.add("belief", belief("mary"), namespace="dropped")
    stopped_copy.restore(stopped, extension)
    stopped_copy.forget_subject("john")
    stopped_copy.drop_namespace("dropped")
    assert stopped_copy.restore(stopped, extension).refused == 3
    assert stopped_copy.held() == stopped_copy.held("dropped") == set()
    with pytest.raises(Denied, match="forgotten"):
        stopped_copy.put_blob(stopped.get(old).blob)


@pytest.mark.parametrize("erase", ["subject", "drop"])
def test_no_live_value_keeps_the_name(stopped, erase):
    name, db = "Zebulon", stopped
    own = db.acting_as(f"did:web:{name}")
    own.add("belief", belief(name), vector=[1.0, 0.0])
    own.tasks.create("ship", queue=name)
    own.tasks.claim(queue=name)
    write = CarriedWrite.add("belief", belief(name))
    for voters in (["ann"], [name, "ann"]):
        db.ballots.vote(
            db.ballots.open("add", voters=voters, write=write), agree=True, voter=voters[0]
        )
    db.consents.withdraw(db.consents.grant(name, "bot", "store"))
    target = db.add("belief", belief("mary"))
    call = Supersede("default", bytes.fromhex(target), {"type": name}, None)
    call.request_id = request_ids.mint(db.now_ms)
    with pytest.raises(InvalidArgument, match=name):
        db.node.call(call)

    if erase == "subject":
        own.forget_subject(name.lower(), mentions=True)
    else:
        db.drop_namespace("default")
    db.run()
    assert [key for key, value in db.rows().items() if name.encode() in key + value] == []
    assert db.journal.verify()
    assert not any(db.node.verify().problems)


def test_a_drop_leaves_what_is_held_and_then_only_the_record(stopped):
    db = stopped
    held = db.add("belief", belief(invalidation_policy=HOLD))
    db.add_batch([item("event", content=f"note {n}") for n in range(600)])
    db.tasks.create("ship")
    db.ballots.open("open", voters=["ann"])
    db.forget(db.ballots.vote(db.ballots.open("done", voters=["ann"]), agree=True, voter="ann").id)
    db.set_expiry({"event": 60})
    db.add("belief", belief(), namespace="default2")
    assert hashes(db.drop_namespace("default").kept) == [held]
    assert [found.grains for found in db.namespaces()] == [1, 1]

    db.acting_as("root").lift_hold(held, "settled")
    assert db.acting_as("root").drop_namespace("default").count == 2
    assert [found.name for found in db.namespaces()] == ["default2"]
    assert (db.get_expiry(), db.tasks.claim(agent="a")) == ({}, None)
    assert [*db.ballots.list(), *db.ballots.list(decided=True)] == []
    head, last = db.journal.head(), [*db.journal.read()][-1]
    assert (last.actor, last.changes[-1].kind) == ("root", "dropped")
    assert (db.drop_namespace("default").count, db.journal.head()) == (0, head)

    db.forget(db.add("belief", belief("mary")))
    assert [found.name for found in db.namespaces()] == ["default", "default2"]


def test_bad_input_erases_nothing(stopped):
    kept = stopped.add("event", {"content": "a b", "subject": "john"})
    for field, subject, options in (
        ("subject", "", {}),
        ("subject", None, {}),
        ("subject", " ", {"mentions": True}),
        ("mentions", "john", {"mentions": "no"}),
        ("all_namespaces", "john", {"all_namespaces": "no"}),
        ("namespace", "john", {"all_namespaces": True, "namespace": "foo"}),
    ):
        with pytest.raises(InvalidArgument) as refusal:
            stopped.forget_subject(subject, **options)
        assert refusal.value.field == field
    assert stopped.held() == {kept}


def test_stubs_erase_by_pages_and_may_retry(served):
    db, stub = served
    named = db.add_batch([item("belief", **belief())] * 501)
    request = pb.ForgetSubjectRequest(
        subject="john", request_id=str(UUID(bytes=request_ids.mint()))
    )
    first = stub.ForgetSubject(request)
    assert stub.ForgetSubject(request) == first
    last = stub.ForgetSubject(
        pb.ForgetSubjectRequest(subject="john", page_token=first.next_page_token)
    )
    assert (sorted([*first.erased, *last.erased]), last.next_page_token) == (sorted(named), "")
    with pytest.raises(grpc.RpcError, match="page_token") as refusal:
        stub.DropNamespace(pb.DropNamespaceRequest(page_token="AAAA"))
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_large_report_fits_the_replies_of_a_plain_stub(served):
    db, stub = served
    db.add_batch([item("state", subject="john", context={"n": [1] * 150_000})] * 8)
    token, sizes = "", []
    while token or not sizes:
        page = stub.ReportSubject(pb.ReportSubjectRequest(subject="john", page_token=token))
        token, sizes = page.next_page_token, [*sizes, len(page.grains)]
    assert sum(sizes) == 8


def test_a_returning_replica_brings_nothing_back(tmp_path):
    with hosted_cluster(tmp_path) as cluster:
        db, names = cluster.connect(), [cluster.namespace_in(cell) for cell in range(2)]
        for name in names:
            db.acting_as("Zebulon").add("belief", belief("Zebulon"), namespace=name)
        assert cluster.connect((0, 2)).count(namespace=names[0]) == 1
        cluster.stop((0, 2))
        assert db.forget_subject("Zebulon", all_namespaces=True).count == 2
        cluster.start((0, 2))
        assert cluster.connect((0, 2)).count(namespace=names[0]) == 0
        stored = rows(cluster.node((0, 2)).database, keys.prefix_of(names[0]))
        assert not any(b"Zebulon" in value for value in stored.values())
