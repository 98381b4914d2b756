"""What every kind of camera has in common."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from neuroslot.errors import NeuroslotError

Image: TypeAlias = NDArray[np.uint8]

OPEN_TIMEOUT_S = 4.0
READ_TIMEOUT_S = 2.0


class SourceError(NeuroslotError):
    """The camera cannot be opened, or is lost. The message has the cause and the remedy, and no part of the address."""


class Arrival(NamedTuple):
    content: Image | bytes
    """A picture, or a JPEG that is decoded only if it is still the newest when its turn comes."""
    arrived_s: float
    claimed_s: float
    """The source's own timestamp, which may be invented. NaN if it gives none."""


class Source(Protocol):
    """An open camera, used from one thread."""

    @property
    def warnings(self) -> Sequence[str]:
        """What it was asked for and does not deliver."""

    def read(self) -> Arrival:
        """Wait for the next frame. Raises SourceError at the end, or after `READ_TIMEOUT_S` of silence."""

    def close(self) -> None: ...


def public_name(address: str) -> str:
    """An address that is safe to show. Cameras take passwords before the host, in the path and in the query."""
    scheme, is_url, rest = address.partition("://")
    if not (is_url and scheme.isalnum()):
        return address if Path(address).exists() or not re.search("[@?=]", address) else "given"
    authority, *tail = re.split("[/?#]", rest, maxsplit=1)
    host = authority.rpartition("@")[2]
    is_plain = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?", host) and "@" not in "".join(tail)
    return f"{scheme}://{host if is_plain else '...'}"
