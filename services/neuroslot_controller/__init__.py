"""Drives the box from the camera's states."""
