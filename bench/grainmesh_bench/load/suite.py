"""One run, from the preload to the report."""

import asyncio
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version

import psutil

import grainmesh
from grainmesh.cli.text import notice
from grainmesh_bench.load import figures, namespaces, progress, targets
from grainmesh_bench.load.fleet import Fleet
from grainmesh_bench.load.notes import notes_on
from grainmesh_bench.load.plan import Plan
from grainmesh_bench.load.protocol import Access, Assignment, Done, Preloaded, Problem, Stage, Tick
from grainmesh_bench.load.report import Clients, Report, latency_of, row_of
from grainmesh_bench.load.tally import Problems, Tally
from grainmesh_bench.load.timeline import Point, Timeline


@dataclass
class _Measured:
    """One stage, over all client processes."""

    tally: Tally = field(default_factory=Tally)
    points: list[Point] = field(default_factory=list)
    done: list[Done] = field(default_factory=list)
    machine_cpu: float = 0.0


@dataclass
class _Outcome:
    preloaded: int
    warmup: _Measured
    timed: _Measured
    interrupted: bool


@contextmanager
def _stopped_by_signals(fleet: Fleet) -> Iterator[None]:
    loop, numbers = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    # One that is ignored, as under nohup, stays so.
    before = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    for number in before:
        loop.add_signal_handler(number, fleet.stop)
    try:
        yield
    finally:
        for number, handler in before.items():
            loop.remove_signal_handler(number)
            signal.signal(number, handler)


async def _preload(fleet: Fleet, assignments: list[Assignment]) -> int:
    plan, grains = assignments[0].plan, 0
    with progress.shown("preload") as show:

        def hear(message: Preloaded | Tick) -> None:
            nonlocal grains
            assert isinstance(message, Preloaded)
            grains += message.grains
            show(grains / max(plan.preload, 1), f"{grains:,} grains")

        await fleet.order(assignments, hear)
    return grains


async def _measure(fleet: Fleet, plan: Plan, name: str, stage: Stage) -> _Measured:
    measured = _Measured()
    tally, live, kept = measured.tally, Timeline(plan, 1), Timeline(plan, plan.ticks_per_point)
    began = time.monotonic()
    with progress.shown(name) as show:

        def hear(tick: Preloaded | Tick) -> None:
            assert isinstance(tick, Tick)
            tally.merge(tick)
            if point := kept.add(tick):
                measured.points.append(point)
            # A stage's last tick comes early, and its rate would look like a collapse.
            if (latest := live.add(tick)) and latest.end_s <= time.monotonic() - began:
                troubles = {"backlog": latest.backlog, "missed": tally.missed}
                troubles |= {"errors": tally.errors.count(), "wrong": tally.wrong.count()}
                show(latest.end_s / stage.seconds, progress.state_of(latest, troubles))

        psutil.cpu_percent()  # the next reading is of the time since this one
        measured.done = await fleet.order([stage] * plan.processes, hear)
        measured.machine_cpu = round(psutil.cpu_percent() / 100, 3)
    measured.points += kept.rest()
    return measured


async def _drive(assignments: list[Assignment]) -> _Outcome:
    plan, fleet, warmup = assignments[0].plan, Fleet(), _Measured()
    with _stopped_by_signals(fleet):
        async with fleet:
            await fleet.start(plan.processes)
            preloaded = await _preload(fleet, assignments)
            if plan.warmup_s:
                warmup = await _measure(fleet, plan, "warm-up", Stage(plan.warmup_s, drains=False))
            timed = await _measure(fleet, plan, "load", Stage(plan.duration_s, drains=True))
            return _Outcome(preloaded, warmup, timed, interrupted=fleet.stopped)


def _audit(db: grainmesh.Client, names: list[str], done: list[Done]) -> list[Problem]:
    stored = [sum(counts) for counts in zip(*(d.stored for d in done), strict=True)]
    unsure = [sum(counts) for counts in zip(*(d.unsure for d in done), strict=True)]
    return list(namespaces.audit(db, names, stored, unsure))


def run(plan: Plan, addresses: list[str] | None, access: Access, cells: int | None) -> Report:
    run_id, started = namespaces.new_run_id(), datetime.now(UTC).replace(microsecond=0)
    wrong, notes = Problems(), []
    with (
        targets.opened(addresses, access, cells, plan.timeout_s) as (target, db),
        # A scratch store goes as a whole.
        namespaces.claimed(db, run_id, plan.namespaces, keep=plan.keep or not addresses) as claim,
    ):
        names = claim.names
        notice(f"writing to {figures.span_of(names)} on {figures.place_of(target)}")
        assignments = [Assignment(plan, target, access, names, n) for n in range(plan.processes)]
        outcome = asyncio.run(_drive(assignments))
        timed, tally = outcome.timed, outcome.timed.tally
        wrong.add([*outcome.warmup.tally.wrong.listed(), *tally.wrong.listed()])
        try:
            if not outcome.interrupted:
                wrong.add(_audit(db, names, timed.done))
        except grainmesh.Error as error:
            notes.append(f"The final count of grains failed: {error}")
        except KeyboardInterrupt:
            outcome.interrupted = True

    if claim.problem:
        notes.append(f"The namespaces could not all be dropped: {claim.problem}")
    seconds = max((done.seconds for done in timed.done), default=0.0)
    report = Report(
        run_id=run_id,
        version=version("grainmesh"),
        started=started,
        plan=plan,
        target=target,
        namespaces=names,
        dropped=claim.dropped,
        preloaded=outcome.preloaded,
        interrupted=outcome.interrupted,
        seconds=round(seconds, 3),
        total=row_of(tally, None, seconds),
        operations=[row_of(tally, name, seconds) for name in plan.mix | tally.latencies],
        wait=latency_of(tally.waits) if plan.rate else None,
        missed=tally.missed,
        cut_short=tally.cut_short,
        lacked_vectors=tally.lacked_vectors,
        errors=tally.errors.listed(),
        wrong=wrong.listed(),
        clients=Clients(
            cores=os.cpu_count() or 1,
            machine_cpu=timed.machine_cpu,
            process_cpu=[round(done.cpu_seconds / done.seconds, 3) for done in timed.done],
        ),
        timeline=timed.points,
        notes=[],
    )
    report.notes = [*notes_on(report), *notes]
    return report
