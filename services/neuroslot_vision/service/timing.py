"""When each frame was taken, and how many come each second."""

from __future__ import annotations

import math
import statistics
from collections import deque

import numpy as np

WINDOW = 64
REFIT_EVERY = 8
FOLLOWING = 0.05
"""The share of a frame's lateness that is put down to the camera and not to the journey."""
STALE_S = 0.1
STALLS_OF_A_SLOW_CAMERA = 3
SLOWEST_PER_S = 20


class FrameClock:
    """Turns arrival times into steady timestamps on this machine's monotonic clock.

    The journey only ever adds delay, so the truth lies along the earliest arrivals. A source's own timestamps give the
    spacing while they keep pace with the arrivals; otherwise frames are taken to lie on an even grid, with gaps.
    """

    def __init__(self) -> None:
        self._arrivals_s: deque[float] = deque(maxlen=WINDOW)
        self._offsets_s: deque[float] = deque(maxlen=WINDOW)
        self._count = self._stalls = 0
        self._period_s = math.nan
        self._claims_hold = self._draining = False
        self._stamp_s = -math.inf

    def stamp(self, arrived_s: float, claimed_s: float) -> float | None:
        """Rising, and never later than the arrival. None for a frame that may have been held up in a stall."""
        gap_s = arrived_s - self._arrivals_s[-1] if self._arrivals_s else 0.0
        if draining := self._is_backlog(gap_s):
            self._arrivals_s.clear()
            self._offsets_s.clear()
        self._arrivals_s.append(arrived_s)
        self._offsets_s.append(arrived_s - claimed_s)
        self._count += 1
        if draining:
            return None
        if self._count % REFIT_EVERY == 0 and len(self._arrivals_s) >= REFIT_EVERY:
            self._refit()
        stamp_s = claimed_s + min(self._offsets_s) if self._claims_hold else math.nan
        if not (self._stamp_s < stamp_s and arrived_s - stamp_s < STALE_S):
            stamp_s = self._on_the_grid(arrived_s)
        self._stamp_s = stamp_s
        return stamp_s

    def _is_backlog(self, gap_s: float) -> bool:
        """The frame that ends a stall is suspect, and so is each that comes hard on its heels."""
        self._stalls = self._stalls + 1 if gap_s > STALE_S and gap_s > 3 * self._period_s else 0
        if self._stalls == STALLS_OF_A_SLOW_CAMERA:
            self._period_s, self._stalls = gap_s, 0
        self._draining = self._stalls > 0 or (self._draining and gap_s < self._period_s / 2)
        return self._draining

    def _refit(self) -> None:
        gaps_s, offsets_s = np.diff(self._arrivals_s), np.array(self._offsets_s)
        usual_s = max(float(np.median(gaps_s)), 1e-4)
        self._period_s = gaps_s.sum() / max(np.round(gaps_s / usual_s).sum(), 1)
        half = len(offsets_s) // 2
        self._claims_hold = abs(offsets_s[:half].min() - offsets_s[half:].min()) < 0.02 * gaps_s.sum()

    def _on_the_grid(self, arrived_s: float) -> float:
        periods = (arrived_s - self._stamp_s) / self._period_s
        if not periods > 1:
            return arrived_s
        on_grid_s = self._stamp_s + math.floor(periods + 0.25) * self._period_s
        return min(on_grid_s + FOLLOWING * (arrived_s - on_grid_s), arrived_s)


class RateMeter:
    """The frame rate over each second, and the best that the camera has kept up."""

    def __init__(self, now_s: float) -> None:
        self._since_s, self._count = now_s, 0
        self._recent: deque[float] = deque(maxlen=3)
        self.frames_per_s = self._best = 0.0

    def count(self, now_s: float, frames: int) -> None:
        self._count += frames
        if now_s - self._since_s >= 1.0:
            self.frames_per_s = self._count / (now_s - self._since_s)
            self._since_s, self._count = now_s, 0
            self._recent.append(self.frames_per_s)
            self._best = max(self._best, statistics.median_low(self._recent))

    @property
    def warning(self) -> str:
        """Set once the rate has been low for two seconds, so that one hiccup raises none."""
        rate = max(list(self._recent)[-2:], default=0.0)
        if len(self._recent) < 2 or not self.frames_per_s:
            return ""
        if rate < 0.75 * self._best:
            return f"the frame rate has dropped from {self._best:.0f} to {rate:.0f} fps; add light or set --exposure-ms"
        return f"the camera gives only {rate:.0f} fps; use one that gives 30 or more" if rate < SLOWEST_PER_S else ""
