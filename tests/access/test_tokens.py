"""A token's life: its making, its end, and what a restart or a cell that is down does to it."""

from contextlib import contextmanager

import grpc
import pytest

import grainmesh
from grainmesh import Denied, InvalidArgument, NotFound, Unauthenticated, Unavailable
from grainmesh_api import callers
from grainmesh_api import secrets as token_secrets
from grainmesh_api.access import DEFAULT_TTL_MS
from grainmesh_api.v1 import access_pb2, access_pb2_grpc, cluster_pb2
from grainmesh_api.v1 import service_pb2 as pb
from grainmesh_node import clock
from grainmesh_node.access import keyring, registry
from grainmesh_node.access.gate import Gate
from grainmesh_node.access.keyring import Keyring
from grainmesh_node.rpc.cell_client import CellClient
from grainmesh_node.state.commands import put_catalog
from grainmesh_router.serving import serve_router
from grainmesh_router.standalone import serve
from tests.access.test_every_method import METHODS, OF_NODES, outcome
from tests.support.clients import Awaiting
from tests.support.guarded import ANN, BOB, Door
from tests.support.hosted_cluster import hosted_cluster, succeeds
from tests.support.nodes import opened, wait_until

FIRST, SECOND = "1" * 32, "2" * 32
NOTE = {"content": "a note"}


@contextmanager
def served(folder, admin_token=None):
    with (
        serve(folder, port=0, embedder="none", admin_token=admin_token) as address,
        Door(address, admin_token) as door,
    ):
        yield door


def works(door, secret):
    try:
        return bool(door.connect(secret).tokens.own())
    except Unauthenticated:
        return False


def test_a_token_is_made_listed_and_revoked(door):
    made = door.token("write read", "b", "a", prefixes="team/", note="a bot")
    token = made.token
    assert (token.principal, token.verbs, token.note) == (ANN, ["read", "write"], "a bot")
    assert (token.namespaces, token.prefixes) == (["a", "b"], ["team/"])
    assert token.expires_at - token.created_at == DEFAULT_TTL_MS
    assert made.secret not in repr(made)
    assert door.connect(made.secret).tokens.own() == token
    assert list(door.admin.tokens.list())[-1] == token
    for _ in range(2):
        door.admin.tokens.revoke(made.id)
    assert not works(door, made.secret)
    assert token not in door.admin.tokens.list()
    with pytest.raises(NotFound):
        door.admin.tokens.revoke("0" * 16)


def test_the_asyncio_client_has_the_same(server):
    with Awaiting(grainmesh.aio.connect(server.address, server.admin_token)) as db:
        made = db.tokens.create(BOB, "read", all_namespaces=True)
        assert made.token in db.tokens.list()
        db.tokens.revoke(made)
        assert db.quotas.list() == server.admin.quotas.list()
    revoked = Awaiting(grainmesh.aio.connect(server.address, made.secret))
    with revoked as db, pytest.raises(Unauthenticated):
        db.count()


def test_plain_stubs_get_the_standard_status(server):
    with grpc.insecure_channel(server.address) as channel:
        own = access_pb2_grpc.AccessServiceStub(channel).GetOwnToken
        request = access_pb2.GetOwnTokenRequest()
        for header in ("", server.admin_token, f"Basic {server.admin_token}", "Bearer "):
            with pytest.raises(grpc.RpcError) as raised:
                own(request, metadata=[("authorization", header)])
            assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED
        reply = own(request, metadata=[("authorization", f"bearer {server.admin_token}")])
        assert reply.token.principal == registry.ADMIN


