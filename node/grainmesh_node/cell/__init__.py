"""A node as one replica of a cell: joining its log, its routine duties, and restoring it."""
