"""Infers how the car slides, and how much grip each bend has, with its uncertainty.

Every pass is replayed at many grips. A slide pins its grip down, a clean pass bounds it from below, and a crash from
above. Grip varies from pass to pass around its bend's, and from bend to bend around the car's, so one crash of a
magnet car is news about the whole track.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from neuroslot.policies.dyna_car import STEP_S, SUBSTEPS, Car, kernel, swing
from neuroslot.records import Floats
from neuroslot_learner.dyna.layout import Layout
from neuroslot_learner.dyna.passes import TELLING_SHARE, Pass, Passes

STEP = 0.015
OFFSETS = STEP * np.arange(-40, 66)
"""The grips that are tried, as logarithms of their ratio to the hardest load that is known to hold."""
WANDERS = {0.02: 0.2, 0.03: 0.4, 0.042: 0.3, 0.06: 0.09, 0.09: 0.01}
"""How much grip may vary from pass to pass, and how likely each is before any evidence."""
BEND_SPREADS = {0.02: 0.6, 0.05: 0.3, 0.11: 0.1}
CRASH_SLIDE_RAD = 0.35
FREAK = 1e-3
"""The chance of a pass that no grip explains: a knock, or a glitch in the picture."""
HALF_LIFE_PASSES = 60
CRASH_AGE = 12
"""A crash ages what came before it as much as this many passes, since the tyres may have changed."""

SHAPE_PRIORS = {  # median, and the deviation of the logarithm
    "swing": (25.0, 1.0),
    "recovery": (0.3, 0.8),
    "slide_lag_s": (0.05, 0.8),
    "drive_share": (0.9, 0.25),
    "brake_share": (0.9, 0.25),
    "lean": (0.02, 1.3),
}


def _blur(spread: float) -> Floats:
    """Row i is a normal distribution about grip i, with what falls off the grid kept at its edge."""
    places = np.arange(-len(OFFSETS), 2 * len(OFFSETS))
    blur = np.exp(-0.5 * ((places - np.arange(len(OFFSETS))[:, None]) * STEP / spread) ** 2)
    blur = np.add.reduceat(blur, [0, *range(len(OFFSETS) + 1, 2 * len(OFFSETS))], axis=1)
    return np.asarray(np.where(blur > 1e-30, blur, 0.0) / blur.sum(axis=1, keepdims=True))


BLURS = {spread: _blur(spread) for spread in (*WANDERS, *BEND_SPREADS)}


class Belief(NamedTuple):
    grips: Floats
    next_pass: Floats
    """For each stretch, the chance that its next pass meets each grip."""
    overall: Floats
    """The chance of each grip being the car's."""

    def grip(self, chance: float) -> Floats:
        """For each stretch, the grip that a pass falls short of with this chance."""
        return np.array([self._quantile(row, chance) for row in self.next_pass])

    @property
    def doubt(self) -> float:
        """How far apart a low and a high guess of the car's grip lie, as a share."""
        return self._quantile(self.overall, 0.85) / self._quantile(self.overall, 0.15) - 1

    def _quantile(self, chances: Floats, chance: float) -> float:
        below = np.log(np.cumsum(chances) + 1e-12)
        return float(np.interp(np.log(chance), below, self.grips * (1 + STEP / 2)))


class _Evidence(NamedTuple):
    """Passes laid end to end."""

    forces: Floats
    slips_rad: Floats
    """Less what they read when calm."""
    loads: Floats
    """Less the load at that calm reading."""
    precisions: Floats
    ends: np.ndarray[tuple[int], np.dtype[np.int64]]
    crashed: np.ndarray[tuple[int], np.dtype[np.bool_]]


@kernel
def _misfits(car: Car, evidence: _Evidence, grips: Floats, misfits: Floats, slides: Floats, shown: Floats) -> None:
    """Add to `misfits` half the squared, standardised error of each pass at each grip."""
    forces, slips_rad, loads, precisions, ends, crashed = evidence
    follow, start = STEP_S / (car.slide_lag_s + STEP_S), 0
    for one in range(len(ends)):
        slides[:], shown[:], exceeded = 0.0, 0.0, 0
        for tick in range(start, ends[one]):
            for substep in range(SUBSTEPS):
                load, push = forces[tick, substep], forces[tick, SUBSTEPS + substep]
                # Grips above every load so far have not slid, which spares most of the work.
                while exceeded < len(grips) and swing(car, 0.0, load, push, grips[exceeded], STEP_S) != 0.0:
                    exceeded += 1
                for grip in range(exceeded):
                    slides[grip] = swing(car, slides[grip], load, push, grips[grip], STEP_S)
                    shown[grip] += follow * (slides[grip] - shown[grip])
            slid, precision = slips_rad[tick] - car.lean * loads[tick], 0.5 * precisions[tick]
            for grip in range(len(grips)):
                misfits[one, grip] += precision * (slid - shown[grip]) ** 2
        if crashed[one]:
            for grip in range(len(grips)):
                reached = max(abs(slides[grip]), abs(shown[grip]))
                misfits[one, grip] += 8 * (max(CRASH_SLIDE_RAD - reached, 0.0) / CRASH_SLIDE_RAD) ** 2
        start = ends[one]


