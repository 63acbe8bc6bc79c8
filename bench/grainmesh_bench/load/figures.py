"""How a report's settings and numbers are written, alike on a terminal and on the page."""

from grainmesh.cli.text import counted
from grainmesh_bench.load.plan import Plan, Target


def figure(value: float | None) -> str:
    """No more digits than the histograms hold."""
    if value is None:
        return "-"
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def pace_of(plan: Plan) -> str:
    return "closed loop" if plan.rate is None else f"{plan.rate:,.10g} calls a second"


def fleet_of(plan: Plan) -> str:
    processes = f"{plan.processes} process{'' if plan.processes == 1 else 'es'}"
    connections = counted(plan.connections, "connection")
    return f"{counted(plan.agents, 'agent')} on {connections} in {processes}"


def place_of(target: Target) -> str:
    return ", ".join(target.addresses) if target.kind == "given" else f"a {target.kind}"


def vectors_of(target: Target) -> str:
    if target.embedder:
        return f"computed by the store with {target.embedder}"
    return f"{target.dimensions} dimensions, sent with each call" if target.dimensions else "none"


def span_of(namespaces: list[str]) -> str:
    return namespaces[0] if len(namespaces) == 1 else f"{namespaces[0]} to {namespaces[-1]}"
