"""An adapter for each store, and the driver that times it.

This package runs in each peer's own environment, so it imports only itself, the standard library
and the store at hand.
"""
