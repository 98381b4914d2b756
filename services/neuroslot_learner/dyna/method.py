"""dyna-nfq: creep, probe for the limit, then race a safe distance below it.

Each round refits the model, fits Q in it, and enters at most one candidate. While grip is in doubt that is a probe,
planned for a hopeful grip. After that it is a contender, planned for a grip that hardly any pass will fall short of.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from neuroslot.errors import NeuroslotError
from neuroslot.lane import LaneMap
from neuroslot.learning import News, Policies
from neuroslot.policies.dyna import DynaPolicy
from neuroslot.policies.file import PolicyFile, PolicyInfo
from neuroslot.policies.kinds import build_policy
from neuroslot.promotion import Trial
from neuroslot.records import CREEP, TICK_S
from neuroslot.roster import Roster
from neuroslot_learner.dyna.layout import Layout
from neuroslot_learner.dyna.margins import Margins
from neuroslot_learner.dyna.model import Knowledge, Model
from neuroslot_learner.dyna.rehearsal import rehearse
from neuroslot_learner.dyna.schedule import Schedule
from neuroslot_learner.dyna.settings import DynaSettings
from neuroslot_learner.dyna.warm_up import compile_kernels

SCOUTING_TICKS = 50
SLOWER_AFTER_CRASH = 0.8
PROBE_DOUBT = 0.09
"""Probing ends when grip is known this well."""
PROBE_DOUBT_AFTER_CRASH = 0.6
"""After a crash it goes on only if that said nothing about grip."""
LONGEST_PROBING_S = 70.0
"""After this long a contender gets its turn, so that there is a decent champion whenever training stops."""
FRUITLESS_PROBES = 4
"""If the load has not grown over this many, the motor is the limit."""
PROBE_BLAME = 0.4
WORTH_A_TRIAL = 0.003
LONG_LAP_S = 6.0
REST_SHARE = 0.08
"""Between contenders the learner rests for this share of all the driving so far."""


class DynaNfq:
    def __init__(self, lane: LaneMap, settings: DynaSettings, rng: np.random.Generator) -> None:
        self._rng, self._daring = rng, settings.daring
        self._layout = Layout(lane)
        self._model = Model(self._layout, rng)
        self._schedule = Schedule()
        self._contended_at = 0
        self._probed_loads: deque[float] = deque(maxlen=FRUITLESS_PROBES)

    def learn(self, news: News, policies: Policies) -> dict[str, float] | None:
        logbook, roster = self._model.logbook, news.roster
        logbook.add(news.transitions, lambda driver: _blame(driver, policies))
        self._schedule.note(news)
        if not self._schedule.due(news, logbook.recent):
            return None
        driven = (logbook.recent["driver"] != CREEP) & (logbook.recent["speed"] > 0.3 * self._layout.creep_speed)
        knowledge = self._model.fit() if driven.sum() >= SCOUTING_TICKS else None
        if knowledge is None:
            self._schedule.done(None if roster.candidates else policies.submit(self._scout()), 0.0)
            compile_kernels()  # while the scout drives, so that the first fit is not late
            return None

        margins = Margins(knowledge, self._daring)
        if self._should_probe(knowledge):
            self._probed_loads.append(knowledge.limits.held_load)
            policy, q_error = knowledge.plan(margins.hopeful(logbook.lap_s), self._rng)
            trial = Trial(laps=3, probe=True, gives_way=True, planned_at=roster.judged)
            self._schedule.done(policies.submit(self._labelled(policy, "a probe for the limit of grip", trial)), 0.0)
        else:
            self._contended_at = logbook.ticks
            policy, q_error = knowledge.plan(margins.safe(), self._rng)
            contender = self._contender(policy, knowledge, margins, roster, policies)
            version = policies.submit(contender) if contender else None
            self._schedule.done(version, REST_SHARE * logbook.ticks * TICK_S)
        return {"q": q_error, "speed": knowledge.speed_error}

    def _scout(self) -> PolicyFile:
        trial = Trial(laps=100, probe=True, gives_way=True)
        origin = "dyna-nfq: creeping, to learn how the throttle acts"
        info = PolicyInfo(kind="scout", track_id=self._layout.track_id, origin=origin, trial=trial)
        speeds = self._layout.creep_speeds() * SLOWER_AFTER_CRASH ** min(len(self._model.logbook.crashes), 3)
        return PolicyFile(info, {"speeds": speeds.astype(np.float32)})

    def _should_probe(self, knowledge: Knowledge) -> bool:
        logbook, loads = self._model.logbook, self._probed_loads
        if logbook.crashes and logbook.crashes[-1].run.ticks[-1] > self._contended_at:
            return False
        if (logbook.ticks - self._contended_at) * TICK_S > LONGEST_PROBING_S:
            return False
        if len(loads) == FRUITLESS_PROBES and knowledge.limits.held_load < 1.05 * loads[0]:
            return False
        return knowledge.belief.doubt > (PROBE_DOUBT_AFTER_CRASH if logbook.crashes else PROBE_DOUBT)

    def _contender(
        self, policy: PolicyFile, knowledge: Knowledge, margins: Margins, roster: Roster, policies: Policies
    ) -> PolicyFile | None:
        """The policy with the terms of its trial, unless in today's model the champion is as fast and still safe."""
        ours, car, likely, poor = DynaPolicy(policy), knowledge.car, margins.likely(), margins.poor()
        lap_s, relieves = rehearse(ours, car, likely).lap_s, None
        if champion_file := _fetch(roster.champion, policies):
            champion = build_policy(champion_file)
            wider = rehearse(champion, car, poor).widest_slide - rehearse(ours, car, poor).widest_slide
            # A sudden car's slide explodes at the least excess, so it takes more of one to mean the same.
            if wider > 0.2 + 0.5 * knowledge.suddenness or roster.champions[-1].failures:
                relieves = roster.champion
            elif lap_s > rehearse(champion, car, likely).lap_s * (1 - WORTH_A_TRIAL):
                return None
        laps = 1 if roster.champion is None and lap_s > LONG_LAP_S else 2
        trial = Trial(laps=laps, planned_at=roster.judged, relieves=relieves)
        return self._labelled(policy, f"expects {lap_s:.2f} s", trial)

    def _labelled(self, policy: PolicyFile, what: str, trial: Trial) -> PolicyFile:
        origin = f"dyna-nfq after {self._model.logbook.ticks} transitions: {what}"
        return PolicyFile(policy.info.model_copy(update={"origin": origin, "trial": trial}), policy.tensors)


def _fetch(version: int | None, policies: Policies) -> PolicyFile | None:
    try:
        return policies.fetch(version) if version is not None and version > CREEP else None
    except NeuroslotError:  # it has been cleared away
        return None


def _blame(driver: int, policies: Policies) -> float:
    """How much a crash says that our own margins are too thin. A visitor's says nothing, and a probe's little."""
    policy = _fetch(driver, policies)
    if policy is None or policy.info.kind != "dyna-nfq":
        return 0.0
    return PROBE_BLAME if policy.info.trial.probe else 1.0
