"""The state machine: a deterministic, total function from commands to writes and results."""
