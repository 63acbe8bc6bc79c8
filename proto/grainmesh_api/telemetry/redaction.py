"""Keeps the words of errors out of logs wherever they could quote a grain, a query or a token."""

import logging
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

from grainmesh_api.errors import Conflict, Denied, Error, InvalidArgument, NotFound
from grainmesh_api.telemetry import traces

PACKAGES = ("grainmesh_api", "grainmesh_consensus", "grainmesh_node", "grainmesh_router")

_ABOUT_A_CALL = (InvalidArgument, NotFound, Conflict, Denied)
_ABOUT_THE_SET_UP = ("ERR_CERTIFICATE", "ERR_FOLDER", "ERR_VERSION", "ERR_WRONG_CLUSTER")
# RocksDB and tantivy have no error types of their own.
_ABOUT_FILES = re.compile(r"IO error|Corruption: |An IO error occurred|Failed to (open|acquire)")
_MAX_CHAIN = 8


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it, also the suppressed ones, whose words it may repeat."""
    for _ in range(_MAX_CHAIN):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _is_harmless(error: BaseException) -> bool:
    if isinstance(error, Error):
        return not isinstance(error, _ABOUT_A_CALL) or error.reason in _ABOUT_THE_SET_UP
    if type(error) in (Exception, ValueError):
        return bool(_ABOUT_FILES.match(str(error)))
    return isinstance(error, OSError) or type(error).__module__.startswith("httpx")


def _kind(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return (error.reason if isinstance(error, Error) else type(error).__name__) + place


def words_of(error: BaseException) -> str:
    """What it says, if that is about disks, networks or set-up. Otherwise, its kind and place."""
    if not _is_harmless(error):
        return _kind(error)
    words = str(error)
    for inner in _chain(error):
        if not _is_harmless(inner) and str(inner):
            words = words.replace(repr(inner), _kind(inner)).replace(str(inner), _kind(inner))
    return words


def traceback_of(error: BaseException) -> str:
    return "\nwhich led to\n".join(
        "".join(["Traceback (most recent call last):\n", *traceback.format_tb(one.__traceback__)])
        + f"{type(one).__name__}: {words_of(one) if _is_harmless(one) else '(words withheld)'}"
        for one in reversed(list(_chain(error)))
    )


def clean(record: logging.LogRecord) -> bool:
    """A logging filter. It also gives the record the `trace_id` and `span_id` of the work."""
    if record.name == "opentelemetry.util.re":  # it quotes a malformed header for the collector
        record.args = ("(withheld)",) if record.args else ()
    if isinstance(record.msg, BaseException):
        record.msg = words_of(record.msg)
    if isinstance(record.args, tuple):
        record.args = tuple(words_of(x) if isinstance(x, BaseException) else x for x in record.args)
    if record.exc_info and (error := record.exc_info[1]):
        record.exc_info, record.exc_text = None, traceback_of(error)
    if (parent := traces.current()) and parent.header not in ("", traces.DECLINED.header):
        _, record.trace_id, record.span_id, _ = parent.header.split("-")
    return True


class _Cleaner(logging.Handler):
    """A logger's filter does not see its children's records, but a handler does."""

    def emit(self, record: logging.LogRecord) -> None:
        clean(record)
        # Having this handler must not cost an application without any the warnings on stderr.
        last = logging.lastResort
        if last and record.levelno >= last.level and not logging.root.handlers:
            package = logging.getLogger(record.name.partition(".")[0])
            if package.handlers == [self]:
                last.handle(record)


_CLEANER = _Cleaner()


def guard_loggers() -> None:
    """Cleans the store's records before an application's own handlers get them."""
    for package in PACKAGES:
        logger = logging.getLogger(package)
        if _CLEANER not in logger.handlers:
            logger.handlers = [_CLEANER, *logger.handlers]
