"""The `neuroslot` command, which composes the services."""
