import subprocess
import sys
from contextlib import closing

import psutil

from grainmesh_node.text.segments import Segments


def test_a_writer_opens_while_a_child_still_has_the_last_ones_lock(tmp_path):
    """Any child has copies of all descriptors, from its fork until it runs its program."""
    with closing(Segments(folder := tmp_path / "index", fresh=True)) as first:
        first.commit(b"first")
        opened = psutil.Process().open_files()
        [lock] = [f.fd for f in opened if f.path == str(folder / ".tantivy-writer.lock")]
        wait = [sys.executable, "-c", "import sys; sys.stdin.read()"]
        child = subprocess.Popen(wait, stdin=subprocess.PIPE, pass_fds=[lock])
    with child, closing(Segments(folder, fresh=False)) as second:
        second.commit(b"second")
        assert second.searcher().bookmark == b"second"
