"""A duty that a thread repeats until it is closed."""

import logging
import threading
from collections.abc import Callable

from grainmesh_api.errors import Error

logger = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.02


class Routine:
    """The pauses start short and grow to `every_s`, so processes started together meet soon."""

    def __init__(self, name: str, every_s: float, step: Callable[[], object]) -> None:
        self.problem = ""  # why the last step failed
        self.closing = False
        self._every_s = every_s
        self._step = step
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"grainmesh-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def _run(self) -> None:
        pause_s = _FIRST_PAUSE_S
        while not self.closing:
            self._wake.clear()
            try:
                self._step()
                self.problem = ""
            except Error as error:
                self.problem = str(error)
            except Exception as error:
                logger.exception("%s failed", self._thread.name)
                self.problem = str(error)
            if not self.closing:
                self._wake.wait(pause_s)
            pause_s = min(pause_s * 1.3, self._every_s)

    def stop(self) -> None:
        self.closing = True
        self._wake.set()

    def close(self) -> None:
        self.stop()
        if self._thread.is_alive():
            self._thread.join()
