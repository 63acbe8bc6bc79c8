"""Room on disk for the tables that a reader or a writer has to join."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    try:
        # A database without a name is a temporary file behind a cache of 2 MB.
        with closing(sqlite3.connect("")) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, f"cannot write to the temporary folder ({error})") from error
