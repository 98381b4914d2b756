"""Policies: the file format, and each kind's way of choosing a throttle."""
