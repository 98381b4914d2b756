"""How far from the limit each kind of candidate is planned. This is where `daring` acts."""

from __future__ import annotations

import numpy as np

from neuroslot.policies.kinds import Policy
from neuroslot.records import Floats
from neuroslot_learner.dyna.model import Knowledge
from neuroslot_learner.dyna.rehearsal import rehearse

RISK, SUDDEN_RISK, LEAST_RISK = 0.003, 0.015, 0.0007
"""The chance that a pass meets less grip than a contender was planned for. Few such passes end in a crash.

A magnet car's passes seem to vary more than its grip does, since at the end of a bend their timing counts too.
"""
RISK_RANGE = 100.0
"""From no daring to full."""
SLIDE_CAPS_RAD = 0.16, 0.57
"""The least and the most. Plans keep to about three quarters of the cap even on a poor pass."""
CAP_PER_LIMIT = 1.2
PROBE_CHANCE = 0.3
BOLDNESS = 7.0
PROBE_CAP_RAD = 0.3
PROBE_STEPS = 0.1, 0.45
"""The least and the most by which a probe's load exceeds the hardest so far."""
PROBE_STEP_PER_S = 0.045
"""A long lap leaves time for fewer probes, so each must step further."""
WARNING_LEAN_RAD = 0.12


class Margins:
    def __init__(self, knowledge: Knowledge, daring: float, crashes: int) -> None:
        self._knowledge = knowledge
        risk = LEAST_RISK if knowledge.limits.unforgiving else RISK * (SUDDEN_RISK / RISK) ** knowledge.suddenness
        # One crash is the price of finding the limit. Each further one says that the margin was too thin.
        self._risk = max(risk / 3 ** max(crashes - 1, 0), LEAST_RISK) * RISK_RANGE ** (daring - 0.5)
        # A slide may be only a little wider than the car has survived, and a car that hardly leans gets hardly any.
        lean_rad, limits = knowledge.lean_rad, knowledge.limits
        tried_rad = min(limits.widest_slip_rad, 3 * lean_rad + 0.1) + 3 * lean_rad
        cap_rad = min(tried_rad, SLIDE_CAPS_RAD[1], CAP_PER_LIMIT * limits.crash_slip_rad)
        self._cap_rad = max(cap_rad, SLIDE_CAPS_RAD[0]) * (1 + 0.6 * (daring - 0.5))

    def hopeful(self, lap_s: float) -> Floats:
        """A probe's course. The step up shrinks as the car begins to lean."""
        knowledge, (least, most) = self._knowledge, PROBE_STEPS
        step = max(min(PROBE_STEP_PER_S * lap_s, most * (1 - knowledge.lean_rad / WARNING_LEAN_RAD)), least)
        known = np.minimum(knowledge.belief.grip(0.1), knowledge.limits.held_load)
        grips = np.minimum(knowledge.belief.grip(PROBE_CHANCE), known * (1 + step))
        return knowledge.course(grips, min(self._cap_rad, PROBE_CAP_RAD))

    def bold(self) -> Floats:
        """The course of a probe that narrows down a limit which has been found."""
        return self._knowledge.course(self._knowledge.belief.grip(min(BOLDNESS * self._risk, 0.3)), self._cap_rad)

    def safe(self) -> Floats:
        """A contender's course. Whatever the model infers, it stays near loads that have really held."""
        knowledge = self._knowledge
        grips = np.minimum(knowledge.belief.grip(self._risk), 1.05 * knowledge.limits.held_load)
        return knowledge.course(grips, self._cap_rad)

    def likely(self) -> Floats:
        return self._knowledge.course(self._knowledge.belief.grip(0.5), self._cap_rad)

    def riskier(self, policy: Policy, than: Policy) -> bool:
        """Whether on a poor pass it would slide clearly wider, or take a load that has since tipped the car."""
        knowledge = self._knowledge
        poor = knowledge.course(knowledge.belief.grip(3 * self._risk), self._cap_rad)
        theirs, ours = (rehearse(each, knowledge.car, poor) for each in (policy, than))
        # A sudden car's slide explodes at the least excess, so it takes more of one to mean the same.
        wider = theirs.widest_slide > ours.widest_slide + 0.2 + 0.8 * knowledge.suddenness
        return wider or theirs.highest_load > 1.05 * max(ours.highest_load, knowledge.limits.highest_load)
