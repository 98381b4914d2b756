"""dyna-nfq: creep, probe for the limit, then race a safe distance below it.

Each round refits the model, fits Q in it, and enters at most one candidate. While grip is in doubt that is a probe,
planned for a hopeful grip. After that it is a contender, planned for a grip that hardly any pass will fall short of.
"""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np

from neuroslot.lane import LaneMap
from neuroslot.learning import News, Policies
from neuroslot.policies.dyna import DynaPolicy
from neuroslot.policies.file import PolicyError, PolicyFile, PolicyInfo
from neuroslot.policies.kinds import build_policy
from neuroslot.promotion import Trial
from neuroslot.records import CREEP, TICK_S
from neuroslot.registry_client import RegistryRefusal
from neuroslot.roster import Roster
from neuroslot_learner.dyna.edge import Edge
from neuroslot_learner.dyna.layout import Layout
from neuroslot_learner.dyna.margins import Margins
from neuroslot_learner.dyna.model import Knowledge, Model
from neuroslot_learner.dyna.rehearsal import rehearse
from neuroslot_learner.dyna.schedule import Schedule
from neuroslot_learner.dyna.settings import DynaSettings
from neuroslot_learner.dyna.warm_up import compile_kernels

SCOUTING_TICKS = 50
SLOWER_AFTER_CRASH = 0.8
OPEN_DOUBT = 0.4
"""With more doubt than this about grip, its limit has not been found yet."""
BOLD_PROBES, BOLD_PROBE_S, BOLD_UNTIL_S = 12, 5.0, 600.0
"""How many probes narrow down a magnet car's limit, for how long each at least, and within how much driving."""
EDGE_FROM_S, EDGE_BY_S, EDGE_LAPS = 120.0, 300.0, 35
"""A sliding car races for so long before its edge is looked for, unless that leaves too few laps to be done in time."""
LONGEST_PROBING_S = 70.0
"""After this long a contender gets its turn, so that there is a decent champion whenever training stops."""
FRUITLESS_PROBES = 4
"""If the load has not grown over this many, the motor is the limit."""
PROBE_BLAME = 0.4
WORTH_A_TRIAL = 0.003
LONG_LAP_S = 6.0
REST_SHARE = 0.08
"""Between contenders the learner rests for this share of all the driving so far."""


class _Probe(NamedTuple):
    plan: tuple[PolicyFile, float]
    most_laps: int = 5
    least_s: float = 0.0


