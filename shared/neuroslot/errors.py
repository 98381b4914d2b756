"""The error that people are meant to read."""


class NeuroslotError(Exception):
    """A failure with a known cause. Its message is one line that names the cause and the remedy."""


def unknown_format(what: object, version: object, known: int) -> str:
    """Why something that is stored cannot be read."""
    return f"{what} has format {version!r} and this neuroslot reads {known}; upgrade it"
