"""Turns camera frames into car states."""
