"""The overhead camera: scenery, cars and people through a tilted lens, under changing light."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from neuroslot.lane import as_xy
from neuroslot.records import Floats
from neuroslot_simulator.picture import sprites
from neuroslot_simulator.picture.canvas import Canvas
from neuroslot_simulator.picture.look import Image, Look
from neuroslot_simulator.picture.scenery import Scenery
from neuroslot_simulator.scene import Pose, Scene
from neuroslot_simulator.track import Track

MARGIN_M = 0.25
OVERSAMPLING = 2.0
LIGHTS_OFF_GAIN = 0.55
NOISE_BIAS = 16
SHIRTS = ((150, 84, 48), (70, 70, 170), (200, 200, 205), (60, 60, 60))
REACH_EVERY_S, REACH_S = 14.0, 2.0


class Renderer:
    def __init__(self, track: Track, look: Look, seed: int = 0) -> None:
        self.look, self._track, self._rng = look, track, np.random.default_rng(seed)
        self._size = look.width_px, look.height_px
        self._to_pixels = _aim(track, look)
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self._size
        seen = _project(np.linalg.inv(self._to_pixels), corners)
        self._low, self._high = complex(*seen.min(axis=0)), complex(*seen.max(axis=0))
        px_per_m = OVERSAMPLING * math.sqrt(math.prod(self._size) / cv2.contourArea(seen.astype(np.float32)))
        spare = 0.1 * (self._high - self._low)  # so that a bumped camera still sees a table
        self._scenery = Scenery(track, look, self._low - spare, self._high + spare, px_per_m, seed)
        self._cars = [sprites.car(colour, px_per_m * 2) for colour in (look.car, look.rival)]
        for car in self._cars:
            car.blur(0.6 / px_per_m)
        self._arms = [sprites.arm(shirt, px_per_m / OVERSAMPLING) for shirt in SHIRTS]
        self._bodies = [sprites.spectator(shirt, px_per_m / OVERSAMPLING) for shirt in SHIRTS]
        self._shadow = sprites.shadow()
        self._phases = self._rng.random(max(look.shadows, look.spectators))
        grain = self._rng.standard_normal(2 * math.prod(self._size), np.float32) * look.noise + NOISE_BIAS
        self._noise = np.repeat(np.clip(grain.round(), 0, 255).astype(np.uint8), 3)
        self._develop()

    def pixels(self, points: ArrayLike) -> Floats:
        """Where points of the table, complex and in metres, are in the frame."""
        return _project(self._to_pixels, as_xy(points))

    def bump(self) -> None:
        """Knock the camera by 2 to 3 % of the picture and a degree or two."""
        rng, (width, height) = self._rng, self._size
        knock = cv2.getRotationMatrix2D((width / 2, height / 2), rng.choice([-1, 1]) * rng.uniform(1, 2), 1.0)
        shift = as_xy(cmath.rect(rng.uniform(0.02, 0.03) * height, rng.uniform(0, math.tau)))
        self._to_pixels = np.vstack([np.column_stack([knock[:, :2], knock[:, 2] + shift]), [0, 0, 1]]) @ self._to_pixels
        self._develop()

    def render(self, scene: Scene, brightness: float = 1.0) -> Image:
        """A new BGR frame."""
        look, time_s = self.look, scene.time_s
        frame = self._background.copy()
        for sprite, car in zip(self._cars, scene.cars, strict=False):
            smear = car.velocity * look.exposure_s
            exposures = min(1 + int(abs(smear) * sprite.px_per_m / 5), 8)
            moments = [(index + 0.5) / exposures - 0.5 for index in range(exposures)]
            poses = [Pose(car.at + smear * moment, car.heading_rad) for moment in moments]
            self._stamp(frame, sprite, poses, self._open_above_bridge if car.on_bridge else self._open)
        for index in range(look.shadows):
            self._stamp(frame, self._shadow, [self._wandering_shadow(index, time_s)])
        for hand in scene.hands:
            self._stamp(frame, self._arms[0], [hand])
        for index in range(look.spectators):
            body, reach = self._spectator(index, time_s)
            if reach:
                self._stamp(frame, self._arms[(index + 1) % len(SHIRTS)], [reach])
            self._stamp(frame, self._bodies[(index + 1) % len(SHIRTS)], [body])
        return self._expose(frame, time_s, brightness)

    def under_an_arm(self, point: complex, time_s: float) -> bool:
        """Whether a spectator's arm is over this point."""
        hands = [hand for index in range(self.look.spectators) if (hand := self._spectator(index, time_s)[1])]
        offsets = [(point - hand.at) * cmath.rect(1, -hand.heading_rad) for hand in hands]
        return any(-sprites.ARM_M < at.real < 0.12 and abs(at.imag) < sprites.ARM_WIDTH_M for at in offsets)

    def _develop(self) -> None:
        """Project what stands still for the camera as it now hangs."""
        width, height = self._size
        double = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])

        def seen(canvas: Canvas) -> Image:
            warp = double @ self._to_pixels @ canvas.to_metres
            large = cv2.warpPerspective(canvas.image, warp, (2 * width, 2 * height), borderMode=cv2.BORDER_REPLICATE)
            return np.asarray(cv2.resize(large, self._size, interpolation=cv2.INTER_AREA), np.uint8)

        x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32), sparse=True)
        vignette = 1.06 - 0.45 * ((x / width - 0.5) ** 2 + (y / height - 0.5) ** 2)
        self._background = (seen(self._scenery.table) * vignette[..., None]).clip(0, 255).astype(np.uint8)
        self._open_above_bridge = 255 - seen(self._scenery.tunnels)
        self._open = np.minimum(self._open_above_bridge, 255 - seen(self._scenery.bridges))
        lamp_x, lamp_y = map(float, self.pixels(self._track.middle[len(self._track.middle) * 2 // 5]))
        glow = np.exp(-((x - lamp_x) ** 2 + (y - lamp_y) ** 2) / (0.07 * width) ** 2)
        self._glare = np.repeat((255 * min(self.look.glare, 1.0) * glow).astype(np.uint8)[..., None], 3, axis=2)
        self._window = np.broadcast_to((255 * x / width).astype(np.uint8)[..., None], self._glare.shape).copy()

    def _stamp(self, frame: Image, sprite: Canvas, poses: Sequence[Pose], visible: Image | None = None) -> None:
        """Lay the mean of a sprite's poses over the frame, working only on the pixels that they touch."""
        warps = [self._to_pixels @ _placement(pose) @ sprite.to_metres for pose in poses]
        height, width = sprite.image.shape[:2]
        corners = np.array([[0, 0], [width, 0], [width, height], [0, height]])
        reach = np.concatenate([_project(warp, corners) for warp in (warps[0], warps[-1])])
        left, top = np.maximum(reach.min(axis=0), 0).astype(int)
        right, bottom = np.minimum(reach.max(axis=0) + 1, self._size).astype(int)
        if left >= right or top >= bottom:
            return
        crop = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
        layers = [cv2.warpPerspective(sprite.image, crop @ warp, (right - left, bottom - top)) for warp in warps]
        layer = layers[0]
        if visible is not None:
            layer = (np.mean(layers, axis=0) * (visible[top:bottom, left:right, None] / 255) + 0.5).astype(np.uint8)
        patch = frame[top:bottom, left:right]
        clear = cv2.cvtColor(255 - layer[..., 3], cv2.COLOR_GRAY2BGR)
        patch[:] = cv2.add(cv2.multiply(patch, clear, scale=1 / 255), cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR))

    def _wandering_shadow(self, index: int, time_s: float) -> Pose:
        phase, span = self._phases[index] * math.tau, self._high - self._low
        across, down = math.sin(0.31 * time_s + phase), math.sin(0.23 * time_s + 3 * phase)
        return Pose(self._low + complex(span.real * (1 + across), span.imag * (1 + down)) / 2, phase + 0.1 * time_s)

    def _spectator(self, index: int, time_s: float) -> tuple[Pose, Pose | None]:
        """A body that sways at the top or bottom edge, and its hand while that reaches out."""
        phase, span, below = self._phases[index], self._high - self._low, index % 2
        along = (index + 0.3 + 0.4 * phase) / self.look.spectators + 0.02 * math.sin(0.9 * time_s + 9 * phase)
        body = Pose(self._low + complex(span.real * along, span.imag * below), math.pi / 2 * (-1 if below else 1))
        reaching = (time_s - (0.3 + phase) * REACH_EVERY_S) % REACH_EVERY_S / REACH_S
        if reaching >= 1 or time_s < 0.3 * REACH_EVERY_S:
            return body, None
        heading_rad = body.heading_rad + 0.8 * (phase - 0.5)
        return body, Pose(body.at + 0.15 + cmath.rect(0.8 * math.sin(math.pi * reaching), heading_rad), heading_rad)

    def _expose(self, frame: Image, time_s: float, gain: float) -> Image:
        look = self.look
        if look.glare:
            cv2.add(frame, self._glare, dst=frame)
        if look.daylight:
            daylight = look.daylight * math.sin(time_s * math.tau / 70)
            sunlit = cv2.multiply(frame, self._window, scale=1 / 255)
            cv2.addWeighted(frame, 1 + daylight / 2, sunlit, daylight, 0, dst=frame)
        gain *= 1 + look.flicker * math.sin(time_s * math.tau * 100 + 1)
        if sum(switch_s <= time_s for switch_s in look.switches_s) % 2:
            gain *= LIGHTS_OFF_GAIN
        start = 3 * int(self._rng.integers(frame.size // 3))
        noise = self._noise[start : start + frame.size].reshape(frame.shape)
        cv2.addWeighted(frame, gain, noise, 1, -NOISE_BIAS, dst=frame)
        return frame


def _aim(track: Track, look: Look) -> Floats:
    """The homography from the table to a frame that the track just fills."""
    size = np.array([look.width_px, look.height_px])
    low, high = as_xy(track.middle).min(axis=0), as_xy(track.middle).max(axis=0)
    turn_rad = look.roll_rad + min(
        (eighth * math.pi / 4 for eighth in range(4)),
        key=lambda angle: max(np.ptp(as_xy(track.middle * cmath.rect(1, angle)), axis=0) / size),
    )
    centred = _placement(Pose(0, turn_rad)) @ _placement(Pose(-complex(*(low + high) / 2), 0.0))
    distance_m = 1.2 * max(high - low) + 1.0
    lens = np.array([[1, 0, 0], [0, math.cos(look.tilt_rad), 0], [0, -math.sin(look.tilt_rad) / distance_m, 1]])
    around = track.middle[::10, None] + MARGIN_M * np.array([1, 1j, -1, -1j])
    seen = _project(lens @ centred, as_xy(around.ravel()))
    scale = min(size / np.ptp(seen, axis=0))
    x, y = size / 2 - scale * (seen.min(axis=0) + seen.max(axis=0)) / 2
    return np.asarray(np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]) @ lens @ centred)


def _placement(pose: Pose) -> Floats:
    cosine, sine = math.cos(pose.heading_rad), math.sin(pose.heading_rad)
    return np.array([[cosine, -sine, pose.at.real], [sine, cosine, pose.at.imag], [0, 0, 1]])


def _project(homography: ArrayLike, xy: ArrayLike) -> Floats:
    matrix = np.asarray(homography)
    projected = np.asarray(xy) @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(projected[..., :2] / projected[..., 2:])
