"""Owns the policies, which one drives, and their history."""
