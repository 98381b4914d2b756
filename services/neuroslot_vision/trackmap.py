"""All that is known about one track, and the form in which it is stored."""

from __future__ import annotations

import io
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from neuroslot.errors import NeuroslotError, unknown_format
from neuroslot.lane import LaneMap, as_xy
from neuroslot_vision.appearance import CANVAS, Appearance
from neuroslot_vision.course import SMOOTHING, Course
from neuroslot_vision.geometry import Homography, Image
from neuroslot_vision.mapping import Lane

FORMAT = 1


@dataclass(frozen=True, eq=False)
class TrackMap:
    ours: Lane
    reference: Image
    """A picture of the track without cars."""
    view: Homography
    """From the floor to that picture."""
    track_id: str
    start_line: float = 0.0
    rival: Lane | None = None

    @cached_property
    def lane(self) -> LaneMap:
        """Seen from straight above, in car lengths, and smooth enough to take its curvature."""
        course = self.ours.course
        return LaneMap(self.track_id, gaussian_filter1d(as_xy(course.points), SMOOTHING / course.step, 0, mode="wrap"))

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {"format": FORMAT, "track_id": self.track_id, "start_line": self.start_line}
        arrays |= {"view": self.view, "reference": cv2.imencode(".jpg", self.reference)[1]}
        for name, lane in (("ours", self.ours), ("rival", self.rival)):
            if lane:
                course, car = lane.course, lane.car
                parts = {"points": course.points, "yaw": course.yaw, "covered": course.covered, "pace": lane.pace}
                parts |= {"layers": car.layers, "pin": car.pin, "contrast": car.contrast}
                arrays |= {f"{name}_{part}": value for part, value in parts.items()}
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> TrackMap:
        """Raises NeuroslotError if `content` is not a map that this version can read."""
        try:
            arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
            if (version := int(arrays["format"])) != FORMAT:
                raise NeuroslotError(unknown_format("the track map", version, FORMAT))
            reference = cv2.imdecode(arrays["reference"], cv2.IMREAD_COLOR)
            if reference is None:
                raise ValueError("its picture does not decode")
            rival = _read_lane(arrays, "rival") if "rival_points" in arrays else None
            view, start_line = arrays["view"].reshape(3, 3), float(arrays["start_line"])
            return cls(_read_lane(arrays, "ours"), reference, view, str(arrays["track_id"]), start_line, rival)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise NeuroslotError("the track map is damaged; restore a backup, or delete it to map afresh") from error


def _read_lane(arrays: dict[str, Any], name: str) -> Lane:
    course = Course(arrays[f"{name}_points"], arrays[f"{name}_yaw"], arrays[f"{name}_covered"])
    layers = arrays[f"{name}_layers"].reshape(CANVAS[1], CANVAS[0], 4)
    car = Appearance(layers, complex(arrays[f"{name}_pin"]), float(arrays[f"{name}_contrast"]))
    return Lane(course, car, float(arrays[f"{name}_pace"]))
