"""The commands for protection, consent, erasure and audit."""
