"""One stage in one client process: its agents make their calls, and the outcomes are timed."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from grainmesh import Conflict, Error, NotFound, aio
from grainmesh_bench.load.calls import Call, Calls
from grainmesh_bench.load.checks import WrongAnswer
from grainmesh_bench.load.pacing import ClosedLoop, FixedRate, Pace
from grainmesh_bench.load.plan import Plan
from grainmesh_bench.load.protocol import Assignment, Problem, Stage, Tick
from grainmesh_bench.load.tally import Tally

_MAX_EXAMPLE_CHARS = 300


def _pace(plan: Plan, stage: Stage, process: int) -> Pace:
    if plan.rate is None:
        return ClosedLoop(stage.seconds)
    # The processes take turns, so that together they keep an even beat.
    rate, offset_s = plan.rate / plan.processes, process / plan.rate
    return FixedRate(rate, offset_s, stage.seconds, plan.max_wait_s, stage.drains)


class Agents:
    def __init__(
        self, assignment: Assignment, stage: Stage, calls: Calls, tell: Callable[[Tick], None]
    ) -> None:
        plan = assignment.plan
        self._count = plan.share(plan.agents, assignment.process)
        self._tick_s = plan.tick_s
        self._seconds = stage.seconds
        self._pace = _pace(plan, stage, assignment.process)
        self._calls = calls
        self._tell = tell
        self._tallies: defaultdict[int, Tally] = defaultdict(Tally)
        self._told = 0
        self._began = time.monotonic()

    def _now(self) -> float:
        return time.monotonic() - self._began

    def _tally(self, moment: float) -> Tally:
        return self._tallies[max(int(moment / self._tick_s), self._told)]

    async def run(self, clients: Sequence[aio.Client]) -> None:
        """When it is cancelled, it still tells all that it has measured."""
        ticking = asyncio.create_task(self._keep_telling())
        try:
            async with asyncio.TaskGroup() as agents:
                for agent in range(self._count):
                    agents.create_task(self._work(clients[agent % len(clients)]))
            await asyncio.sleep(self._seconds - self._now())  # a slow timetable ends early
        finally:
            ticking.cancel()
            now = self._now()
            self._tally(now).missed += self._pace.backlog(now)
            self._tell_before(max(self._tallies) + 1)

    async def _keep_telling(self) -> None:
        while True:
            await asyncio.sleep((self._told + 1) * self._tick_s - self._now())
            self._tell_before(int(self._now() / self._tick_s))

    def _tell_before(self, tick: int) -> None:
        backlog = self._pace.backlog(self._now())
        while self._told < tick:
            tally = self._tallies.pop(self._told, None) or Tally()
            self._tell(tally.as_tick(self._told, backlog))
            self._told += 1

    async def _work(self, db: aio.Client) -> None:
        while True:
            now = self._now()
            intended, missed = self._pace.turn(now)
            self._tally(now).missed += missed
            if intended is None:
                return
            if intended > now:
                await asyncio.sleep(intended - now)
            await self._time(db, self._calls.draw(), intended)

    async def _time(self, db: aio.Client, call: Call, intended: float) -> None:
        started = self._now()
        if isinstance(self._pace, ClosedLoop):
            intended = started  # building the call is the harness's own time
        try:
            answer = await call.send(db, namespace=call.namespace)
            ended = self._now()
            call.settle(answer)
        except asyncio.CancelledError:
            self._tally(self._now()).cut_short += 1
            raise
        except WrongAnswer as wrong:
            self._tally(self._now()).wrong.add([_problem(call, wrong.rule, wrong.evidence)])
        except (NotFound, Conflict) as error:
            # Agents ask only for acknowledged grains, and no two supersede the same one.
            self._tally(self._now()).wrong.add([_problem(call, error.reason, str(error))])
        except Error as error:
            self._tally(self._now()).errors.add([_problem(call, error.reason, str(error))])
            await asyncio.sleep(0)  # a call that fails before any I/O has let no other task run
        else:
            tally = self._tally(ended)
            tally.latencies[call.operation].record(ended - intended)
            tally.waits.record(started - intended)
            tally.lacked_vectors += call.operation == "hybrid" and answer.pending > 0


def _problem(call: Call, cause: str, example: str) -> Problem:
    return Problem(call.operation, cause, f"{example:.{_MAX_EXAMPLE_CHARS}} (in {call.namespace})")
