"""Backup and restore: everything that a data folder and its Redis hold, as one zip file."""
