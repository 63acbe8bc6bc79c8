import pytest

from tests.support.guarded import ANN
from tests.support.processes import run_here
from tests.support.running_cluster import running_cluster


@pytest.fixture
def admin(address, secrets):
    return lambda *words: run_here(*words, "--server", address, "--token-file", secrets.token_file)


def test_a_token_from_its_making_to_its_end(admin, address, tmp_path):
    file = tmp_path / "bot.token"
    create = ("token", "create", ANN, "--verbs", "read, write,vote", "--prefix", "cli/", "-o", file)
    token = admin(*create, "--ttl", "12h", "--calls-per-s", 500, "--json").json()["token"]
    assert token["expires_at"] - token["created_at"] == 12 * 3_600_000
    assert file.stat().st_mode & 0o777 == 0o600
    secret = file.read_text().strip()
    assert "exists" in admin(*create).refusal() and file.read_text().strip() == secret

    def bot(*words):
        return run_here(*words, "--server", address, env={"GRAINMESH_TOKEN": secret})

    bot("task", "create", "test it", "-n", "cli/a").ok()
    bot("task", "claim", "-n", "cli/a").ok()
    assert "does not reach" in bot("recall", "test").refusal()
    assert "500 calls_per_s" in bot("token", "whoami").ok()
    listed = admin("token", "list").ok()
    assert token["id"] in listed and secret not in listed
    assert secret not in admin("token", "revoke", secret).refusal()
    admin("token", "revoke", token["id"]).ok()
    assert "revoked" in bot("namespaces").refusal()
    assert "--token-file" in run_here("namespaces", "--server", address).refusal()


def test_only_the_secret_goes_to_the_output_and_a_refusal_leaves_no_file(admin, tmp_path):
    create = ("token", "create", ANN, "--all-namespaces", "--verbs")
    [secret] = admin(*create, "read").ok().splitlines()
    assert secret.startswith("gm_")
    assert "root" in admin(*create, "root", "-o", tmp_path / "token").refusal()
    assert not list(tmp_path.iterdir())


def test_quotas(admin):
    shown = admin("quota", "set", "--prefix", "trial/", "--grains", 5, "--json").json()
    assert {"name": "trial/", "prefix": True, "quota": {"grains": 5}} in shown
    assert "prefix trial/" in admin("quota", "list").ok()
    assert "at least one" in admin("quota", "set", "-n", "a").refusal()
    assert "trial/" not in admin("quota", "clear", "--prefix", "trial/").ok()


def test_a_server_is_verified_by_its_administrator(admin, address):
    admin("verify").ok()
    assert "token" in run_here("verify", "--server", address).refusal()


def test_a_cluster_keeps_its_tokens_when_the_flag_is_left_out(tmp_path, secrets):
    size = ("--cells", 1, "--replicas", 1, "--embedder", "none")
    with_flag = ("--admin-token-file", secrets.token_file)
    for flag in (with_flag, ("--cluster-tls", tmp_path / "own-tls")):
        with running_cluster(tmp_path, *size, *flag) as running:
            add = ("add", "event", "content=hello", "--server", running.address)
            assert "needs a token" in run_here(*add).refusal()
            run_here(*add, "--token-file", secrets.token_file).ok()


def test_a_writer_imports_notes_and_an_export_takes_the_import_right(server, tmp_path):
    source, copy = server.namespace(), tmp_path / "export.jsonl"
    (notes := tmp_path / "notes.jsonl").write_text(
        '{"grain_type": "event", "fields": {"content": "a"}}'
    )

    def run(verbs, *words):
        env = {"GRAINMESH_TOKEN": server.token(verbs, source).secret}
        return run_here(*words, "-n", source, "--server", server.address, env=env)

    run("write", "import", notes).ok()
    [grain] = server.admin.scan(namespace=source)
    server.admin.supersede(grain.hash, {"content": "changed"}, namespace=source)
    run("read", "export", copy).ok()
    assert "verb import" in run("write", "import", copy).err
    run("write import", "import", copy).ok()
