"""The log of a cell: the revision history of one key in an etcd cluster of its own."""
