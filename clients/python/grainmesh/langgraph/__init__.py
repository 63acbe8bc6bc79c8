"""LangGraph's long-term store and checkpoint saver. They need the extra `langgraph`."""

try:
    from grainmesh.langgraph.saver import GrainmeshSaver
    from grainmesh.langgraph.store import GrainmeshStore
except ModuleNotFoundError as error:
    error.add_note("grainmesh.langgraph needs: pip install 'grainmesh[langgraph]'")
    raise

__all__ = ["GrainmeshSaver", "GrainmeshStore"]
