"""The index settings that embedded Qdrant and a Qdrant server share."""

TENANT_FIELD = "tenant"

# Each tenant has a graph of its own, and there is none across tenants.
GRAPH_LINKS = 16
BUILD_BREADTH = 100

# Past this limit a search is exact: a graph would be no faster.
MAX_APPROXIMATE_LIMIT = 500

# The graph is walked on int8 vectors, and this many times the limit are scored again in full.
OVERSAMPLING = 2.0


def search_breadth(limit: int) -> int:
    """How many candidates a walk of the graph keeps (`hnsw_ef`)."""
    return max(256, 2 * limit)
