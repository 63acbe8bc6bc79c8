"""An embedded store lives in somebody else's process, which forks and gets interrupted."""

import asyncio
import signal
import subprocess
import sys

import pytest

import grainmesh
from grainmesh_node.state.machine import Machine
from grainmesh_router.standalone import serve

FORKS = """
import multiprocessing, sys, grainmesh

db = grainmesh.open(sys.argv[1], embedder="none")
first = db.add("event", {"content": "before"}, vector=[1, 0])
assert db.recall(vector=[1, 0])[0].grain.hash == first
def work():
    try:
        db.add("event", {"content": "from the child"})
    except grainmesh.Unavailable as error:
        db.close()
        sys.exit(0 if "fork" in str(error) else 2)
    sys.exit(1)
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
assert child.exitcode == 0, child.exitcode
db.add("event", {"content": "after"}, vector=[0, 1])
assert len(db.recall(vector=[1, 1])) == 2
"""


def test_a_forked_child_is_refused_and_leaves_the_store_alone(tmp_path):
    done = subprocess.run([sys.executable, "-c", FORKS, tmp_path], capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    with grainmesh.open(tmp_path, embedder="none") as db:
        assert [grain.fields["content"] for grain in db.scan()] == ["after", "before"]


def test_ctrl_c_lets_the_write_finish_and_the_store_go_on(embedded, monkeypatch):
    sync = Machine.sync

    def interrupted(machine):
        signal.raise_signal(signal.SIGINT)
        sync(machine)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Machine, "sync", interrupted)
            embedded.add("event", {"content": "interrupted"})
    finally:
        signal.signal(signal.SIGINT, handler)
    embedded.add("event", {"content": "next"})
    assert embedded.count() == 2


def test_an_asyncio_client_on_a_second_loop_says_so(tmp_path):
    with serve(tmp_path, port=0, embedder="none") as address, asyncio.Runner() as first:
        db = grainmesh.aio.connect(address)
        assert first.run(db.count()) == 0
        with pytest.raises(grainmesh.Unavailable, match="event loop that first used it"):
            asyncio.run(db.count())
        first.run(db.close())
