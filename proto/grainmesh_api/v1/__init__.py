"""The `grainmesh.v1` protocol and the code generated from it by scripts/generate."""
