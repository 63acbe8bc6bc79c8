"""Clients and one server: what works, what each mistake is told, and new certificates."""

import asyncio
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from datetime import UTC, datetime, timedelta

import grpc
import pytest

import grainmesh
from grainmesh import aio
from grainmesh_api import callers, dialing
from grainmesh_api.addresses import Address
from grainmesh_api.certificates import AS_CLIENT, AS_SERVER
from grainmesh_api.channel import Channel
from grainmesh_api.tls import TlsFolder
from grainmesh_api.v1.service_pb2 import DescribeRequest
from grainmesh_router.init import folder as files
from grainmesh_router.init.authority import Pair
from grainmesh_router.standalone import serve
from tests.support.certificates import Secrets, issue_into, shown_certificate
from tests.support.cluster_load import note, under_load
from tests.support.processes import run_here

LAST_WEEK = datetime.now(UTC) - timedelta(days=7)


def served(folder, **options):
    return serve(folder / "data", **{"port": 0, "embedder": "none"} | options)


def count_blocking(address, **options):
    with grainmesh.connect(address, **options) as db:
        return db.count()


def count_awaiting(address, **options):
    async def count():
        async with aio.connect(address, **options) as db:
            return await db.count()

    return asyncio.run(count())


either_client = pytest.mark.parametrize("count", [count_blocking, count_awaiting])


def test_every_client_speaks_tls(tmp_path, secrets):
    with served(tmp_path, tls=secrets.tls, admin_token=secrets.token) as address:
        run_here("add", "event", "content=hi", "--server", address, *secrets.client_options).ok()
        for count in (count_blocking, count_awaiting):
            assert count(address, token=secrets.token, ca=secrets.ca) == 1
        env = {"GRAINMESH_CA": str(secrets.ca), "GRAINMESH_TOKEN": secrets.token}
        assert "sound" in run_here("verify", "--server", address, env=env).ok()
        load = ["--duration=0.2", "--warmup=0", "--preload=20", "--namespaces=2", "--processes=1"]
        options = ["--server", address, *secrets.client_options, "--agents=2", "--json"]
        assert run_here("bench", "load", *load, *options).json()["total"]["calls"] > 0


@contextmanager
def bare_server(folder):
    """Shows a certificate that our own servers would refuse to start with."""
    pair = [(folder / name).read_bytes() for name in ("tls.key", "tls.crt")]
    with ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads)
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(0).wait()


@either_client
@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ({"hosts": ["elsewhere.example"]}, "not for that name"),
        ({"now": LAST_WEEK}, "has expired"),
        ({"now": LAST_WEEK + timedelta(days=14)}, "not valid yet"),
    ],
)
def test_a_flawed_certificate_is_named(tmp_path, impatient, count, flaw, said):
    folder = issue_into(tmp_path, Pair.authority("test"), **flaw)
    with bare_server(folder) as address, pytest.raises(grainmesh.Unavailable, match=said) as caught:
        count(address, ca=folder / "ca.crt")
    assert caught.value.reason == "ERR_TLS"


@either_client
def test_a_mismatch_of_ca_or_protocol_is_named(tmp_path, secrets, impatient, count):
    with served(tmp_path, tls=secrets.tls) as address:
        with pytest.raises(grainmesh.Unavailable, match="not from a CA that is trusted"):
            count(address, ca=secrets.cluster_tls / "ca.crt")
        with pytest.raises(grainmesh.Unavailable, match="as a TLS port does on plaintext"):
            count(address)
    with served(tmp_path) as address, pytest.raises(grainmesh.Unavailable, match="not speak TLS"):
        count(address, ca=secrets.ca)


@pytest.mark.parametrize("ca", ["missing", "admin-token", "tls", "", 7])
def test_a_ca_file_that_is_none_is_refused_at_once(secrets, ca):
    with pytest.raises(grainmesh.InvalidArgument, match=r"cannot read|no whole cert|be a path"):
        grainmesh.connect("127.0.0.1:1", ca=secrets.folder / ca if ca and ca != 7 else ca)


@either_client
@pytest.mark.parametrize(
    ("host", "opener"),
    [
        *((host, "insecure_channel") for host in ("localhost", "127.0.0.9", "[::1]")),
        *((host, "secure_channel") for host in ("192.0.2.1", "db.invalid", "localhost.invalid")),
    ],
)
def test_a_token_goes_in_clear_only_to_loopback(monkeypatch, count, host, opener):
    class Opened(BaseException):
        """Raised in place of a channel, so nothing is dialled."""

    for api in (grpc, grpc.aio):
        for name in ("insecure_channel", "secure_channel"):

            def stop(*_, name=name):
                opened.append(name)
                raise Opened

            monkeypatch.setattr(api, name, stop)
    opened = []
    with pytest.raises((Opened, asyncio.CancelledError)):
        count(f"{host}:7410", token="secret")
    assert opened == [opener]


def test_a_router_passes_no_token_on_in_clear(tmp_path, secrets, monkeypatch):
    def forward(address):
        callers.presented.set(callers.Credentials(secrets.token))
        with closing(Channel(address)) as channel:
            return channel.ask("Describe", DescribeRequest(), 30)

    with served(tmp_path, admin_token=secrets.token) as address:
        assert copy_context().run(forward, address) is not None
        monkeypatch.setattr(dialing, "is_loopback", lambda _: False)
        with pytest.raises(grainmesh.Unauthenticated, match="needs a token"):
            copy_context().run(forward, address)


