"""Rigs that nobody has tuned to: random closed tracks with random cars."""

from __future__ import annotations

import contextlib
import itertools
import math
from dataclasses import replace

import numpy as np

from neuroslot.errors import NeuroslotError
from neuroslot_simulator.pieces import RADII_M, STRAIGHT_M, Piece
from neuroslot_simulator.rig import Car, Rig
from neuroslot_simulator.track import Track, lay_piece

LONGEST_TUNNEL_M = 0.6


def random_rig(seed: int) -> Rig:
    """Laps of 2-15 s, sliding and magnet cars, braking and coasting boxes, 50-150 ms of delay, tunnels and drift."""
    rng = np.random.default_rng(seed)
    car = _random_car(rng)
    shortest_m, longest_m = (6.0, 30.0) if car.magnet else (4.5, 36.0)
    track = random_track(rng, math.exp(rng.uniform(math.log(shortest_m), math.log(longest_m))))
    drifts = rng.random() < 0.4
    return Rig(
        track,
        car,
        delay_s=rng.uniform(0.05, 0.15),
        sensor_noise=rng.uniform(0.6, 1.5),
        grip_wander=rng.uniform(0.015, 0.035),
        motor_drift=drifts * rng.uniform(-0.15, 0.1),
        grip_drift=drifts * rng.uniform(-0.08, 0.08),
        drift_s=rng.uniform(200, 900),
    )


def _random_car(rng: np.random.Generator) -> Car:
    grip = rng.uniform(5.0, 10.5)
    car = Car(
        speed_per_throttle=rng.uniform(4.2, 7.0),
        response_s=rng.uniform(0.22, 0.55),
        start_throttle=rng.uniform(0.17, 0.22) if rng.random() < 0.3 else rng.uniform(0.03, 0.13),
        brakes=bool(rng.random() < 0.7),
        grip=grip,
        softness_rad=rng.uniform(0.05, 0.15),
        tipping=grip * rng.uniform(1.5, 2.0),
        slip_limit_rad=rng.uniform(0.45, 0.75),
    )
    if rng.random() < 0.65:
        return car
    magnet = rng.uniform(7.0, 17.0)
    tipping = (grip + magnet) * rng.uniform(0.85, 1.15)
    return replace(car, magnet=magnet, softness_rad=rng.uniform(0.018, 0.03), tipping=tipping, slip_limit_rad=0.4)


def random_track(rng: np.random.Generator, length_m: float) -> Track:
    """A closed track within 15 % of `length_m`, which must be 4 m or more."""
    while True:
        pieces = _close(_random_pieces(rng, length_m), rng)
        if pieces and abs(sum(piece.length_m for piece in pieces) / length_m - 1) < 0.15:
            with contextlib.suppress(NeuroslotError):  # it ran into itself
                return Track(_with_tunnel(pieces, rng) if rng.random() < 0.3 else pieces)


def _random_pieces(rng: np.random.Generator, length_m: float) -> list[Piece]:
    """Straights and bends by turns, which end up heading the way they began."""
    bends = max(2, round(length_m**0.8 * rng.uniform(0.9, 1.4)))
    while True:
        steps = rng.choice([-5, -4, -3, -2, -1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 6], (64, bends))
        if len(closing := steps[steps.sum(axis=1) == 12]):
            break
    pieces = []
    for turn_rad in closing[0] * math.radians(30) * rng.choice([-1, 1]):
        straights = round(rng.exponential(0.4 * length_m / bends / STRAIGHT_M) * 3) / 3
        radius_m = rng.choice(list(RADII_M.values()), p=[0.55, 0.3, 0.1, 0.05])
        marks = frozenset(["border"] if rng.random() < 0.35 else [])
        pieces += [Piece(straights * STRAIGHT_M), Piece(float(radius_m * abs(turn_rad)), float(turn_rad), marks)]
    return pieces


def _close(pieces: list[Piece], rng: np.random.Generator) -> list[Piece]:
    """Resize two of the straights so that the track ends where it began. Empty if no two can do that."""
    directions = np.exp(1j * np.cumsum([0.0] + [piece.turn_rad for piece in pieces[:-1]]))
    gap = directions @ np.concatenate([lay_piece(piece, np.array([piece.length_m])) for piece in pieces])
    for first, second in itertools.combinations(rng.permutation(len(pieces) // 2) * 2, 2):
        across = (directions[first].conjugate() * directions[second]).imag
        if abs(across) < 0.4:
            continue
        first_m = pieces[first].length_m + (directions[second].conjugate() * gap).imag / across
        second_m = pieces[second].length_m - (directions[first].conjugate() * gap).imag / across
        if first_m >= 0 and second_m >= 0:
            pieces[first], pieces[second] = Piece(float(first_m)), Piece(float(second_m))
            return [piece for piece in pieces if piece.length_m > 0.001]
    return []


def _with_tunnel(pieces: list[Piece], rng: np.random.Generator) -> list[Piece]:
    """Cover part of one piece, well clear of the start line."""
    index = int(rng.integers(2, len(pieces) - 1)) if len(pieces) > 3 else 1
    piece = pieces[index]
    share = min(rng.uniform(0.25, LONGEST_TUNNEL_M) / piece.length_m, 0.8)
    tunnel = Piece(piece.length_m * share, piece.turn_rad * share, piece.marks | {"tunnel"})
    rest = Piece(piece.length_m * (1 - share), piece.turn_rad * (1 - share), piece.marks)
    return [*pieces[:index], tunnel, rest, *pieces[index + 1 :]]
