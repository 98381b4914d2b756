"""The vision service: a camera in, states out over gRPC."""
