"""The HTTP port of a server."""
