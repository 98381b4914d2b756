"""The simulator in real time: a race that the box powers and the camera films."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import cv2
from pydantic import BaseModel, Field

from neuroslot_simulator.box import PololuBox
from neuroslot_simulator.marshal import Wreck
from neuroslot_simulator.picture.renderer import Renderer
from neuroslot_simulator.race import Race

CameraMode = Literal["live", "frozen", "silent", "dim", "half"]
DIM_BRIGHTNESS = 0.5
JPEG_QUALITY = 82


class Meddling(BaseModel, extra="forbid"):
    """What a test or a demonstration may do to the rig."""

    camera: CameraMode | None = None
    hand: int | None = Field(None, ge=-1, le=4095)
    """The hand throttle's raw reading; -1 unplugs it."""
    stuck: bool | None = None
    crash: Wreck | None = None
    bump: bool = False


class Picture(NamedTuple):
    jpeg: bytes
    time_s: float


class LiveRig:
    """Its methods may be called from any thread. Times are on `clock`."""

    def __init__(self, race: Race, renderer: Renderer, clock: Callable[[], float] = time.monotonic) -> None:
        self._race, self._renderer, self._clock = race, renderer, clock
        race.advance_to(0.0, 0.0)  # compiles the physics before time begins to count
        self._began_s = self._camera_since_s = clock()
        self._box = PololuBox(self._began_s)
        self._camera: CameraMode = "live"
        self._power_under_hand_s = 0.0
        self._lock, self._lens, self._filmed = threading.Lock(), threading.Lock(), threading.Condition()
        self._picture, self._frames, self._watchers = Picture(b"", 0.0), 0, 0

    def feed_box(self, data: bytes) -> bytes:
        with self._lock:
            return self._box.receive(data, self._catch_up())

    def meddle(self, meddling: Meddling) -> None:
        if meddling.bump:
            with self._lens:
                self._renderer.bump()
        with self._lock:
            now_s = self._catch_up()
            if meddling.camera:
                self._camera, self._camera_since_s = meddling.camera, now_s
            if meddling.hand is not None:
                self._box.hand = None if meddling.hand < 0 else meddling.hand
            if meddling.stuck is not None:
                self._race.ours.stuck = meddling.stuck
            if meddling.crash and self._race.ours.in_slot:
                self._race.ours.crash(meddling.crash)

    def truth(self) -> dict[str, Any]:
        with self._lock:
            now_s, box, ours, rival = self._catch_up(), self._box, self._race.ours, self._race.rival
            return {
                "time_s": now_s,
                "laps": list(ours.car.lap_times_s),
                "rival_laps": list(rival.car.lap_times_s) if rival else [],
                "crashes": ours.car.crashes,
                "position": ours.car.position,
                "speed": ours.in_slot * ours.car.speed_m_s / ours.car.lane.length_m,
                "on_track": ours.in_slot,
                "hand": ours.under_hand,
                "throttle": box.throttle,
                "power_changes": [change._asdict() for change in box.changes],
                "power_under_hand_s": self._power_under_hand_s,
                "watchdog_trips": box.watchdog_trips,
                "timeouts_under_power": box.timeouts_under_power,
                "camera": self._camera,
                "camera_since_s": self._camera_since_s,
                "frames": self._frames,
            }

    def run(self, stopping: threading.Event) -> None:
        """Film until `stopping` is set. A frame that is already late is skipped, never hurried."""
        frame_s = 1 / self._renderer.look.frames_per_s
        while not stopping.is_set():
            period_s = frame_s * (2 if self._camera in ("dim", "half") else 1)
            time.sleep(period_s - (self._clock() - self._began_s) % period_s)
            self.shoot()

    def shoot(self) -> None:
        """Take a frame, if anyone is watching."""
        with self._lock:
            now_s, scene, camera = self._catch_up(), self._race.scene(), self._camera
        if camera == "silent" or not self._watchers:
            return
        jpeg = self._picture.jpeg
        if camera != "frozen" or not jpeg:
            with self._lens:
                frame = self._renderer.render(scene, DIM_BRIGHTNESS if camera == "dim" else 1.0)
            jpeg = cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes()
        with self._filmed:
            self._picture, self._frames = Picture(jpeg, now_s), self._frames + 1
            self._filmed.notify_all()

    def pictures(self) -> Iterator[Picture | None]:
        """The newest picture each time there is one, and None after each second without."""
        with self._filmed:
            self._watchers += 1
            seen = self._frames
        try:
            while True:
                with self._filmed:
                    fresh = self._frames != seen or self._filmed.wait(1.0)
                    seen, picture = self._frames, self._picture
                yield picture if fresh else None
        finally:
            with self._filmed:
                self._watchers -= 1

    def _catch_up(self) -> float:
        now_s, race, box = self._clock(), self._race, self._box
        throttle = box.throttle
        box.watch(now_s)
        if box.throttle != throttle:
            race.advance_to(box.changes[-1].time_s - self._began_s, max(throttle, 0.0))
        if box.throttle and race.ours.under_hand:
            self._power_under_hand_s += now_s - self._began_s - race.time_s
        race.advance_to(now_s - self._began_s, max(box.throttle, 0.0))
        return now_s
