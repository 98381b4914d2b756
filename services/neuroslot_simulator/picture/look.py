"""The camera, and the hall that it hangs in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Colour: TypeAlias = tuple[int, int, int]
"""Blue, green, red."""
Image: TypeAlias = NDArray[np.uint8]


@dataclass(frozen=True, slots=True)
class Look:
    width_px: int = 640
    height_px: int = 400
    frames_per_s: float = 60.0
    tilt_rad: float = 0.0
    """Away from straight down."""
    roll_rad: float = 0.0
    exposure_s: float = 0.002
    """Sets the motion blur."""
    noise: float = 1.2
    """The sensor's, in grey levels."""
    daylight: float = 0.0
    """The share by which the light drifts up and down, over about a minute, more on one side than the other."""
    switches_s: tuple[float, ...] = ()
    """The lights go off at the first of these times, on at the second, and so on."""
    flicker: float = 0.0
    """The share by which the light pulses at 100 Hz."""
    glare: float = 0.0
    """The strength of a lamp's reflection on the track; 1 is white."""
    shadows: int = 0
    """Soft shadows that wander over the table."""
    spectators: int = 0
    """People at the table's edge, who now and then reach over the track."""
    clutter: int = 0
    """Things of the car's colour and size that lie beside the track."""
    car: Colour = (20, 200, 255)
    rival: Colour = (235, 140, 40)
    floor: Colour = (78, 122, 84)


HALL = Look(
    tilt_rad=0.35,
    roll_rad=0.05,
    exposure_s=0.006,
    noise=2.5,
    daylight=0.15,
    switches_s=(33.0, 47.0),
    flicker=0.04,
    glare=0.45,
    shadows=2,
    spectators=3,
    clutter=6,
)
"""Every nuisance at once."""
