"""`grainmesh init`, and the refusal that leads to it."""

import os
import socket
import stat

import grpc
import pytest

from grainmesh_api.certificates import AS_CLIENT, load, parse
from grainmesh_api.secrets import read_admin_secret
from tests.support.processes import run_here


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def both(folder):
    return load(folder / "tls", mutual=False), load(folder / "cluster-tls", mutual=True)


def test_it_makes_two_sides_that_do_not_trust_each_other(tmp_path):
    folder, before = tmp_path / "new" / "secrets", os.umask(0)
    try:
        run_here("init", folder, "--name=DB.example.", "--node-name=*.nodes.example").ok()
    finally:
        os.umask(before)
    outer, inner = both(folder)
    assert outer.covers("db.example") and not outer.covers("r0.nodes.example")
    assert inner.covers("r0.nodes.example") and not inner.covers("a.r0.nodes.example")
    assert not outer.may_act(AS_CLIENT) and not outer.is_under(inner.authorities)
    assert read_admin_secret(folder / "admin-token")
    for path in [folder, *folder.rglob("*")]:
        is_private = path.is_dir() or path.suffix == ".key" or path.name == "admin-token"
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == (0 if is_private else 0o044), path


def test_it_overwrites_nothing(secrets, tmp_path):
    before = contents(secrets.folder)
    assert "--renew" in run_here("init", secrets.folder).refusal()
    assert contents(secrets.folder) == before
    (mine := tmp_path / "mine").mkdir()
    (mine / "grainmesh.toml").write_text("port = 1")
    assert "grainmesh.toml exists" in run_here("init", mine).refusal()
    assert "has no ca folder" in run_here("init", mine, "--renew").refusal()
    assert [path.name for path in mine.iterdir()] == ["grainmesh.toml"]


@pytest.mark.parametrize("name", ["db:7410", "0.0.0.0", "*", "a b", "bücher.example", "", "1.2.3"])
def test_a_bad_name_leaves_nothing_behind(tmp_path, name):
    assert "not a name to dial" in run_here("init", tmp_path / "s", "--name", name).refusal()
    assert not (tmp_path / "s").exists()


def test_renewing_changes_only_the_certificates_and_their_keys(secrets):
    before = contents(secrets.folder)
    run_here("init", secrets.folder, "--renew", "--name=one.example").ok()
    run_here("init", secrets.folder, "--renew", "--node-name=10.0.0.2", "--days=2").ok()
    changed = {
        path for path, content in contents(secrets.folder).items() if before[path] != content
    }
    sides = secrets.tls, secrets.cluster_tls
    assert changed == {side / name for side in sides for name in ("tls.crt", "tls.key")}
    outer, inner = both(secrets.folder)
    assert {*outer.names} - {*inner.names} == {"one.example"}
    assert {*inner.names} - {*outer.names} == {"10.0.0.2"}


def test_the_old_ca_goes_only_after_what_it_issued(secrets):
    def trusted():
        return parse(secrets.ca.read_bytes(), secrets.ca)

    (old,) = trusted()
    run_here("init", secrets.folder, "--add-ca").ok()
    assert trusted()[0] == old != (new := trusted()[1])
    assert "--renew it first" in run_here("init", secrets.folder, "--drop-old-ca").refusal()
    run_here("init", secrets.folder, "--renew").ok()
    run_here("init", secrets.folder, "--drop-old-ca").ok()
    assert trusted() == [new] and both(secrets.folder)[0].is_under([new])
    assert len(list(secrets.folder.glob("ca/*.key"))) == 2


REPLICA = ["--cluster=c", "--cell=0", "--name=r0", "--replicas=r0=localhost:1"]
COMMANDS = {
    "serve": ["serve", "--host=0.0.0.0"],
    "up": ["cluster", "up", "--host=0.0.0.0"],
    "router": ["router", "--nodes=127.0.0.1:1", "--host=0.0.0.0"],
    "node": ["node", *REPLICA, "--listen=0.0.0.0:1"],
    "member": ["member", *REPLICA, "--listen=0.0.0.0:1"],
}


@pytest.mark.parametrize(
    ("command", "given", "lacking"),
    [
        ("serve", [], "--tls and --admin-token-file"),
        ("serve", ["tls"], "--admin-token-file"),
        ("serve", ["admin-token-file"], "--tls"),
        ("up", ["tls", "cluster-tls"], "--admin-token-file"),
        ("up", ["cluster-tls", "admin-token-file"], "--tls"),
        ("router", ["tls", "cluster-tls"], "--admin-token-file"),
        ("router", ["cluster-tls", "admin-token-file"], "--tls"),
        ("router", ["tls", "admin-token-file"], "--cluster-tls"),
        ("node", ["cluster-tls"], "--admin-token-file"),
        ("node", ["admin-token-file"], "--cluster-tls"),
        ("member", [], "--cluster-tls"),
    ],
)
def test_only_loopback_may_go_unguarded(tmp_path, secrets, monkeypatch, command, given, lacking):
    for owner, name in [(grpc, "server"), (os, "execve"), (socket, "create_server")]:
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("it would have listened"))
    options = [f"--{key}={secrets.folder / key.removesuffix('-file')}" for key in given]
    env = {"GRAINMESH_DATA": str(tmp_path / "data")}
    said = run_here(*COMMANDS[command], *options, env=env).refusal()
    assert f"needs {lacking}" in said and "`grainmesh init" in said
    assert not (tmp_path / "data").exists()


def test_a_replica_refuses_a_certificate_that_its_peers_would(tmp_path, secrets):
    replica = ["--data", tmp_path / "data", *REPLICA[:3], "--replicas=r0=127.0.0.2:1"]
    for command in ("node", "member"):
        said = run_here(command, *replica, "--cluster-tls", secrets.cluster_tls).refusal()
        assert "not for 127.0.0.2" in said
        said = run_here(command, *replica, "--cluster-tls", secrets.tls).refusal()
        assert "lacks clientAuth" in said
