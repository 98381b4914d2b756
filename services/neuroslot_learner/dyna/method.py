"""dyna-nfq: creep, probe for the limit, then race a safe distance below it.

Each round refits the model, fits Q in it, and enters one candidate. While grip is in doubt that is a probe, planned
for a hopeful grip. After that it is a contender, planned for a grip that hardly any pass will fall short of.
"""

from __future__ import annotations

import math

import numpy as np

from neuroslot.lane import LaneMap
from neuroslot.learning import News, Policies
from neuroslot.policies.dyna import DynaPolicy
from neuroslot.policies.file import PolicyError, PolicyFile, PolicyInfo
from neuroslot.policies.kinds import build_policy
from neuroslot.promotion import Trial
from neuroslot.records import CREEP, TICK_S, Floats
from neuroslot.roster import Roster
from neuroslot_learner.dyna.layout import Layout
from neuroslot_learner.dyna.model import Knowledge, Model
from neuroslot_learner.dyna.rehearsal import rehearse
from neuroslot_learner.dyna.schedule import Schedule
from neuroslot_learner.dyna.settings import DynaSettings

SCOUTING_TICKS = 50
PROBE_CHANCE = 0.3
PROBE_DOUBT = 0.09
"""Probing ends when grip is known this well. Each crash makes the learner content with less."""
PROBE_GROWTH_PER_S = 0.045
WARNING_SLIP_RAD = 0.2
LONGEST_PROBING_S = 70.0
"""After this long a contender gets its turn, so that there is a decent champion whenever training stops."""
WORTH_A_TRIAL = 0.003
UNSAFE_SLIDE = 1.5
"""In slide caps."""


class DynaNfq:
    def __init__(self, lane: LaneMap, settings: DynaSettings, rng: np.random.Generator) -> None:
        self._rng = rng
        self._layout = Layout(lane)
        self._model = Model(self._layout, rng)
        self._schedule = Schedule()
        self._risk = 0.003 * 100 ** (settings.daring - 0.5)
        """The chance that a pass meets less grip than a contender was planned for."""
        self._slide_cap_rad = 0.2 + 0.25 * settings.daring
        self._contended_at = 0
        self._rounds = 0

    def learn(self, news: News, policies: Policies) -> dict[str, float] | None:
        logbook = self._model.logbook
        if len(news.transitions):
            logbook.add(news.transitions)
        self._schedule.note(news)
        if not self._schedule.due(news, logbook.recent):
            return None
        driven = (logbook.recent["driver"] != CREEP) & (logbook.recent["speed"] > 0.3 * self._layout.creep_speed)
        knowledge = self._model.fit() if driven.sum() >= SCOUTING_TICKS else None
        if knowledge is None:
            self._schedule.done(None if news.roster.candidates else policies.submit(self._scout(news.roster)), 0.0)
            return None

        self._rounds += 1
        candidate, q_error = self._probe(knowledge, news.roster) or self._contender(knowledge, news.roster, policies)
        probing = candidate is not None and candidate.info.trial.probe
        rest_s = 0.0 if probing else 0.08 * logbook.ticks * TICK_S
        self._schedule.done(None if candidate is None else policies.submit(candidate), rest_s)
        return {"q": q_error, "speed": knowledge.speed_error}

    def _scout(self, roster: Roster) -> PolicyFile:
        trial = Trial(laps=100, probe=True, gives_way=True)
        origin = "dyna-nfq: creeping, to learn how the throttle acts"
        info = PolicyInfo(kind="scout", track_id=self._layout.track_id, origin=origin, trial=trial)
        return PolicyFile(info, {"speeds": self._layout.creep_speeds().astype(np.float32)})

    def _probe(self, knowledge: Knowledge, roster: Roster) -> tuple[PolicyFile, float] | None:
        """A policy that asks a little more of the tyres than they are known to give, if that is worth a lap."""
        logbook, belief = self._model.logbook, knowledge.belief
        if belief.doubt < PROBE_DOUBT * 1.6 ** len(logbook.crashes):
            return None
        if (logbook.ticks - self._contended_at) * TICK_S > LONGEST_PROBING_S:
            return None
        lap_s = 1 / max(float(logbook.recent["speed"][-100:].mean()), self._layout.creep_speed)
        growth = min(max(PROBE_GROWTH_PER_S * lap_s, 0.1), 0.45)
        growth = min(growth, max(0.5 * (1 - knowledge.widest_slip_rad / WARNING_SLIP_RAD), 0.08))
        known = belief.grip(0.03)
        grips = np.minimum(belief.grip(PROBE_CHANCE), known * (1 + growth))
        policy, q_error = knowledge.plan(knowledge.course(grips, self._slide_cap(knowledge)), self._rng)
        trial = Trial(laps=3, probe=True, gives_way=True, planned_at=roster.judged)
        return self._labelled(policy, "a probe for the limit of grip", trial), q_error

    def _contender(self, knowledge: Knowledge, roster: Roster, policies: Policies) -> tuple[PolicyFile | None, float]:
        """The fastest policy that is safe, unless the champion is as fast and still safe."""
        self._contended_at = self._model.logbook.ticks
        belief, cap_rad = knowledge.belief, self._slide_cap(knowledge)
        policy, q_error = knowledge.plan(knowledge.course(belief.grip(self._risk), cap_rad), self._rng)
        likely = knowledge.course(belief.grip(0.5), cap_rad)
        lap_s = rehearse(DynaPolicy(policy), knowledge.car, likely).lap_s
        champion_s, unsafe = self._assess(roster, policies, knowledge, likely)
        if roster.champion is not None and not unsafe and lap_s > champion_s * (1 - WORTH_A_TRIAL):
            return None, q_error
        relieves = roster.champion if unsafe else None
        trial = Trial(laps=2, planned_at=roster.judged, relieves=relieves)
        return self._labelled(policy, f"expects {lap_s:.2f} s", trial), q_error

    def _assess(self, roster: Roster, policies: Policies, knowledge: Knowledge, likely: Floats) -> tuple[float, bool]:
        """The champion's lap in today's model, and whether a poor pass would now throw it off."""
        if roster.champion is None:
            return math.inf, False
        try:
            champion = build_policy(policies.fetch(roster.champion))
        except PolicyError:
            return math.inf, False
        poor = knowledge.course(knowledge.belief.grip(min(3 * self._risk, 0.3)), self._slide_cap_rad)
        unsafe = rehearse(champion, knowledge.car, poor).widest_slide > UNSAFE_SLIDE
        return rehearse(champion, knowledge.car, likely).lap_s, unsafe or None in roster.champions[-1].recent

    def _slide_cap(self, knowledge: Knowledge) -> float:
        """Only a little wider than the car has been seen to survive."""
        return min(self._slide_cap_rad, knowledge.widest_slip_rad + 0.12)

    def _labelled(self, policy: PolicyFile, what: str, trial: Trial) -> PolicyFile:
        origin = f"dyna-nfq after {self._model.logbook.ticks} transitions: {what}"
        return PolicyFile(policy.info.model_copy(update={"origin": origin, "trial": trial}), policy.tensors)
