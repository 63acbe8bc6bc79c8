"""What SIGINT and SIGTERM mean to a server."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_received = 0


def is_hurried() -> bool:
    """Whether a second signal has asked to skip any wait that is only a courtesy."""
    return _received > 1


def _receive(_number: int, _frame: object) -> None:
    global _received
    _received += 1
    if _received == 1:
        raise KeyboardInterrupt
    # Raising again could cut a step of the shutdown in half, and the next would wait for it.
    _handle_with(signal.SIG_DFL)


def _handle_with(handler: signal._HANDLER) -> None:
    for number in _SIGNALS:
        signal.signal(number, handler)


@contextmanager
def on_signal() -> Iterator[None]:
    """The first signal unwinds the block, the second hurries that, and a third ends the process."""
    global _received
    _handle_with(_receive)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        _received = 0
        _handle_with(signal.default_int_handler)
