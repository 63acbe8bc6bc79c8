"""The load harness: fleets of agents against a running server or cluster."""
