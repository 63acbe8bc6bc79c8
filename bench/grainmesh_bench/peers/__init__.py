"""Grainmesh beside other memory stores, and beside the bare parts that it is built on."""
