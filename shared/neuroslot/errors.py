"""The error that people are meant to read."""


class NeuroslotError(Exception):
    """A failure with a known cause. Its message is one line that names the cause and the remedy."""