def test_a_retry_makes_no_second_token_and_revives_none(door):
    opened = door.channel(door.admin_token)
    terms = {"principal": ANN, "verbs": ["read"], "namespaces": ["a"]}
    request = access_pb2.CreateTokenRequest(seed=door.namespace().encode() * 32, **terms)
    first, again = (opened.ask("CreateToken", request, 30) for _ in range(2))
    assert first == again
    door.admin.tokens.revoke(first.token.id)
    with pytest.raises(InvalidArgument, match="seed"):
        opened.ask("CreateToken", request, 30)
    request.ClearField("seed")
    assert len({opened.ask("CreateToken", request, 30).secret for _ in range(2)}) == 2


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"principal": "ann"}, "principal"),
        ({"principal": "did:key:a\nb"}, "principal"),
        ({"verbs": []}, "verbs"),
        ({"verbs": ["root"]}, "verbs[0]"),
        ({"namespaces": []}, "namespaces"),
        ({"namespaces": [""]}, "namespaces[0]"),
        ({"prefixes": ""}, "prefixes"),
        ({"all_namespaces": "no"}, "all_namespaces"),
        ({"ttl": 0}, "ttl"),
        ({"ttl": 1e11}, "ttl"),
    ],
)
def test_bad_terms_are_refused(server, given, field):
    with pytest.raises(InvalidArgument, check=lambda error: error.field == field):
        server.admin.tokens.create(**{"principal": ANN, "verbs": "read", "namespaces": "a"} | given)


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_the_end_of_a_token_ends_its_streams(door, end, monkeypatch):
    namespace = door.namespace()
    door.admin.add("event", NOTE, namespace=namespace)
    made = door.token("read", namespace, ttl=3600)
    stream = door.channel(made.secret).stream("Watch", pb.WatchRequest(namespace=namespace))
    changes = door.connect(made.secret).watch(namespace=namespace)
    assert next(stream).changes and next(changes)
    if end == "revoked":
        door.admin.tokens.revoke(made)
    else:
        later = type("Later", (), {"wall_ms": lambda: clock.wall_ms() + 3_600_000})
        monkeypatch.setattr(keyring, "clock", later)
    door.admin.add("event", NOTE, namespace=namespace)
    for watcher in (stream, changes):
        with pytest.raises(Unauthenticated, match=end):
            next(watcher)


def test_a_call_that_was_let_in_before_its_token_was_revoked_gets_nothing(tmp_path):
    """As on a replica that lags: the change arrives between the check and the work."""
    with opened(tmp_path) as (db, node):
        gate = Gate(node.catalog, None)
        for method, work in (("Add", lambda: db.add("event", NOTE)), ("Count", db.count)):
            made = db.tokens.create(ANN, ["read", "write"], all_namespaces=True)

            def serve(*_, made=made, work=work):
                db.tokens.revoke(made)
                work()
                return b""

            outer = callers.presented.set(callers.Credentials(made.secret))
            try:
                with pytest.raises(Unauthenticated):
                    gate.invoke(serve, method, b"")
            finally:
                callers.presented.reset(outer)
        assert db.count() == 0


def test_tokens_stay_on_and_a_revoked_first_token_stays_revoked(tmp_path):
    with served(tmp_path, FIRST) as door:
        reader = door.token("read", "a")
        door.admin.tokens.revoke(door.admin.tokens.own())
    for flag in (FIRST, None):
        with served(tmp_path, flag) as door:
            assert [works(door, s) for s in (None, FIRST, reader.secret)] == [False, False, True]
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert token_secrets.digest_of(FIRST).encode() in stored
    assert FIRST.encode() not in stored and reader.secret.encode() not in stored


def test_a_new_admin_token_file_replaces_a_lost_one(tmp_path):
    for flag, expected in ((FIRST, [True, False]), (SECOND, [False, True]), (FIRST, [False, True])):
        with served(tmp_path, flag) as door:
            assert [works(door, secret) for secret in (FIRST, SECOND)] == expected


def test_only_the_folders_owner_or_the_flag_turns_tokens_on(tmp_path):
    with served(tmp_path) as door:
        assert door.admin.tokens.own() is None and not list(door.admin.tokens.list())
        for attempt in (
            lambda: door.token("admin", all_namespaces=True),
            lambda: door.admin.quotas.set(grainmesh.Quota(grains=1), namespace="a"),
        ):
            with pytest.raises(Denied):
                attempt()
    with grainmesh.open(tmp_path, embedder="none") as db:
        made = db.tokens.create(ANN, "read", namespaces="default")
        db.add("event", NOTE)
    with served(tmp_path) as door:
        assert not works(door, None)
        assert door.connect(made.secret).count() == 1


def test_the_list_is_paged_and_the_number_of_tokens_is_bounded(embedded, monkeypatch):
    monkeypatch.setattr(registry, "MAX_TOKENS", 7)
    monkeypatch.setattr(registry.limits, "MAX_PAGE_RESULTS", 3)
    made = {embedded.tokens.create(ANN, "read", namespaces="a").id for _ in range(7)}
    assert sorted(token.id for token in embedded.tokens.list()) == sorted(made)
    with pytest.raises(InvalidArgument, match="at most"):
        embedded.tokens.create(ANN, "read", namespaces="a")
    embedded.tokens.revoke(made.pop())
    embedded.tokens.create(ANN, "read", namespaces="a")


