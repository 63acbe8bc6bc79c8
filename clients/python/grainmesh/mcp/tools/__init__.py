"""The tools. Their descriptions are in every prompt of a model, so they are kept short."""

from grainmesh.mcp.tools import fleet, graph, reading, writing

TOOLS = (
    writing.REMEMBER,
    reading.RECALL,
    reading.ASSEMBLE,
    reading.GET,
    writing.SUPERSEDE,
    reading.HISTORY,
    graph.GRAPH,
    writing.FEEDBACK,
    fleet.ACTIONS,
    fleet.TASKS,
    fleet.BALLOTS,
    writing.FORGET,
)
