"""The `neuroslot carracing` commands."""
