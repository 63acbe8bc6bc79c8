"""Metrics and traces as the code records them. OpenTelemetry is imported only to export them."""
