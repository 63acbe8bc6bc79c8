"""The grpcurl commands of docs/api.md run as they stand."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

import grainmesh
from grainmesh_router.standalone import serve
from tests.support.certificates import Secrets

pytestmark = pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")

PAGE = (Path(__file__).resolve().parents[2] / "docs/api.md").read_text("utf-8")
BLOCKS = [block for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL) if "grpcurl" in block]


def run(block, address, folder):
    script = block.replace("127.0.0.1:7410", address)
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_in_plaintext(tmp_path):
    calls, _, stubs = BLOCKS
    with serve(tmp_path / "data", port=0, embedder="none") as address:
        out = run(calls, address, tmp_path)
        run(stubs, address, tmp_path)
        with grainmesh.connect(address) as db:
            [grain] = db.scan(where={"object": "coffee"})
    assert out.count(grain.hash) == 2  # as it was added, and as it was recalled
    files = FileDescriptorSet.FromString((tmp_path / "grainmesh.binpb").read_bytes()).file
    assert "MemoryService" in [service.name for file in files for service in file.service]


def test_with_tls_and_a_token(tmp_path):
    secrets = Secrets.made_in(tmp_path / "secrets")
    guards = {"tls": secrets.tls, "admin_token": secrets.token}
    with serve(tmp_path / "data", port=0, embedder="none", **guards) as address:
        added = json.loads(run(BLOCKS[1], address, tmp_path))
        with secrets.connect(address) as db:
            assert db.get(added["hash"], namespace="ops").fields["content"] == "Deployed v2"