def test_a_restore_keeps_revocations_and_the_present_administrator(tmp_path):
    def access_of(folder, first, change):
        with opened(tmp_path / folder) as (db, node):
            registry.admit_first(node.catalog, first)
            return change(db), node.catalog.read().access

    def two(db):
        return [db.tokens.create(ANN, "read", namespaces="a") for _ in range(2)]

    (kept, ended), saved = access_of("old", FIRST, two)
    _, later = access_of("old", FIRST, lambda db: db.tokens.revoke(ended))
    _, target = access_of("new", SECOND, lambda _: None)
    for state in (saved, later, saved):
        registry.merge(target, state)
    assert set(target.tokens) == set(map(token_secrets.digest_of, [SECOND, kept.secret]))


def test_cells_serve_and_restart_while_cell_0_is_down(cluster):
    with cluster.door() as router, cluster.door(1) as node:
        namespace = node.namespace()
        kept, ended = (router.token("read write", namespace) for _ in range(2))
        router.admin.tokens.revoke(ended)
        cluster.stop(0)
        try:
            cluster.stop(1)
            cluster.start(1)  # neither this nor the new router has the flag
            with cluster.router() as address, cluster.door(address=address) as fresh:
                for door in (router, fresh, node):
                    agent = door.connect(kept.secret)
                    wait_until(
                        lambda a=agent: succeeds(lambda: a.add("event", NOTE, namespace=namespace))
                    )
                    for secret in (None, ended.secret):
                        with pytest.raises(Unauthenticated):
                            door.connect(secret).count(namespace=namespace)
        finally:
            cluster.start(0)
            cluster.await_whole()


def test_revoking_succeeds_only_when_every_cell_has_it(cluster, monkeypatch):
    monkeypatch.setattr("grainmesh_node.access.cluster._SPREAD_S", 0.2)
    with cluster.door() as router, cluster.door(0) as zero, cluster.door(1) as one:
        made = router.token("read", all_namespaces=True)
        cluster.stop(1)
        try:
            with pytest.raises(Unavailable, match="cell 1 has not confirmed"):
                router.admin.tokens.revoke(made)
            assert not works(zero, made.secret)
        finally:
            monkeypatch.undo()
            cluster.start(1)
            cluster.await_whole()
        router.admin.tokens.revoke(made)
        assert not works(one, made.secret)


def test_a_new_token_works_at_once_in_a_cell_that_was_not_told(cluster, monkeypatch):
    propose = CellClient.propose

    def only_to_cell_0(self, *arguments):
        return self.label == "cell 0" and propose(self, *arguments)

    monkeypatch.setattr(CellClient, "propose", only_to_cell_0)
    with cluster.door() as router, cluster.door(1) as node:
        for _ in range(3):
            assert works(node, router.token("read", "a").secret)


def test_a_router_that_does_not_know_the_tokens_lets_nothing_through(cluster, secrets):
    own = cluster.config(0).address
    # The node's port refuses this router, which lacks the cluster's certificate.
    with serve_router([str(own)], "127.0.0.1", 0) as address, Door(address, None) as door:
        for name in ("Count", "GetCatalog", "Merge", "Watch"):
            method = next(method for method in METHODS if method.name == name)
            assert isinstance(outcome(door.channel(secrets.token), method, ""), Unavailable)


def test_with_the_flag_nothing_passes_until_the_store_has_tokens():
    source = type("Open", (), {"keyring": lambda _: Keyring(cluster_pb2.Catalog(version=1))})()
    assert Gate(source, None).invoke(lambda *_: b"served", "Count", b"") == b"served"
    gate = Gate(source, FIRST)
    assert not gate.ready
    with pytest.raises(Unavailable):
        gate.invoke(lambda *_: b"served", "Count", b"")


def test_nodes_without_cluster_tls_do_not_serve_a_store_that_has_tokens(tmp_path):
    with (
        hosted_cluster(tmp_path) as hosted,
        Door(str(hosted.config((0, 0)).address), FIRST) as door,
    ):
        request = cluster_pb2.GetCatalogRequest()
        catalog = hosted.cells.client(0).ask("GetCatalog", request).catalog
        catalog.version += 1
        catalog.access.SetInParent()
        hosted.node((0, 0)).propose(put_catalog(catalog))
        for method in OF_NODES:
            assert outcome(door.channel(FIRST), method, "").reason == "ERR_CERTIFICATE"
        hosted.stop((0, 0))
        replica = hosted.start((0, 0))
        assert replica.ended.wait(60) and "--cluster-tls" in str(replica.fatal)
