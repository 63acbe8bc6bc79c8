"""Removes the bytes of what was erased from the files that still have them."""
