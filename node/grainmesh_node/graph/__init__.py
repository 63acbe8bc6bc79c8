"""Beliefs and links as a graph, read from the structural indexes."""
