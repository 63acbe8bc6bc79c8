"""Counts what each token and namespace uses of this process, and refuses what is past its quota."""

import math
import threading
import time
from collections import Counter
from collections.abc import Sequence

from grainmesh_api.errors import RATE_LIMIT, Overloaded
from grainmesh_node.access.keyring import Caller, Limits

_BURST_S = 1.0
_MIN_SWEEP = 4096

_Meter = tuple[str, str, int]  # whose, of what, and how much of it a second


def _refusal(cause: str, quota: str, wait_s: float) -> Overloaded:
    metadata = {"quota": quota, "retry_after_ms": str(math.ceil(wait_s * 1000))}
    return Overloaded(cause, reason=RATE_LIMIT, metadata=metadata)


class Meters:
    """A meter is the time until which its use is paid for. A call passes unless that is more than
    a burst ahead, so one that is larger than the burst passes too, and is paid for afterwards.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paid_until: dict[_Meter, float] = {}
        self._sweep_at = _MIN_SWEEP
        self._inside: Counter[tuple[str, bool]] = Counter()

    def admit(self, payers: Sequence[Limits], calls: int, size_bytes: int) -> None:
        """The first payer is the token, which pays for all `calls`. A refusal costs nothing."""
        costs: list[tuple[_Meter, int]] = []
        for limits in payers:
            if limits.calls_per_s:
                costs.append(((limits.owner, "calls", limits.calls_per_s), calls))
            if limits.bytes_per_s:
                costs.append(((limits.owner, "bytes", limits.bytes_per_s), size_bytes))
            calls = 1
        if not costs:
            return
        with self._lock:
            now = time.monotonic()
            for meter, _ in costs:
                if (wait_s := self._paid_until.get(meter, now) - now - _BURST_S) >= 0:
                    owner, what, rate = meter
                    cause = f"{owner} is past its quota of {rate:,} {what} a second"
                    raise _refusal(cause, f"{what}_per_s", wait_s)
            for meter, amount in costs:
                self._add(meter, amount, now)

    def charge(self, payers: Sequence[Limits], size_bytes: int) -> float:
        """For a reply, which is never refused. Tells how long until another call would pass."""
        wait_s = 0.0
        for limits in payers:
            if limits.bytes_per_s:
                with self._lock:
                    meter, now = (limits.owner, "bytes", limits.bytes_per_s), time.monotonic()
                    wait_s = max(wait_s, self._add(meter, size_bytes, now) - now - _BURST_S)
        return wait_s

    def _add(self, meter: _Meter, amount: int, now: float) -> float:
        if len(self._paid_until) >= self._sweep_at:
            self._paid_until = {m: until for m, until in self._paid_until.items() if until > now}
            self._sweep_at = max(_MIN_SWEEP, 2 * len(self._paid_until))
        until = max(self._paid_until.get(meter, now), now) + amount / meter[2]
        self._paid_until[meter] = until
        return until

    def enter(self, caller: Caller, waits: bool) -> None:
        most = caller.watchers if waits else caller.concurrent_calls
        with self._lock:
            if most and self._inside[caller.id, waits] >= most:
                what = "watchers" if waits else "concurrent_calls"
                cause = f"{caller.limits.owner} has its quota of {most:,} {what.replace('_', ' ')}"
                raise _refusal(cause, what, 0)
            self._inside[caller.id, waits] += 1

    def leave(self, caller: Caller, waits: bool) -> None:
        with self._lock:
            if left := self._inside.pop((caller.id, waits)) - 1:
                self._inside[caller.id, waits] = left
