"""How wide a sliding car may slide in each bend, and how hard it may be loaded, before it leaves its slot.

Neither edge shows until it is passed. So for a while probes take every bend a little harder each lap, in step, until
the car slides off. Contenders keep their peaks a few standard deviations short of what the probes survived.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from neuroslot.nps import position_bins
from neuroslot.policies.dyna import DynaPolicy
from neuroslot.policies.dyna_car import SLIP_BIAS
from neuroslot.policies.file import PolicyFile
from neuroslot.records import Floats
from neuroslot_learner.dyna.layout import CELLS, Layout
from neuroslot_learner.dyna.logbook import Logbook, Run
from neuroslot_learner.dyna.margins import Margins
from neuroslot_learner.dyna.model import Knowledge
from neuroslot_learner.dyna.peaks import LOAD, SLIP, Peak, Peaks
from neuroslot_learner.dyna.reins import Reins
from neuroslot_learner.dyna.tyres import final_slip_rad

ASSUMED_EDGE_RAD, ASSUMED_EDGE_LOADS = 0.5, 1.06
"""Until a crash or a probe says otherwise. The load is in usual reins."""
SIGMAS, SIGMAS_PER_DARING = np.array([3.25, 2.5]), 1.5
CLEARANCE_RAD, CLEARANCE_LOAD = 0.02, 0.05
"""Besides, since a peak is measured a little flat, and the load that tips a car varies unseen."""
WIDENING_RAD = 0.05
"""The most by which a contender is meant to slide wider than the car has of late. A probe may have twice that."""
STEP_RAD, STEP_S, LONGEST_STEPS = 0.025, 5.0, 1.6
"""From probe to probe. A long lap leaves time for fewer, so each must step further."""
LOAD_STEP = 1.06
WIDEST_PROBE_RAD, HARDEST_PROBE_LOADS = 0.72, 1.35
FRUITLESS_RAD = 0.13
"""Probes that aim so far beyond all that they reach are held back by something else."""
AFTER_TIPPING = 0.9
"""What is left of a bend's usual load."""
REHEARSED_DRIVERS = 5
SURVIVED, FAILED = "survived", "failed"
"""A plan's tensors, from which a learner that is restarted takes up what was known."""
NEVER = 1e6


