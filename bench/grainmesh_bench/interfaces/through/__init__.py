"""A module for each interface, found by its name. Each defines one or more of these:

- `connect(scene)`: a context manager that gives a `Caller`, which is timed in turns with the rest.
- `connect_empty(scene)`: the same for a handler on that stack which does nothing. With it, the
  interface has a target: twice the time of that handler and the embedded call together.
- `figures(scene)`: yields `Figure`s that it measures in its own way.
"""
