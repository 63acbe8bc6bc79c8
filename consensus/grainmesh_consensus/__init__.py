"""An ordered, durable log of opaque commands."""
