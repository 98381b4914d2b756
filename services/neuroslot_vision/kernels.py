"""The loops that touch pixels. Each compiles, or loads from numba's cache, on import."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
from numba import njit

from neuroslot.records import Floats
from neuroslot_vision.geometry import Homography, Image, Points

F = TypeVar("F", bound=Callable[..., object])

GAIN_BINS = 1024


def _kernel(signature: str) -> Callable[[F], F]:
    return cast(Callable[[F], F], njit(signature, cache=True, fastmath=True, nogil=True, error_model="numpy"))


@_kernel("void(u1[:,::1], f4[:,::1], f4[:,::1], f4[::1], f4, u1[:,::1])")
def measure_difference(seen: Image, empty: Image, shade: Image, light: Image, slack: float, out: Image) -> None:
    """Each pixel's distance from the empty scene, lit by `light` and `shade`, and by up to `slack` more or less.

    The colour images have each row flattened. That, and keeping to single precision, lets the loop be vectorised.
    """
    blue, green, red, one, white = light[0], light[1], light[2], np.float32(1), np.float32(255)
    for y in range(out.shape[0]):
        seen_row, empty_row, shade_row, out_row = seen[y], empty[y], shade[y], out[y]
        for x in range(out.shape[1]):
            sb, sg, sr = np.float32(seen_row[3 * x]), np.float32(seen_row[3 * x + 1]), np.float32(seen_row[3 * x + 2])
            b, g, r = empty_row[3 * x] * blue, empty_row[3 * x + 1] * green, empty_row[3 * x + 2] * red
            gain = (sb * b + sg * g + sr * r) / (b * b + g * g + r * r + one)
            gain = min(max(gain, shade_row[x] * (one - slack)), shade_row[x] * (one + slack))
            b, g, r = sb - min(b * gain, white), sg - min(g * gain, white), sr - min(r * gain, white)
            out_row[x] = np.int32(min(np.sqrt(b * b + g * g + r * r), white))


@_kernel("void(u1[:,::1], f4[:,::1], u1[:,::1], f4[:,::1], f4[::1], f4, f4, f4)")
def blend_in(
    seen: Image,
    empty: Image,
    verdict: Image,
    differs_s: Image,
    light: Image,
    rate: float,
    elapsed_s: float,
    patience_s: float,
) -> None:
    """Move the empty scene towards what is seen: gradually where the `verdict` is 0, never where it is 1, and
    elsewhere all at once, after `patience_s`. The colour images have each row flattened."""
    zero, one = np.float32(0), np.float32(1)
    blue, green, red = one / light[0], one / light[1], one / light[2]
    for y in range(verdict.shape[0]):
        seen_row, empty_row, verdict_row, waited_row = seen[y], empty[y], verdict[y], differs_s[y]
        for x in range(verdict.shape[1]):
            waited_s = waited_row[x] + elapsed_s if verdict_row[x] > 1 else -one
            share = rate if verdict_row[x] == 0 else one if waited_s >= patience_s else zero
            waited_row[x] = waited_s if zero < waited_s < patience_s else zero
            empty_row[3 * x] += share * (np.float32(seen_row[3 * x]) * blue - empty_row[3 * x])
            empty_row[3 * x + 1] += share * (np.float32(seen_row[3 * x + 1]) * green - empty_row[3 * x + 1])
            empty_row[3 * x + 2] += share * (np.float32(seen_row[3 * x + 2]) * red - empty_row[3 * x + 2])


@_kernel("void(u1[:,:,::1], i8, f4[:,:,::1], f4[::1], f8[:,::1], f4[:,::1], c16[::1], f8[::1], f8[::1])")
def score_poses(
    frame: Image,
    reduction: int,
    empty: Image,
    light: Image,
    view: Homography,
    probes: Image,
    points: Points,
    headings: Floats,
    out: Floats,
) -> None:
    """For each pose, from -1 (the empty scene explains the pixels there) to 1 (the car does).

    A probe is a point of the car: along, across, colour times opacity, and opacity.
    """
    for pose in range(len(points)):
        cos, sin = math.cos(headings[pose]), math.sin(headings[pose])
        seen_seen = seen_car = car_car = seen_bare = bare_bare = 1e-3
        for probe in range(len(probes)):
            u = points[pose].real + probes[probe, 0] * cos - probes[probe, 1] * sin
            v = points[pose].imag + probes[probe, 0] * sin + probes[probe, 1] * cos
            depth = 1 / (view[2, 0] * u + view[2, 1] * v + view[2, 2])
            x = (view[0, 0] * u + view[0, 1] * v + view[0, 2]) * depth + 0.5
            y = (view[1, 0] * u + view[1, 1] * v + view[1, 2]) * depth + 0.5
            if 0 <= x < empty.shape[1] - 1 and 0 <= y < empty.shape[0] - 1:
                for channel in range(3):
                    seen = float(frame[int(y * reduction), int(x * reduction), channel])
                    bare = empty[int(y), int(x), channel] * light[channel]
                    car = probes[probe, 2 + channel] * light[channel] + (1 - probes[probe, 5]) * bare
                    seen_seen += seen * seen
                    seen_car += seen * car
                    car_car += car * car
                    seen_bare += seen * bare
                    bare_bare += bare * bare
        gain = min(max(seen_car / car_car, 0.55), 1.5)
        car_cost = seen_seen - 2 * gain * seen_car + gain * gain * car_car
        gain = min(max(seen_bare / bare_bare, 0.55), 1.5)
        bare_cost = seen_seen - 2 * gain * seen_bare + gain * gain * bare_bare
        out[pose] = (bare_cost - car_cost) / (bare_cost + car_cost + len(probes))


@_kernel("void(u1[:,:,::1], f4[:,:,::1], f4[:,:,::1], f4[::1], c16, f8[::1], f8, f8[:,::1], f8[::1])")
def linearise_fit(
    seen: Image,
    bare: Image,
    car: Image,
    light: Image,
    origin: complex,
    guess: Floats,
    tolerance: float,
    normal: Floats,
    tally: Floats,
) -> None:
    """One Gauss-Newton step of laying the car over the bare scene so that it gives what is seen.

    `guess` is x, y, angle, the car's brightness and the glare on it; `origin` is the pixel of `car` that lies at x, y.
    Pixels that are further than `tolerance` from the model count little, so whatever covers the car does not pull it.
    `normal` gets the normal equations, and `tally` the fields of `appearance.Tally`.
    """
    cos, sin, brightness, glare, scale = math.cos(guess[2]), math.sin(guess[2]), guess[3], guess[4], tolerance**2
    layer, rows = np.empty((4, 3)), np.empty((3, 6))
    normal[:], tally[:] = 0.0, 0.0
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            along = (x - guess[0]) * cos + (y - guess[1]) * sin
            across = (y - guess[1]) * cos - (x - guess[0]) * sin
            u, v = along + origin.real, across + origin.imag
            if not (0 <= u < car.shape[1] - 1 and 0 <= v < car.shape[0] - 1):
                continue
            i, j = int(v), int(u)
            if car[i, j, 3] + car[i, j + 1, 3] + car[i + 1, j, 3] + car[i + 1, j + 1, 3] == 0:
                continue
            if bare[y, x, 0] + bare[y, x, 1] + bare[y, x, 2] == 0:  # beyond the picture's edge
                tally[0] += 0.5 * car[i, j, 3]
                continue
            for c in range(4):  # each layer's value, and its slopes along and across
                top_slope, low_slope = car[i, j + 1, c] - car[i, j, c], car[i + 1, j + 1, c] - car[i + 1, j, c]
                top = car[i, j, c] + (u - j) * top_slope
                layer[c, 2] = car[i + 1, j, c] + (u - j) * low_slope - top
                layer[c, 1] = top_slope + (v - i) * (low_slope - top_slope)
                layer[c, 0] = top + (v - i) * layer[c, 2]
            car_misfit = bare_misfit = contrast = 0.0
            for c in range(3):
                under, lit = bare[y, x, c] * light[c], light[c] * brightness
                model = min(layer[c, 0] * lit + under + layer[3, 0] * (glare - under), 255.0)
                rows[c, 0] = layer[c, 1] * lit + layer[3, 1] * (glare - under)
                rows[c, 1] = layer[c, 2] * lit + layer[3, 2] * (glare - under)
                rows[c, 2] = across * rows[c, 0] - along * rows[c, 1]
                rows[c, 3], rows[c, 4], rows[c, 5] = layer[c, 0] * light[c], layer[3, 0], seen[y, x, c] - model
                car_misfit += rows[c, 5] ** 2
                bare_misfit += (seen[y, x, c] - under) ** 2
                contrast += (model - under) ** 2
            weight = (scale / (scale + car_misfit)) ** 2
            for a in range(5):
                for b in range(a, 6):
                    normal[a, b] += weight * (
                        rows[0, a] * rows[0, b] + rows[1, a] * rows[1, b] + rows[2, a] * rows[2, b]
                    )
            telling = contrast * contrast / (contrast * contrast + scale * scale)
            tally[0] += telling
            tally[1] += telling * (car_misfit < bare_misfit and car_misfit < 0.3 * contrast)
            tally[2] += 1
            tally[3] += car_misfit / (scale + car_misfit)
            tally[4] += layer[3, 0] < 0.25
            tally[5] += layer[3, 0] < 0.25 and car_misfit > 1.5 * scale
    for a in range(5):
        for b in range(a):
            normal[a, b] = normal[b, a]


@_kernel("f8(u1[::1], f4[::1], i8, i8, f8, f8)")
def median_gain(seen: Image, expected: Image, first: int, step: int, lowest: float, highest: float) -> float:
    """The median of seen / expected over every `step`th value. It is 0 if too few are usable and within the bounds."""
    counts, total = np.zeros(GAIN_BINS, np.int32), 0
    for index in range(first, len(seen), step):
        value, usual = seen[index] + 0.5, expected[index] + 0.5
        if 3 < value < 250 and usual > 3 and lowest * usual < value < highest * usual:
            counts[int(GAIN_BINS * value / (value + usual))] += 1
            total += 1
    if total * step < 0.05 * len(seen):
        return 0.0
    middle, below = 0, counts[0]
    while 2 * below < total:
        middle += 1
        below += counts[middle]
    return (middle + 0.5) / (GAIN_BINS - middle - 0.5)


@_kernel("void(u1[:,::1], f4[:,:,::1], u1[::1])")
def find_shifted(seen: Image, patterns: Image, out: Image) -> None:
    """For each patch: 0 if it is like its first pattern, 1 if more like another, 2 if like none.

    A pattern has mean 0 and norm 1.
    """
    for patch in range(len(seen)):
        total = squares = unshifted = best = 0.0
        for pixel in range(seen.shape[1]):
            total += seen[patch, pixel]
            squares += float(seen[patch, pixel]) ** 2
        for pattern in range(patterns.shape[1]):
            likeness = 0.0
            for pixel in range(seen.shape[1]):
                likeness += seen[patch, pixel] * patterns[patch, pattern, pixel]
            unshifted, best = (likeness, likeness) if pattern == 0 else (unshifted, max(best, likeness))
        norm = math.sqrt(squares - total * total / seen.shape[1] + 1)
        out[patch] = 2 if unshifted < 0.4 * norm else int(unshifted < best - 0.03 * norm)