class Tyres:
    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self._layout, self._rng = layout, rng
        self.passes = Passes(layout)
        self._medians, self._spreads = np.array(list(SHAPE_PRIORS.values())).T
        self._medians[-1] /= layout.creep_speed**2 * layout.tightest
        self._point = np.zeros(len(SHAPE_PRIORS))
        self._wander = 0.03
        self._grips = np.full(layout.stretches, np.inf)
        self.widest_slip_rad = 0.0
        """The most that the car has slipped and stayed on, over two ticks."""

    def parameters(self, point: Floats | None = None) -> dict[str, float]:
        values = self._medians * np.exp(self._spreads * np.clip(self._point if point is None else point, -4, 4))
        return dict(zip(SHAPE_PRIORS, values.tolist(), strict=True), slip_noise=self.passes.slip_noise)

    @property
    def slip_bias(self) -> Floats:
        return self.passes.calm_slip - self.parameters()["lean"] * self.passes.calm_load

    def fit(self, car: Car) -> Belief | None:
        """None until the car has been through a bend."""
        passes = self.passes.all
        if not passes:
            return None
        hardest = max([one.peak_load for one in passes if not one.crashed] or [one.peak_load for one in passes])
        grips = min(hardest, float(np.median(self._grips))) * np.exp(OFFSETS)
        evidence, weights = self._gather(passes), self._weigh(passes)

        def likelihoods(point: Floats) -> tuple[Floats, Floats]:
            misfits = np.zeros((len(passes), len(grips)))
            shaped = car._replace(**self.parameters(point))
            _misfits(shaped, evidence, grips, misfits, np.empty(len(grips)), np.empty(len(grips)))
            least = misfits.min(axis=1)
            return np.exp(np.maximum(least[:, None] - misfits, -30.0)), least

        def surprise(point: Floats) -> float:
            relative, least = likelihoods(point)
            by_stretch = weights @ np.log(relative @ BLURS[self._wander].T + FREAK)
            return float(weights.sum(axis=0) @ least - _pool(by_stretch, 0.05)[0] + 0.5 * point @ point)

        size = len(self._point)
        steps = self._rng.choice([-1, 1], size) * self._rng.uniform(0.25, 0.8)
        options = {"maxfev": 70, "initial_simplex": self._point + np.vstack([np.zeros(size), np.diag(steps)])}
        self._point = minimize(surprise, self._point, method="Nelder-Mead", options=options).x
        belief = self._infer(grips, likelihoods(self._point)[0], weights)
        self._grips = belief.grip(0.5)
        self.passes.forget(self._grips)
        return belief

    def _infer(self, grips: Floats, likelihoods: Floats, weights: Floats) -> Belief:
        """Average over how much grip varies between passes and between bends, by how well each explains the passes."""
        scores, next_passes, overalls = [], [], []
        for wander, wander_prior in WANDERS.items():
            by_stretch = weights @ np.log(likelihoods @ BLURS[wander].T + FREAK)
            for spread, spread_prior in BEND_SPREADS.items():
                score, overall, stretches = _pool(by_stretch, spread)
                scores.append(score + np.log(wander_prior * spread_prior))
                next_passes.append(stretches @ BLURS[wander])
                overalls.append(overall)
        shares = np.exp(np.array(scores) - max(scores))
        shares /= shares.sum()
        self._wander = list(WANDERS)[int(shares.reshape(len(WANDERS), -1).sum(axis=1).argmax())]
        return Belief(grips, np.tensordot(shares, np.array(next_passes), 1), shares @ np.array(overalls))

    def _gather(self, passes: list[Pass]) -> _Evidence:
        cells = np.concatenate([one.cells for one in passes])
        forces = np.concatenate([one.forces for one in passes])
        visible = np.concatenate([one.visible for one in passes])
        slips_rad = (np.concatenate([one.slips_rad for one in passes]) - self.passes.calm_slip[cells]) * visible
        lengths = [len(one.cells) for one in passes]
        crashed = np.array([one.crashed for one in passes])
        sustained = np.abs(np.convolve(slips_rad, np.ones(3) / 3)[1:-1])
        self.widest_slip_rad = float(sustained[~np.repeat(crashed, lengths)].max(initial=0.0))
        # The model is cruder the wider the slide, and grip changes within a pass too.
        precisions = visible / (self.passes.slip_noise**2 + 0.015**2 + (0.25 * sustained) ** 2)
        loads = forces[:, :SUBSTEPS].mean(axis=1) - self.passes.calm_load[cells]
        return _Evidence(forces, slips_rad, loads, precisions, np.cumsum(lengths), crashed)

    def _weigh(self, passes: list[Pass]) -> Floats:
        """Each pass's weight, in its stretch's row."""
        ageing = [
            CRASH_AGE if one.crashed else one.peak_load > TELLING_SHARE * self._grips[one.stretch] for one in passes
        ]
        ages = np.cumsum(ageing[::-1])[::-1] - ageing
        weights = np.zeros((self._layout.stretches, len(passes)))
        weights[[one.stretch for one in passes], np.arange(len(passes))] = 0.5 ** (ages / HALF_LIFE_PASSES)
        return weights


def _pool(log_likelihoods: Floats, spread: float) -> tuple[float, Floats, Floats]:
    """From each stretch's own evidence: the log of its total chance, and the car's and each stretch's posterior."""
    peaks = log_likelihoods.max(axis=1, keepdims=True)
    own = np.exp(np.maximum(log_likelihoods - peaks, -60.0))
    votes = own @ BLURS[spread].T
    logs = np.log(votes).sum(axis=0)
    overall = np.exp(np.maximum(logs - logs.max(), -200.0))
    stretches = own * ((overall / votes) @ BLURS[spread])
    score = float(peaks.sum() + logs.max() + np.log(overall.sum()))
    return score, overall / overall.sum(), stretches / stretches.sum(axis=1, keepdims=True)
