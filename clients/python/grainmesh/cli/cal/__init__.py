"""CAL on the command line: one query, or a shell."""
