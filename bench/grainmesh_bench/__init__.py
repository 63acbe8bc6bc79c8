"""Benchmarks, run as `grainmesh bench SUITE`."""