class DynaNfq:
    def __init__(self, lane: LaneMap, settings: DynaSettings, rng: np.random.Generator) -> None:
        self._rng, self._daring = rng, settings.daring
        self._layout = Layout(lane)
        self._model = Model(self._layout, rng)
        self._edge, self._schedule = Edge(self._layout, settings.daring, rng), Schedule()
        self._contended_at = self._bold_probes = 0
        self._suspect: int | None = None
        """The champion, if the last round found it unsafe."""
        self._probed_loads: deque[float] = deque(maxlen=FRUITLESS_PROBES)

    def learn(self, news: News, policies: Policies) -> dict[str, float] | None:
        logbook, roster = self._model.logbook, news.roster
        blame = partial(_blame, policies=policies)
        logbook.add(news.transitions, blame)
        self._schedule.note(news)
        if not self._schedule.due(news, logbook.recent):
            return None
        driven = (logbook.recent["driver"] != CREEP) & (logbook.recent["speed"] > 0.3 * self._layout.creep_speed)
        knowledge = self._model.fit() if driven.sum() >= SCOUTING_TICKS else None
        if knowledge is None:
            self._schedule.done(None if roster.candidates else policies.submit(self._scout()), 0.0)
            compile_kernels()  # while the scout drives, so that the first fit is not late
            return None

        self._edge.read(knowledge, logbook, partial(_fetch, policies=policies))
        margins = Margins(knowledge, self._daring, len(logbook.crashes) - self._edge.crashes)
        if probe := self._probe(knowledge, margins):
            (policy, q_error), laps, rest_s = probe
            trial = Trial(laps=laps, probe=True, gives_way=True, planned_at=roster.judged)
            self._schedule.done(policies.submit(self._labelled(policy, "a probe for the limit of grip", trial)), rest_s)
        else:
            self._contended_at = logbook.ticks
            if knowledge.slides:
                policy, q_error = self._edge.plan(knowledge, margins)
            else:
                policy, q_error = knowledge.plan(margins.safe(), self._rng)
            contender = self._contender(policy, knowledge, margins, roster, policies)
            version = policies.submit(contender) if contender else None
            self._schedule.done(version, 0.0 if self._suspect else REST_SHARE * logbook.ticks * TICK_S)
        return {"q": q_error, "speed": knowledge.speed_error}

    def _scout(self) -> PolicyFile:
        trial = Trial(laps=100, probe=True, gives_way=True)
        origin = "dyna-nfq: creeping, to learn how the throttle acts"
        info = PolicyInfo(kind="scout", track_id=self._layout.track_id, origin=origin, trial=trial)
        speeds = self._layout.creep_speeds() * SLOWER_AFTER_CRASH ** min(len(self._model.logbook.crashes), 3)
        return PolicyFile(info, {"speeds": speeds.astype(np.float32)})

    def _probe(self, knowledge: Knowledge, margins: Margins) -> _Probe | None:
        """If one is called for."""
        logbook, loads, held_load = self._model.logbook, self._probed_loads, knowledge.limits.held_load
        if logbook.crashes and logbook.crashes[-1].run.ticks[-1] > self._contended_at:
            return None
        if (logbook.ticks - self._contended_at) * TICK_S > LONGEST_PROBING_S:
            return None
        if knowledge.belief.doubt > OPEN_DOUBT:
            if len(loads) == FRUITLESS_PROBES and held_load < 1.05 * loads[0]:
                return None
            loads.append(held_load)
            return _Probe(knowledge.plan(margins.hopeful(logbook.lap_s), self._rng))
        driven_s, lap_s = logbook.ticks * TICK_S, logbook.lap_s
        if not self._contended_at or driven_s > BOLD_UNTIL_S:
            return None
        # A sliding car shows its grip on every fast lap. A magnet car shows it only to those who go and look.
        if not knowledge.slides and len(logbook.crashes) < 4 * self._daring and self._bold_probes < BOLD_PROBES:
            self._bold_probes += 1
            return _Probe(knowledge.plan(margins.bold(), self._rng), least_s=BOLD_PROBE_S)
        affordable = len(logbook.crashes) + 1 <= 6 * self._daring
        if knowledge.slides and affordable and driven_s > min(EDGE_FROM_S, EDGE_BY_S - EDGE_LAPS * lap_s):
            aim_rad = self._edge.next_aim_rad(lap_s)
            return _Probe(self._edge.plan(knowledge, margins, aim_rad), most_laps=2) if aim_rad else None
        return None

    def _contender(
        self, policy: PolicyFile, knowledge: Knowledge, margins: Margins, roster: Roster, policies: Policies
    ) -> PolicyFile | None:
        """The policy with the terms of its trial, unless in today's model the champion is as fast and still safe."""
        ours, likely = DynaPolicy(policy), margins.likely()
        lap_s, relieves = rehearse(ours, knowledge.car, likely).lap_s, None
        suspected, self._suspect = self._suspect, None
        if champion_file := _fetch(roster.champion, policies):
            champion = build_policy(champion_file)
            # One odd fit must not cost a good champion its place, so the next round has to agree.
            self._suspect = roster.champion if margins.riskier(champion, than=ours) else None
            too_near = knowledge.slides and self._edge.is_too_near(roster.champions[-1].version, knowledge, margins)
            if roster.champions[-1].failures or too_near or suspected == self._suspect == roster.champion:
                relieves = roster.champion
            elif lap_s > rehearse(champion, knowledge.car, likely).lap_s * (1 - WORTH_A_TRIAL):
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
    except (PolicyError, RegistryRefusal):  # it has been cleared away
        return None


def _blame(driver: int, policies: Policies) -> float:
    """How much a crash says that our own margins are too thin. A visitor's says nothing, and a probe's little."""
    policy = _fetch(driver, policies)
    if policy is None or policy.info.kind != "dyna-nfq":
        return 0.0
    return PROBE_BLAME if policy.info.trial.probe else 1.0