class Edge:
    def __init__(self, layout: Layout, daring: float, rng: np.random.Generator) -> None:
        self._layout, self._peaks = layout, Peaks(layout)
        self._reins = Reins(self._peaks, rng)
        self._sigmas = SIGMAS + SIGMAS_PER_DARING * (0.5 - daring)
        self._files: dict[int, PolicyFile | None] = {}
        """Of the recent drivers, the latest last."""
        self._survived = np.zeros((len(layout.bend_sides), 2))
        """By probes. Each bend has its own, since a border allows more."""
        self._failed = np.full(self._survived.shape, NEVER)
        """The slip at which the car has slid off there, and a mean load that is short of tipping it."""
        self._aim_rad = 0.0
        self._sought = True
        self._crashes_read_until = 0
        self.crashes = 0
        """Those that probes were meant to have."""

    def read(self, knowledge: Knowledge, logbook: Logbook, fetch: Callable[[int], PolicyFile | None]) -> None:
        known, drivers = self._files, list(dict.fromkeys(logbook.recent["driver"][::-1].tolist()))[::-1]
        self._files = {driver: known[driver] if driver in known else fetch(driver) for driver in drivers}
        if not known and (planned := self._planned()):
            tensors = planned[max(planned)].tensors
            self._survived, self._failed = (tensors[name].astype(np.float64) for name in (SURVIVED, FAILED))
            self._sought = not self._survived.any() and (self._failed == NEVER).all()

        planned, noise = self._planned(), self._peaks.scatter().mean(axis=0) * [0.5, 0.0]
        for run in logbook.runs():
            for peak in self._peaks.new_in(run, knowledge.car, knowledge.base):
                if peak.driver not in planned:
                    continue
                self._peaks.add(peak)
                if planned[peak.driver].info.trial.probe:
                    credible = np.minimum(peak.values - noise, [self._aim_rad + FRUITLESS_RAD, np.inf])
                    self._survived[peak.bend] = np.maximum(self._survived[peak.bend], credible)
            if run.crashed and run.ticks[-1] > self._crashes_read_until and (file := planned.get(run.drivers[-1])):
                self._crashes_read_until = int(run.ticks[-1])
                self.crashes += file.info.trial.probe
                self._take_crash(run, knowledge)

    def _planned(self) -> dict[int, PolicyFile]:
        """Those of the recent drivers that were planned here."""

        def is_ours(file: PolicyFile) -> bool:
            shapes = {np.shape(file.tensors.get(name, ())) for name in (SURVIVED, FAILED)}
            return file.info.kind == "dyna-nfq" and shapes == {self._survived.shape}

        return {driver: file for driver, file in self._files.items() if file and is_ours(file)}

    def _take_crash(self, run: Run, knowledge: Knowledge) -> None:
        cells, loads = position_bins(run.seen[:, 0], CELLS), self._peaks.latest()[:, LOAD]
        slip_rad = final_slip_rad(run.seen[:, 2] - knowledge.base[cells, SLIP_BIAS], run.visible)
        bend = int(self._layout.bend_of_slide[cells[run.visible][-1]])
        if slip_rad < max(knowledge.limits.slid_off_rad, 0.8 * self._survived[bend, SLIP]):
            entered = self._layout.bend_of_load[cells[-1]]
            self._failed[entered, LOAD] = np.fmin(self._failed[entered, LOAD], AFTER_TIPPING * loads[entered])
            return
        edge_rad = min(max(slip_rad, 0.95 * self._survived[bend, SLIP]), self._edges_rad(knowledge)[bend])
        self._survived[bend, SLIP] = min(self._survived[bend, SLIP], edge_rad)
        self._failed[bend, SLIP], self._sought = min(self._failed[bend, SLIP], edge_rad), False
        if np.isfinite(loads[bend]):
            self._peaks.add(Peak(bend, int(run.drivers[-1]), np.array([max(slip_rad, edge_rad) + 0.05, loads[bend]])))

    def _edges_rad(self, knowledge: Knowledge) -> Floats:
        """Where the car has slid off once, it would elsewhere too. But the least of noisy readings is too low."""
        failed_rad = min(knowledge.limits.crash_slip_rad, self._failed[:, SLIP].min())
        assumed_rad = min(ASSUMED_EDGE_RAD, failed_rad + 0.5 * self._peaks.scatter()[:, SLIP].mean())
        return np.asarray(np.maximum(self._survived[:, SLIP], assumed_rad))

    def _allowed(self, knowledge: Knowledge, usual: Floats) -> Floats:
        """Each bend's mean peaks."""
        loads = np.maximum(ASSUMED_EDGE_LOADS * usual[:, LOAD], (1 - CLEARANCE_LOAD) * self._survived[:, LOAD])
        edges = np.column_stack([self._edges_rad(knowledge) - CLEARANCE_RAD, loads])
        allowed = np.maximum(edges - self._sigmas * self._peaks.scatter(), edges * [0.45, 0.8])
        allowed[:, LOAD] = np.minimum(allowed[:, LOAD], self._failed[:, LOAD])
        return np.asarray(allowed)

    def next_aim_rad(self, lap_s: float) -> float | None:
        """The mean slip of the next probe's peaks, or None if there is nothing more to find."""
        if not self._sought or np.isnan(latest_rad := self._peaks.latest()[:, SLIP]).all():
            return None
        reached_rad = float(np.nanquantile(latest_rad, 0.75))
        self._aim_rad = (self._aim_rad or reached_rad) + STEP_RAD * min(max(lap_s / STEP_S, 1), LONGEST_STEPS)
        widest_rad = max(reached_rad, self._survived[:, SLIP].max())
        self._sought = self._aim_rad < min(WIDEST_PROBE_RAD, widest_rad + FRUITLESS_RAD)
        return self._aim_rad if self._sought else None

    def plan(self, knowledge: Knowledge, margins: Margins, aim_rad: float | None = None) -> tuple[PolicyFile, float]:
        """A contender, or with `aim_rad` a probe, and the error of its Q."""
        usual, latest = knowledge.usual_reins(course := margins.safe()), self._peaks.latest()
        wanted = self._allowed(knowledge, usual)
        widest_rad = latest[:, SLIP] + WIDENING_RAD * (2 if aim_rad else 1)
        wanted[:, SLIP] = np.fmin(aim_rad or wanted[:, SLIP] * knowledge.care(), widest_rad)
        if aim_rad and knowledge.limits.highest_load == np.inf:
            most = np.minimum(HARDEST_PROBE_LOADS * usual[:, LOAD], self._failed[:, LOAD])
            wanted[:, LOAD] = np.minimum(np.fmax(wanted[:, LOAD], LOAD_STEP * latest[:, LOAD]), most)
        drivers = {driver: DynaPolicy(file) for driver, file in list(self._planned().items())[-REHEARSED_DRIVERS:]}
        policy, q_error = self._reins.plan(knowledge, course, margins.likely(), usual, wanted, drivers)
        known = {SURVIVED: self._survived.copy(), FAILED: self._failed.copy()}
        return PolicyFile(policy.info, policy.tensors | known), q_error

    def is_too_near(self, driver: int, knowledge: Knowledge, margins: Margins) -> bool:
        """By its own passes, whatever the model says of it."""
        return self._peaks.exceeds(driver, self._allowed(knowledge, knowledge.usual_reins(margins.safe())))
