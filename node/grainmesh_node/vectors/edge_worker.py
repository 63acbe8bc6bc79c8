"""The process behind `EdgeEngine`: it holds the folder and answers its parent's calls."""

import fcntl
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

from grainmesh_node.vectors import edge_pipe
from grainmesh_node.vectors.edge_compaction import compact_forever
from grainmesh_node.vectors.edge_index import Index

_LOCK_WAIT_S = 30.0
_PARENT_CHECK_S = 0.5


def _lock(folder: Path) -> int:
    """Waits for an earlier worker, and for its builder, which inherits the lock, to exit."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    deadline = time.monotonic() + _LOCK_WAIT_S
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            time.sleep(0.01)
    raise TimeoutError(f"another process holds {folder}")


def _exit_with(parent: int) -> None:
    # A fork of the parent can hold the pipe open after the parent itself has died.
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_S)
    os._exit(0)


def _serve(index: Index, pipe: edge_pipe.Pipe) -> NoReturn:
    while True:
        name, *args = pipe.receive()
        with index.lock:
            failure, result = None, None
            try:
                if name == "lock":
                    index.folder_lock = (_lock(index.folder),)
                else:
                    result = getattr(index, name)(*args)
            except Exception as error:
                failure = f"{type(error).__name__}: {error}"
            pipe.send((failure, result))
            # Half of a failed change may have been made. Nothing, compaction included, may save it.
            if name == "close" or (failure and name != "search"):
                os._exit(0)


def _main(folder: Path, parent: int) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    index = Index(folder)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    threading.Thread(target=compact_forever, args=(index,), daemon=True).start()
    try:
        _serve(index, edge_pipe.to_parent())
    except ConnectionError:
        pass
    except BaseException as panic:
        print(f"grainmesh: the vector index crashed: {panic!r}", file=sys.stderr)
    # An orderly exit would have Edge flush changes that the manifest does not describe.
    os._exit(0)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
