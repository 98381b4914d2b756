"""The tracker on a video file."""
