"""`grainmesh bench interfaces`: the same calls through each way into a store."""
