"""Turns transitions into candidate policies."""
