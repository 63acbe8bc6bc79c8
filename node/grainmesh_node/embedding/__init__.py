"""Turning the text of grains and queries into vectors."""
