"""Which segments of a member's write-ahead log may be removed from outside."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from grainmesh_consensus.etcd import wal

_HOLD = """
import os, sys
for path in sys.argv[1:]:
    os.lockf(os.open(path, os.O_WRONLY), os.F_LOCK, 0)
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def locked(paths):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _HOLD, *paths], **pipes) as holder:
        assert holder.stdout.readline()
        yield


@pytest.mark.parametrize(
    ("held", "left"),
    [((), [0, 1, 2]), ((0,), [0, 1, 2]), ((1, 2), [1, 2]), ((2,), [2])],
    ids=["down", "starting", "needs one", "needs neither"],
)
def test_only_what_a_running_member_has_let_go_is_removed(tmp_path, held, left):
    (tmp_path / "wal").mkdir()
    paths = [tmp_path / "wal" / f"{n:016x}-{n * 500:016x}.wal" for n in range(3)]
    for path in paths:
        path.touch()
    with locked(paths[n] for n in held), ExitStack() as locks:
        assert wal.remove_released(tmp_path, 1, locks) == (left == [2])
    assert [segment.number for segment in wal.segments(tmp_path)] == left
