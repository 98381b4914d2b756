"""The error that people are meant to read."""

from collections.abc import Mapping, Sequence
from typing import Any


class NeuroslotError(Exception):
    """A failure with a known cause. Its message is one line that names the cause and the remedy."""


def unknown_format(what: object, version: object, known: int) -> str:
    """Why something that is stored cannot be read."""
    return f"{what} has format {version!r} and this neuroslot reads {known}; upgrade it"


def first_fault(errors: Sequence[Mapping[str, Any]]) -> tuple[str, str]:
    """The field and the problem that pydantic's list of errors begins with. The field is empty if it names none."""
    return ".".join(map(str, errors[0]["loc"])), errors[0]["msg"].removeprefix("Value error, ")
