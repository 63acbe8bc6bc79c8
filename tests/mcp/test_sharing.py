"""Several servers on one folder."""

import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest
from huggingface_hub.constants import HF_HOME

import grainmesh
from grainmesh import Client
from grainmesh.mcp.shared_folder import SharedFolder
from grainmesh_node.rpc.service import NodeService
from tests.support.grains import belief
from tests.support.mcp import model_of, over_stdio

README = Path(__file__).resolve().parents[2] / "README.md"


class _Backend:
    def __init__(self, shared):
        self.call, self.close = lambda call: shared.call(call, None), shared.close


def joining(folder, **options):
    return Client(_Backend(SharedFolder(folder, "none", **options)))


def test_clients_with_the_readmes_configuration_share_a_memory_through_a_kill(tmp_path):
    (block,) = re.findall(r"```json\n(.*?mcpServers.*?)```", README.read_text("utf-8"), re.DOTALL)
    (entry,) = json.loads(block)["mcpServers"].values()
    assert entry["command"] == "grainmesh"
    # Only the home folder moves; the model's cache stays where it is.
    server = over_stdio(*entry["args"], env={"HOME": str(tmp_path), "HF_HOME": HF_HOME})
    before = set(psutil.Process().children())
    with ExitStack() as stack:
        first = stack.enter_context(model_of(server))
        drink = first.fact("john", "drinks", "green tea")
        (owner,) = set(psutil.Process().children()) - before
        second = stack.enter_context(model_of(server, mode="legacy"))
        assert second.found("beverage", mode="vector") == [drink]
        assert [second.add("event", content="A zebra")] == first.found("zebra", mode="keyword")

        with ThreadPoolExecutor(4) as pool:
            adding = [pool.submit(second.add, "event", content="note") for _ in range(60)]
            adding[10].result()
            owner.kill()
        added = [future.result() for future in adding]
        assert sorted(second.found("note", mode="keyword", k=100)) == sorted(added)
        assert second.found("beverage", mode="vector", k=1) == [drink]
    assert any(tmp_path.rglob("grainmesh.format"))


def test_the_others_carry_on_when_the_owner_exits(tmp_path):
    folder = tmp_path / ("longer than the path of a socket may be " * 4)
    with joining(folder) as first, joining(folder) as second, joining(folder) as third:
        added = {db.add("belief", belief()) for db in (first, second, third)}
        first.close()
        with ThreadPoolExecutor(2) as pool:
            added.update(pool.map(lambda db: db.add("belief", belief()), [second, third]))
        assert {grain.hash for grain in second.scan()} == added and third.count() == 5
    assert list((folder / "mcp").iterdir()) == []


def test_a_write_whose_answer_is_lost_with_its_owner_is_applied_once(tmp_path, monkeypatch):
    def apply_and_end(service, *request):
        monkeypatch.undo()
        NodeService.invoke(service, *request)
        first.close()
        raise grainmesh.Unavailable("the store is closed", reason="ERR_CLOSED")

    monkeypatch.setattr(NodeService, "invoke", apply_and_end)
    with closing(SharedFolder(tmp_path, "none")) as first, joining(tmp_path) as second:
        first.open()
        assert [second.add("belief", belief())] == [grain.hash for grain in second.scan()]
        with pytest.raises(grainmesh.Unavailable, match="stopping"):
            first.open()


def test_the_socket_is_its_users_alone(tmp_path):
    tmp_path.chmod(0o755)
    with joining(tmp_path) as first, joining(tmp_path) as second:
        first.add("belief", belief())
        assert stat.S_IMODE((tmp_path / "mcp").stat().st_mode) == 0o700
        (tmp_path / "mcp").chmod(0o777)
        with pytest.raises(grainmesh.InvalidArgument, match="only this user"):
            second.count()
        (tmp_path / "mcp").chmod(0o700)
        assert second.count() == 1


def test_a_folder_that_another_program_has_is_named_and_later_taken(tmp_path):
    with joining(tmp_path, timeout_s=0.2) as db:
        with (
            closing(grainmesh.open(tmp_path, embedder="none")),
            pytest.raises(grainmesh.Unavailable, match="--server"),
        ):
            db.count()
        assert db.count() == 0
