"""Answering reads from one snapshot."""
