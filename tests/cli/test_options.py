import pytest

import grainmesh
from grainmesh_node.embedding import sources
from tests.support.grains import ADDRESS, belief
from tests.support.processes import run_here

NOWHERE = "127.0.0.1:1"


@pytest.fixture
def folder(tmp_path):
    with grainmesh.open(tmp_path / "data", embedder="none") as db:
        db.add("belief", belief(created_at=1))
    return tmp_path / "data"


def test_exactly_one_store_is_named(folder):
    assert "give --data DIR or --server" in run_here("namespaces").refusal()
    assert "not both" in run_here("namespaces", "--data", folder, "--server", NOWHERE).refusal()
    assert "must not be empty" in run_here("namespaces", "--data", "").refusal()


def test_a_flag_beats_the_environment(folder):
    data, server = {"GRAINMESH_DATA": str(folder)}, {"GRAINMESH_SERVER": NOWHERE}
    assert "default" in run_here("namespaces", env=data).ok()
    assert "default" in run_here("namespaces", "--data", folder, env=server).ok()
    assert "HOST:PORT" in run_here("namespaces", "--server", "no port", env=data).refusal()
    assert "both set" in run_here("namespaces", env=data | server).refusal()


@pytest.mark.parametrize("option", ["--embedder", "--qdrant-url"])
def test_a_server_takes_no_store_settings(option):
    assert (
        f"{option} needs --data" in run_here("recall", "--server", NOWHERE, option, "x").refusal()
    )


@pytest.mark.parametrize(
    "command",
    [
        ("get", ADDRESS),
        ("recall", "x"),
        ("history", ADDRESS),
        ("supersede", ADDRESS, "a=b"),
        ("forget", ADDRESS),
        ("namespaces",),
        ("export", "out.mg"),
        ("reindex",),
    ],
    ids=lambda command: command[0],
)
def test_a_mistyped_folder_is_not_made_a_store(tmp_path, command):
    for path in (tmp_path / "typo", tmp_path):
        assert "there is no store at" in run_here(*command, "--data", path).refusal()
    assert not any(tmp_path.iterdir())


def test_a_faulty_grain_makes_no_folder(tmp_path):
    run_here("add", "belief", "subject=john", "--data", tmp_path / "new").refusal()
    assert not any(tmp_path.iterdir())


def test_a_model_is_loaded_only_to_embed_text(folder, tmp_path, monkeypatch):
    def load(source):
        raise grainmesh.Unavailable("a model was wanted")

    monkeypatch.setattr(sources, "load", load)
    store = ("--data", folder, "--embedder", "some/model")
    address = run_here("recall", *store, "--json").json()[0]["grain"]["hash"]
    for command in (
        ("recall", "coffee", "--mode", "keyword"),
        ("get", address),
        ("history", address),
        ("namespaces",),
        ("export", tmp_path / "out.mg"),
        ("forget", address),
    ):
        run_here(*command, *store).ok()
    assert "a model was wanted" in run_here("recall", "coffee", *store).refusal()


def test_commands_of_other_packages_are_found():
    assert "bench" in run_here("--help").ok()
    assert "grainmesh bench" in run_here("bench", "--help").ok()
    assert "No such command" in run_here("bnch").refusal()
