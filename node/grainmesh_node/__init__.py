"""A storage node: the state machine, its RocksDB layout, indexes and recall."""
