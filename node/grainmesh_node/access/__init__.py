"""Tokens and quotas: who may call, where, and how much."""
