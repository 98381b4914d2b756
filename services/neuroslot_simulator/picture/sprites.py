"""The things that move, each facing along x, with premultiplied alpha."""

from __future__ import annotations

import numpy as np

from neuroslot_simulator.picture.canvas import Canvas, shade
from neuroslot_simulator.picture.look import Colour
from neuroslot_simulator.track import Points

GLASS = (48, 36, 30)
SKIN = (140, 170, 222)
ARM_M = 1.6
ARM_WIDTH_M = 0.075


def car(colour: Colour, px_per_m: float) -> Canvas:
    """A 1:32 sports car, 145 by 62 mm, with its guide pin at the origin."""
    sprite = Canvas(-0.15 - 0.05j, 0.035 + 0.05j, px_per_m)
    body = _mirrored(15 + 12j, 11 + 23j, 0 + 29j, -25 + 30j, -45 + 27j, -75 + 28j, -95 + 31j, -122 + 29j, -128 + 20j)
    sprite.fill(body, (0, 0, 0, 150))
    sprite.blur(0.004)
    sprite.fill(body, shade(colour, 0.72))
    sprite.fill(body.real + 0.84j * body.imag, colour)
    sprite.fill(_mirrored(14 + 5j, -127 + 5j), (245, 245, 245))
    sprite.fill(_mirrored(-27 + 12j, -34 + 21j, -80 + 20j, -98 + 13j), GLASS)
    sprite.fill(_mirrored(-49 + 16j, -80 + 15j), colour)
    sprite.fill(_mirrored(-49 + 5j, -80 + 5j), (245, 245, 245))
    sprite.fill(_mirrored(-117 + 30j, -130 + 30j), shade(colour, 0.4))
    for side in (-1, 1):
        sprite.oval(0.005 + 0.02j * side, 0.005, 0.004, (235, 250, 255))
    return sprite


def arm(sleeve: Colour, px_per_m: float) -> Canvas:
    """An arm whose palm is at the origin."""
    sprite = Canvas(-ARM_M - 0.05 - 0.11j, 0.13 + 0.11j, px_per_m)
    sprite.stroke([-ARM_M + 0.02j, 0.03 + 0.02j], ARM_WIDTH_M, (0, 0, 0, 90))
    sprite.blur(0.014)
    sprite.stroke([-0.25, -0.03], 0.055, shade(SKIN, 0.92))
    for tip in (0.075 - 0.04j, 0.098 - 0.015j, 0.1 + 0.01j, 0.088 + 0.035j, 0.02 + 0.07j):
        sprite.stroke([0.4j * tip.imag, tip], 0.018, shade(SKIN, 0.94))
    sprite.oval(-0.005, 0.052, 0.043, SKIN)
    sprite.stroke([-ARM_M, -0.2], ARM_WIDTH_M, shade(sleeve, 0.8))
    sprite.stroke([-ARM_M, -0.2], ARM_WIDTH_M * 0.55, sleeve)
    return sprite


def spectator(shirt: Colour, px_per_m: float) -> Canvas:
    """Head and shoulders from above."""
    sprite = Canvas(-0.2 - 0.3j, 0.2 + 0.3j, px_per_m)
    sprite.oval(0, 0.13, 0.24, (0, 0, 0, 110))
    sprite.blur(0.02)
    sprite.oval(-0.02, 0.11, 0.22, shirt)
    sprite.oval(0.05, 0.085, 0.07, SKIN)
    sprite.oval(0.025, 0.095, 0.08, (35, 50, 75))
    return sprite


def shadow() -> Canvas:
    sprite = Canvas(-0.5 - 0.35j, 0.5 + 0.35j, 60.0)
    sprite.oval(0, 0.36, 0.2, (0, 0, 0, 85))
    sprite.blur(0.05)
    return sprite


def _mirrored(*half_mm: complex) -> Points:
    half = np.array(half_mm) / 1000
    return np.concatenate([half, half[::-1].conj()])
