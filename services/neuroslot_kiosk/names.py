"""Visitors' names, in any script."""

from __future__ import annotations

import unicodedata

from neuroslot.errors import NeuroslotError

LONGEST_NAME = 32
_UNSEEN = ("Cc", "Cf", "Cs")
_JOINERS = "\u200c\u200d"
"""The only format characters that spelling needs: in Persian, in Indic scripts and in emoji."""


def clean_name(typed: str) -> str:
    """The name without controls or direction overrides; empty if nothing in it would show."""
    kept = (char for char in typed if char in _JOINERS or char.isspace() or unicodedata.category(char) not in _UNSEEN)
    name = " ".join(unicodedata.normalize("NFC", "".join(kept)).split())
    if len(name) > LONGEST_NAME:
        raise NeuroslotError(f"That name is too long: use {LONGEST_NAME} characters at most.")
    return name if any(unicodedata.category(char)[0] not in "MZ" and char not in _JOINERS for char in name) else ""


def identity(name: str) -> str:
    """The same for every spelling of one visitor's name."""
    return unicodedata.normalize("NFKC", name).casefold()


def spreadsheet_text(name: str) -> str:
    """The name, marked as text if a spreadsheet could take it for a formula, a number or a date."""
    first = unicodedata.normalize("NFKC", name)[0]
    return f"'{name}" if first.isascii() and not first.isalpha() else name
