"""A whole cluster as processes on this machine: what `grainmesh cluster up` runs."""
