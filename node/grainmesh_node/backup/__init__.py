"""A node's part in a backup: reading its slots, and what it has erased."""