def rewrite(name, change):
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


DAMAGE = {
    "is not the key of": rewrite("tls.key", lambda _: Pair.authority("other").key_pem()),
    "no whole certificate": rewrite("tls.crt", lambda pem: pem[:300]),
    "in the middle of a certificate": rewrite("tls.crt", lambda pem: pem + pem[:300]),
    "no whole, unencrypted key": rewrite("tls.key", lambda _: b""),
    "byte order mark": rewrite("tls.crt", lambda pem: b"\xef\xbb\xbf" + pem),
    "cannot read": lambda folder: (folder / "tls.key").unlink(),
    "is not a folder": shutil.rmtree,
    "expired on": lambda folder: issue_into(folder, Pair.authority("other"), now=LAST_WEEK),
    "lacks serverAuth": lambda folder: issue_into(folder, Pair.authority("x"), roles=[AS_CLIENT]),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_a_server_does_not_start_on_a_damaged_folder(tmp_path, secrets, said):
    DAMAGE[said](secrets.tls)
    with pytest.raises(grainmesh.InvalidArgument, match=said), served(tmp_path, tls=secrets.tls):
        pass
    assert not (tmp_path / "data").exists()


def test_a_running_server_outlasts_a_damaged_folder_and_takes_the_next(tmp_path, secrets, caplog):
    live, ca = tmp_path / "live", shutil.copy(secrets.ca, tmp_path / "ca.crt")
    shutil.copytree(secrets.tls, live)
    with (
        served(tmp_path, tls=live) as address,
        grainmesh.connect(address, ca=ca) as db,
        under_load(db, ["busy"]),
    ):
        first = shown_certificate(address, ca)
        for said, damage in DAMAGE.items():
            shutil.copytree(secrets.tls, live, dirs_exist_ok=True)
            damage(live)
            assert count_blocking(address, ca=ca) == 0
            assert shown_certificate(address, ca) == first
            assert said in caplog.text
        files.renew(secrets.folder, (), (), 30)
        shutil.copytree(secrets.tls, live, dirs_exist_ok=True)
        assert shown_certificate(address, ca) == TlsFolder(secrets.tls).current().chain[0] != first


def test_a_secret_is_followed_through_a_swap_of_links(tmp_path):
    """As the kubelet lays one out. The HTTP port's context follows too."""
    authority, mount = Pair.authority("test"), tmp_path / "mount"
    versions = [issue_into(mount / f"..{n}", authority) for n in range(2)]
    (mount / "..data").symlink_to("..0")
    for name in ("tls.crt", "tls.key", "ca.crt"):
        (mount / name).symlink_to(f"..data/{name}")
    context = TlsFolder(mount).ssl_context()
    with (
        served(tmp_path, tls=mount) as address,
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor(1) as thread,
    ):
        listener.settimeout(60)
        for version in versions:
            (mount / "next").symlink_to(version.name)
            (mount / "next").replace(mount / "..data")
            accepted = thread.submit(
                lambda: context.wrap_socket(listener.accept()[0], server_side=True).close()
            )
            for at in (address, str(Address(*listener.getsockname()))):
                shown = shown_certificate(at, mount / "ca.crt")
                assert shown == TlsFolder(version).current().chain[0]
            accepted.result()


def test_open_clients_follow_the_server_to_a_new_ca(tmp_path, secrets):
    other, ca = Secrets.made_in(tmp_path / "other"), shutil.copy(secrets.ca, tmp_path / "ca.crt")

    async def across_the_change():
        with ExitStack() as first:
            address = first.enter_context(served(tmp_path, tls=secrets.tls))
            with closing(grainmesh.connect(address, ca=ca)) as db:
                async with aio.connect(address, ca=ca) as waiting:
                    note(db, "before")
                    assert await waiting.count() == 1
                    await asyncio.to_thread(first.close)
                    shutil.copy(other.ca, ca)
                    with served(tmp_path, tls=other.tls, port=Address.parse(address).port):
                        assert db.count() == await waiting.count() == 1

    asyncio.run(across_the_change())


@pytest.mark.parametrize(
    ("roles", "hosts", "said"),
    [
        ([AS_SERVER, AS_CLIENT], ["db.example"], "not for serverAuth only"),
        ([AS_SERVER], ["r0.nodes.example"], "also for r0.nodes.example"),
    ],
)
def test_a_certificate_for_clients_that_could_pass_as_the_cluster_is_refused(
    tmp_path, roles, hosts, said
):
    authority, names = Pair.authority("shared"), ["*.nodes.example", "localhost"]
    inner = issue_into(tmp_path / "inner", authority, names, [AS_SERVER, AS_CLIENT])
    running = TlsFolder(issue_into(tmp_path / "outer", authority, ["db.example", "localhost"]))
    running.keep_apart_from(TlsFolder(inner, mutual=True))
    harmless = running.current()
    outer = issue_into(tmp_path / "outer", authority, hosts, roles)
    assert running.current() is harmless
    options = ["--tls", outer, "--cluster-tls", inner, "--port=0"]
    assert said in run_here("router", "--nodes=127.0.0.1:1", *options).refusal()
