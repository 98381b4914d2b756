"""Aligned columns for a terminal."""

from __future__ import annotations

import math
from collections.abc import Sequence

import typer


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    typer.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def _cell(value: object) -> str:
    """A policy's origin is anyone's text, so it must not reach the terminal as escape codes."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    text = "-" if value is None else str(value)
    return text if text.isprintable() else "".join(character if character.isprintable() else " " for character in text)
