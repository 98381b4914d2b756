"""An actor: it drives the policy that the registry names, and pushes its steps into Redis.

The first actor also gives each candidate its trial on the validation tracks, and records the result as a lap.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator

import numpy as np
import torch

from neuroslot import wire
from neuroslot.assignment import Assignment
from neuroslot.learner_loop import absentee
from neuroslot.policies.carracing_network import Network
from neuroslot.records import TRANSITION, Lap
from neuroslot.registry_client import RegistryAway, RegistryClient, RegistryRefusal
from neuroslot.service import Waiting
from neuroslot.store import Entry, EntryId, Store, StoreError
from neuroslot_carracing.dqn import best_precision, prepare_process
from neuroslot_carracing.practice import CARS, Practice, Validation
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.settings import CarRacingSettings
from neuroslot_carracing.streams import MOST_UNREAD, SCOPE, lap_time_s, score_of, steps_store

POLL_S = 0.25
ENTRY_DECISIONS = 8


def is_learning(assignment: Assignment) -> bool:
    return assignment.running and not assignment.learning_awaits


def run_actor(
    settings: CarRacingSettings, recipe: Recipe, number: int, stopping: threading.Event | None = None
) -> None:
    """Blocks until `stopping` is set, or the process is ended."""
    prepare_process(most_threads=1)
    Actor(settings, recipe, number, stopping or threading.Event()).run()


class Actor:
    def __init__(self, settings: CarRacingSettings, recipe: Recipe, number: int, stopping: threading.Event) -> None:
        self._recipe, self._number, self._seed, self._stopping = recipe, number, settings.seed, stopping
        self._journal, self._registry = Store.connect(settings), RegistryClient(settings)
        self._store = steps_store(self._journal, settings.rig, number)
        self._precision = best_precision(torch.device("cpu"))
        self._assignment, self._poll_at_s, self._id = Assignment(revision=-1), 0.0, EntryId()
        self._driver: tuple[int, Network, float] | None = None
        """A version, its network and its ε."""
        self._practice: Practice | None = None
        self._validation, self._on_trial = Validation(), 0
        self._trial: Iterator[float | None] | None = None
        self._owed_s = 0.0
        """A trial gets at least as much time as practice does meanwhile."""

    def run(self) -> None:
        """Blocks until stopped. It outlasts any absence of Redis or the registry."""
        waiting = Waiting()
        while not self._stopping.is_set():
            try:
                busy = self.step()
                waiting.set("" if self._driver else "the run to be started, and a policy")
            except (StoreError, RegistryAway, RegistryRefusal) as error:
                waiting.set(absentee(error))
                busy, self._assignment, self._on_trial = False, Assignment(revision=-1), 0
            if not busy:
                self._stopping.wait(POLL_S if waiting.reason else 0.02)

    def step(self) -> bool:
        """Do a little of what is most needed, and say whether anything was."""
        if (began_s := time.monotonic()) >= self._poll_at_s:
            self._follow(self._registry.assignment())
            self._poll_at_s = began_s + POLL_S
        with self._store.explained():
            wanted = self._store.client.xlen(self._store.stream_key) < MOST_UNREAD
        if self._trial and (self._owed_s > 0 or not wanted):
            self._go_on_with(self._trial)
            self._owed_s = max(self._owed_s - (time.monotonic() - began_s), -1.0)
        elif self._driver and wanted:
            self._practise(*self._driver)
            self._owed_s = self._owed_s + time.monotonic() - began_s if self._trial else 0.0
        else:
            return False
        return True

    def _follow(self, assignment: Assignment) -> None:
        """In training the newest policy drives, whatever its verdict: DQN must see its own mistakes to mend them."""
        if assignment.revision == self._assignment.revision:
            return
        roster, learning = assignment.roster, is_learning(assignment)
        version = roster.driver(assignment.mode) if assignment.running else None
        if learning:
            version = next(
                (row["version"] for row in self._registry.request("GET", "/policies", {"limit": 1}).json()), None
            )
        if version is None:
            self._driver = None
        else:
            _, network, epsilon = self._load(version)
            self._driver = version, network, epsilon
        waiting = [form for form in roster.candidates if not form.trial.probe]
        if not learning or self._number or not waiting:
            self._trial, self._on_trial = None, 0
        elif (form := waiting[-1]).lap_times_s:  # The rule wants another lap, and the same tracks give the same one.
            self._trial, self._on_trial = iter([score_of(form.lap_times_s[-1])]), form.version
        elif form.version != self._on_trial:
            network = self._load(form.version)[1]
            self._trial = self._validation.drive(network.design, network.choose, self._recipe.validation_tracks)
            self._on_trial = form.version
        self._assignment = assignment

    def _load(self, version: int) -> tuple[int, Network, float]:
        if self._driver and self._driver[0] == version:
            return self._driver
        file = self._registry.fetch(version)
        return version, Network(file, self._precision), file.info.parameters["epsilon"]

    def _practise(self, version: int, network: Network, epsilon: float) -> None:
        if self._practice is None or self._practice.design != network.design:
            self._id = EntryId(max(self._store.last_id(), self._id).session + 1)
            seed = self._seed, self._number, self._id.session
            self._practice = Practice(self._recipe, network.design, CARS, seed)
        steps = self._practice.drive(network.choose, epsilon if is_learning(self._assignment) else 0.0, ENTRY_DECISIONS)
        before, self._id = self._id.number * steps.rows.size, self._id.next()
        self._store.append(
            [Entry(self._id, SCOPE, before, steps.rows.size, steps._replace(version=version).to_bytes())]
        )

    def _go_on_with(self, trial: Iterator[float | None]) -> None:
        if (score := next(trial)) is not None:
            self._trial = None
            # Each lap is a session of its own, so that its id rises even if Redis was emptied.
            serial = max(self._journal.last_id().session, self._assignment.roster.judged) + 1
            batch = wire.encode_batch(np.empty(0, TRANSITION), [Lap(serial, self._on_trial, lap_time_s(score))])
            self._journal.append([Entry(EntryId(serial, 1), SCOPE, 0, 0, batch)])
