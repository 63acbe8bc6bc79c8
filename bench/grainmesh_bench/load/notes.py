"""What a reader must know before trusting a report's figures."""

from collections.abc import Iterator

from grainmesh.cli.text import counted
from grainmesh_bench.load.figures import figure
from grainmesh_bench.load.report import Clients, Report

# Past this, calls queue for the interpreter, although it is not yet busy all of the time.
_BUSY_PROCESS = 0.8
_BUSY_MACHINE = 0.9
_KEPT_UP = 0.95


def notes_on(report: Report) -> Iterator[str]:
    plan, target = report.plan, report.target
    if report.interrupted and not report.seconds:
        yield "Interrupted before the timed part began."
    elif report.interrupted:
        yield (
            f"Interrupted after {report.seconds:.1f} s of {plan.duration_s:g}, with "
            f"{counted(report.cut_short, 'call')} in progress. The final count was skipped."
        )
    if report.seconds:
        yield from about_clients(report.clients)
    if plan.rate and report.seconds:
        yield from _about_rate(report, plan.rate)
    if report.total.errors:
        yield f"{counted(report.total.errors, 'call')} failed, and the percentiles leave them out."
    if report.lacked_vectors:
        yield (
            f"{counted(report.lacked_vectors, 'hybrid recall')} ran while grains waited for a "
            "vector, so the embedder was behind the writes."
        )
    if "hybrid" in plan.mix and not (target.embedder or target.dimensions):
        yield (
            "Hybrid recall ran on keywords alone. The store has no embedder and no vectors, and "
            "sending it one would have fixed their size for all of its namespaces."
        )


def about_clients(clients: Clients) -> Iterator[str]:
    busiest = max(clients.process_cpu, default=0.0)
    machine_full = clients.machine_cpu >= _BUSY_MACHINE
    if busiest >= _BUSY_PROCESS:
        spare = not machine_full and len(clients.process_cpu) < clients.cores
        yield (
            f"The clients were the bottleneck: one process used {busiest:.0%} of a core, so the "
            "store may be faster than this. "
            + ("Raise --processes." if spare else "Run the load from more or larger machines.")
        )
    if machine_full:
        yield (
            f"This machine's {counted(clients.cores, 'core')} ran {clients.machine_cpu:.0%} busy, "
            f"and the clients used {sum(clients.process_cpu):.1f} of them. Waiting for a core "
            "counts as latency; to size a cluster, run the load on a machine of its own."
        )


def _about_rate(report: Report, rate: float) -> Iterator[str]:
    total, plan = report.total, report.plan
    if report.missed:
        ending = ", or before the interruption" if report.interrupted else ""
        yield (
            f"{counted(report.missed, 'call')} found no free agent within {plan.max_wait_s:g} s"
            f"{ending}. They were never made, so the true percentiles are worse than these."
        )
    made = total.calls + total.errors + total.wrong + report.cut_short
    if made + plan.processes < _KEPT_UP * rate * report.seconds:
        yield (
            f"The rate was not held: {figure(made / report.seconds)} of {rate:,.10g} calls a "
            "second. If more --agents do not raise it, that is the limit."
        )
