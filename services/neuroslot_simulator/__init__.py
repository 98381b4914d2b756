"""A simulated track that stands in for camera and box."""
