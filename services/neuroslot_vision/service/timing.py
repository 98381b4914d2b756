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
LEAST_COHERENCE = 0.5
"""Of the arrivals' phases on the grid. Below it there is no grid to speak of, and the arrivals are the best guess."""
STALE_S = 0.1
STALLS_OF_A_SLOW_CAMERA = 3
SLOWEST_PER_S = 20
OUTAGE_S = 0.5


class FrameClock:
    """Turns arrival times into steady timestamps on this machine's monotonic clock.

    The journey only ever adds delay, so the truth lies along the earliest arrivals. A source's own timestamps give the
    spacing while they keep pace with the arrivals; otherwise frames are taken to lie on an even grid, with gaps.
    """

    def __init__(self) -> None:
        self._window: deque[tuple[float, float, float]] = deque(maxlen=WINDOW)
        """The arrival, the arrival less the claim, and the stamp of recent frames."""
        self._count = self._stalls = 0
        self._period_s = self._arrived_s = math.nan
        self._claims_hold = self._regular = self._draining = False
        self._stamp_s = -math.inf

    def stamp(self, arrived_s: float, claimed_s: float) -> float | None:
        """Rising, and never later than the arrival. None for a frame that may have been held up in a stall."""
        gap_s, self._arrived_s = arrived_s - self._arrived_s, arrived_s
        if self._is_backlog(gap_s):
            self._window.clear()
            return None
        stamp_s = math.nan
        if self._claims_hold and self._window:
            stamp_s = min(claimed_s + min(offset_s for _, offset_s, _ in self._window), arrived_s)
        if not (self._stamp_s < stamp_s and arrived_s - stamp_s < STALE_S):
            stamp_s = self._on_the_grid(arrived_s) if self._window else arrived_s
        self._window.append((arrived_s, arrived_s - claimed_s, stamp_s))
        self._stamp_s, self._count = stamp_s, self._count + 1
        if self._count % REFIT_EVERY == 0 and len(self._window) >= REFIT_EVERY:
            self._refit()
        return stamp_s

    def _is_backlog(self, gap_s: float) -> bool:
        """The frame that ends a stall is suspect, and so is each that comes hard on its heels."""
        self._stalls = self._stalls + 1 if gap_s > STALE_S and gap_s > 3 * self._period_s else 0
        if self._stalls == STALLS_OF_A_SLOW_CAMERA:
            self._period_s, self._stalls = gap_s, 0
        self._draining = self._stalls > 0 or (self._draining and gap_s < self._period_s / 2)
        return self._draining

    def _refit(self) -> None:
        """Compare the promptest frames of the window's first and last thirds."""
        arrivals_s, offsets_s, stamps_s = np.array(self._window).T
        gaps_s, span_s, third = np.diff(stamps_s), arrivals_s[-1] - arrivals_s[0], len(arrivals_s) // 3
        self._claims_hold = abs(offsets_s[:third].min() - offsets_s[-third:].min()) < 0.02 * span_s

        slots = np.append(0, np.round(gaps_s / max(np.median(gaps_s), 1e-4)).cumsum())
        lateness_s = arrivals_s - slots * span_s / max(slots[-1], 1)
        first, last = lateness_s[:third].argmin(), lateness_s[-third:].argmin() - third
        period_s = (arrivals_s[last] - arrivals_s[first]) / max(slots[last] - slots[first], 1)
        self._period_s = max(float(period_s), 1e-4)
        self._regular = abs(np.exp(2j * np.pi * arrivals_s / self._period_s).mean()) > LEAST_COHERENCE

    def _on_the_grid(self, arrived_s: float) -> float:
        periods = (arrived_s - self._stamp_s) / self._period_s
        if not (self._regular and periods > 1):
            return arrived_s
        on_grid_s = self._stamp_s + math.floor(periods + 0.25) * self._period_s
        return min(on_grid_s + FOLLOWING * (arrived_s - on_grid_s), arrived_s)


class RateMeter:
    """The frame rate over each second, and the best that the camera has kept up."""

    def __init__(self, now_s: float) -> None:
        self._since_s, self._frame_s, self._count = now_s, now_s, 0
        self._recent: deque[float] = deque(maxlen=3)
        self.frames_per_s = self._best = 0.0

    def count(self, now_s: float, frames: int) -> None:
        if frames:
            if now_s - self._frame_s > OUTAGE_S:  # which has its own message, and says nothing about the rate
                self._recent.clear()
                self._since_s, self._count = now_s, -1
            self._frame_s = now_s
        self._count += frames
        if now_s - self._since_s >= 1.0:
            self.frames_per_s = self._count / (now_s - self._since_s)
            self._since_s, self._count = now_s, 0
            self._recent.append(self.frames_per_s)
            if len(self._recent) > 1:  # the first second also holds the frames that queued while the stream opened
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
