"""Merges the work of concurrent threads into groups, with no thread of its own."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

from grainmesh_api.errors import Unavailable


class _Waiter[T, R]:
    __slots__ = ("error", "gate", "item", "leads", "result")

    result: R

    def __init__(self, item: T) -> None:
        self.item = item
        self.leads = False
        self.error: BaseException | None = None
        self.gate = threading.Lock()
        self.gate.acquire()


class Combiner[T, R]:
    """A caller that finds a lane free runs at once, alone. Those that arrive meanwhile queue, and
    the first of them runs them as one group. So a lone caller pays nothing for the merging.
    """

    def __init__(
        self,
        run: Callable[[list[T]], Sequence[R]],
        weigh: Callable[[T], int],
        max_weight: int,
        lanes: int = 1,
    ) -> None:
        self._run = run
        self._weigh = weigh
        self._max_weight = max_weight
        self._free_lanes = lanes
        self._queue: deque[_Waiter[T, R]] = deque()
        self._lock = threading.Lock()

    def submit(self, item: T, timeout_s: float = -1) -> R:
        """Raises TimeoutError after waiting that long for others, who may still run the item."""
        with self._lock:
            waiter: _Waiter[T, R] | None = None
            if self._free_lanes:
                self._free_lanes -= 1
            else:
                waiter = _Waiter(item)
                self._queue.append(waiter)
        if waiter is None:
            return self._lead(item)
        try:
            if not waiter.gate.acquire(timeout=timeout_s):
                raise TimeoutError
        except BaseException:
            self._abandon(waiter)
            raise
        if waiter.leads:
            return self._lead(item)
        if waiter.error:
            raise waiter.error
        return waiter.result

    def _lead(self, item: T) -> R:
        followers: list[_Waiter[T, R]] = []
        try:
            if self._queue:
                self._gather(followers, self._max_weight - self._weigh(item))
            results = self._run([item, *[follower.item for follower in followers]])
            for position, follower in enumerate(followers, 1):
                follower.result = results[position]
            return results[0]
        except BaseException as error:
            # A Ctrl-C is meant for the thread that got it.
            shared = error if isinstance(error, Exception) else Unavailable("it was interrupted")
            for follower in followers:
                follower.error = shared
            raise
        finally:
            self._pass_lane()
            for follower in followers:
                follower.gate.release()

    def _gather(self, followers: list[_Waiter[T, R]], room: int) -> None:
        with self._lock:
            while self._queue and (room := room - self._weigh(self._queue[0].item)) >= 0:
                followers.append(self._queue.popleft())

    def _pass_lane(self) -> None:
        with self._lock:
            if self._queue:
                successor = self._queue.popleft()
                successor.leads = True
                successor.gate.release()
            else:
                self._free_lanes += 1

    def _abandon(self, waiter: _Waiter[T, R]) -> None:
        with self._lock:
            if waiter in self._queue:
                self._queue.remove(waiter)
        if waiter.leads:
            self._pass_lane()
