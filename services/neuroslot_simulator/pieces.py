"""Carrera track pieces, and the text file that lists them in driving order."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from fractions import Fraction

from neuroslot.errors import NeuroslotError

STRAIGHT_M = 0.345
RADII_M = {"r1": 0.297, "r2": 0.495, "r3": 0.693, "r4": 0.891}
"""To the middle of the track."""
SMALLEST_DEGREES = {"r1": 30, "r2": 30, "r3": 30, "r4": 15}
MARKS = ("border", "tunnel", "bridge")

_STRAIGHT = re.compile(r"straight((?: \d{1,3}(?:\.\d{1,3})?)?(?: \d{1,2}/[1-9]\d?)*)")
_BEND = re.compile(r"(left|right) (r[1-4])[ /](\d{1,3}) ?°?")


@dataclass(frozen=True, slots=True)
class Piece:
    """A run of like pieces."""

    length_m: float
    turn_rad: float = 0.0
    """Positive to the right: y points down, as in a picture."""
    marks: frozenset[str] = frozenset()
    line: int = 0


def parse_pieces(text: str) -> list[Piece]:
    """Raises NeuroslotError, naming the line, for anything that is not a piece."""
    pieces = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].lower().split():
            try:
                pieces.append(_parse_piece(words, number))
            except ValueError as error:
                raise NeuroslotError(f"line {number}, {line.strip()[:60]!r}: {error}") from error
    if not pieces:
        raise NeuroslotError("it lists no pieces; write one on each line, such as 'straight 2' or 'left R1 60'")
    return pieces


def _parse_piece(words: list[str], line: int) -> Piece:
    marks = frozenset(words).intersection(MARKS)
    shape = " ".join(word for word in words if word not in marks)
    if straight := _STRAIGHT.fullmatch(shape):
        count = sum(map(Fraction, straight[1].split() or ["1"]))
        if not count:
            raise ValueError("a straight needs a length above 0")
        return Piece(float(count) * STRAIGHT_M, 0.0, marks, line)
    if bend := _BEND.fullmatch(shape):
        side, radius, degrees = bend[1], bend[2], int(bend[3])
        if not 0 < degrees < 360 or degrees % SMALLEST_DEGREES[radius]:
            raise ValueError(f"{radius.upper()} bends come in steps of {SMALLEST_DEGREES[radius]} degrees, below 360")
        turn_rad = math.radians(degrees)
        return Piece(RADII_M[radius] * turn_rad, turn_rad if side == "right" else -turn_rad, marks, line)
    raise ValueError(
        f"write a piece as in 'straight 2 1/3' or 'left R1 60' (R1 to R4), then any of: {', '.join(MARKS)}"
    )
