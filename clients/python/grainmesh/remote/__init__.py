"""Making calls over gRPC."""
