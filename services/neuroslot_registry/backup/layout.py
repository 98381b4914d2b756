"""What is in a backup."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from neuroslot.errors import NeuroslotError, unknown_format
from neuroslot.settings import RIG_NAME

FORMAT_VERSION = 1
MANIFEST, JOURNALS = "manifest.json", "journals"
FOLDERS = ("registry", "vision", "kiosk")
"""The secrets lie beside these. The controller's folder stays out as well, since it remembers that the car may move."""


class Versioned(BaseModel):
    format_version: int


class Manifest(Versioned):
    format_version: int = FORMAT_VERSION
    created_at: datetime
    rigs: list[Annotated[str, Field(pattern=RIG_NAME)]]
    policies: int = 0
    laps: int = 0
    transitions: int = 0

    def __str__(self) -> str:
        return f"{self.policies:,} policies, {self.laps:,} laps and {self.transitions:,} transitions"


def journal_name(rig: str) -> str:
    return f"{JOURNALS}/{rig}.jsonl"


@contextmanager
def open_backup(path: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    """Raises NeuroslotError if the file is no backup, or if what is then read from it fails its checksum."""
    try:
        with zipfile.ZipFile(path) as bundle:
            with bundle.open(MANIFEST) as file:
                described = file.read(2**16)
            if (version := Versioned.model_validate_json(described).format_version) != FORMAT_VERSION:
                raise NeuroslotError(unknown_format(path, version, FORMAT_VERSION))
            yield bundle, Manifest.model_validate_json(described)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError, ValidationError) as error:
        raise NeuroslotError(f"{path} is not a whole neuroslot backup; copy it again, or use another") from error
