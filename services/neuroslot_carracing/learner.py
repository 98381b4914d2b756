"""The learner: it takes the actors' steps from Redis, runs DQN on them, and registers new policies."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from prometheus_client import Counter, Gauge
from redis.exceptions import LockError

from neuroslot.assignment import Assignment
from neuroslot.errors import NeuroslotError
from neuroslot.learner_loop import NO_CHANGES, absentee
from neuroslot.policies.carracing_sight import Singles
from neuroslot.policies.file import PolicyFile
from neuroslot.records import Lap
from neuroslot.registry_client import RegistryAway, RegistryClient
from neuroslot.service import Waiting
from neuroslot.store import Cursor, EntryId, Store, StoreError
from neuroslot_carracing.actor import POLL_S, is_learning
from neuroslot_carracing.dqn import Dqn, best_device, first_weights
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.replay import Replay
from neuroslot_carracing.run_record import POLICY_FILE, Mark, RunRecord, save_checkpoint
from neuroslot_carracing.settings import CarRacingSettings
from neuroslot_carracing.steps import Steps
from neuroslot_carracing.streams import SCOPE, score_of, steps_store

FEWEST_DECISIONS, FEWEST_ON_RESUMING = 5000, 30_000
"""Replay must hold so many before learning begins. It is not saved, and a trained network would forget on fewer."""
PUBLISHED_WEIGHTS_PER_S = 1e6
"""The registry keeps every policy, so large ones, and later ones, which change less, come less often."""
CHECKPOINT_EVERY_S = 30.0
LAST_TRIAL_S = 60.0
CLAIM_S = 30.0

FRAMES = Counter("neuroslot_carracing_frames", "Frames that the actors have driven", ["rig"])
UPDATES = Counter("neuroslot_carracing_updates", "Batches learnt from", ["rig"])
LOSS = Gauge("neuroslot_carracing_loss", "The last batch's loss", ["rig"])
EPSILON = Gauge("neuroslot_carracing_epsilon", "The chance of a random action", ["rig"])
PRACTICE = Gauge("neuroslot_carracing_practice_score", "The actors' last episode, exploration included", ["rig"])
DRIVER = Gauge("neuroslot_carracing_driving_version", "The policy that the actors drive", ["rig"])


class Learner:
    def __init__(
        self, settings: CarRacingSettings, record: RunRecord, state: dict[str, Singles], folder: Path, began_s: float
    ) -> None:
        """`state` is a checkpoint's, or empty. `began_s` is when this command began, on the monotonic clock."""
        self._record, self._folder, self._rig = record, folder, settings.rig
        self._zero_s, self._zero_cpu_s = began_s - record.time_s, record.cpu_s
        self._recipe = recipe = Recipe(**record.recipe)
        self._journal, self._registry = Store.connect(settings), RegistryClient(settings)
        self._stores = [steps_store(self._journal, settings.rig, actor) for actor in range(settings.actors)]
        self._claim = self._journal.client.lock(f"{self._journal.stream_key}:learner", CLAIM_S, blocking=False)
        rng, device = np.random.default_rng([record.seed, record.updates]), best_device()
        self._dqn, self._replay = Dqn(recipe, first_weights(recipe.design, rng), device), Replay(recipe, rng)
        self._dqn.restore(state, record.updates)
        record.hardware = f"{device.type}, {str(self._dqn.precision).removeprefix('torch.')}"
        self._fewest = min(FEWEST_ON_RESUMING if record.updates else FEWEST_DECISIONS, recipe.replay)
        self._read_to = [EntryId() for _ in self._stores]
        self._cursor, self._assignment = Cursor(), Assignment()
        self._own: set[int] = set()
        self._on_trial: tuple[int, Mark, PolicyFile] | None = None
        self._practice_scores: list[float] = []
        self._owed_samples = self._poll_at_s = self._publish_at_s = 0.0
        self._save_at_s = record.time_s + CHECKPOINT_EVERY_S
        self.waiting = Waiting()

    def run(self, stopping: threading.Event, on_progress: Callable[[str], None]) -> None:
        """Blocks until the time is up or `stopping` is set. Either way the folder has a policy and a checkpoint."""
        self._begin()
        record = self._record
        try:
            while not stopping.is_set() and self._tick() < record.budget_s:
                try:
                    if record.time_s >= self._poll_at_s:
                        self._poll_at_s = record.time_s + POLL_S
                        on_progress(self.waiting.reason)
                        self._keep_house()
                    self._learn_or_read(stopping)
                except (StoreError, RegistryAway) as error:
                    self.waiting.set(absentee(error))
                    stopping.wait(POLL_S)
            record.finished = not stopping.is_set()
            with contextlib.suppress(StoreError, RegistryAway):
                self._try_the_last(stopping)
        finally:
            self._tick()
            save_checkpoint(self._folder, record, self._dqn.state())
            with contextlib.suppress(NeuroslotError), self._journal.explained():
                self._registry.request("POST", "/run/stop")
                self._claim.release()
        if not record.marks:
            self._policy().save(self._folder / POLICY_FILE)

    def _begin(self) -> None:
        with self._journal.explained():
            if not self._claim.acquire():
                raise NeuroslotError(f"the rig {self._rig} is being trained already; wait, or name another with --rig")
        self._cursor = Cursor(self._journal.last_id())
        self._registry.request("POST", "/run/start")
        self._assignment = self._registry.assignment()

    def _tick(self) -> float:
        self._record.time_s = time.monotonic() - self._zero_s
        self._record.cpu_s = self._zero_cpu_s + time.process_time()
        return self._record.time_s

    def _keep_house(self) -> None:
        record = self._record
        with self._journal.explained():
            try:
                self._claim.reacquire()
            except LockError:  # It has lapsed, or Redis was restarted.
                self._claim.acquire()
        self._assignment = assignment = self._registry.report_in(self.waiting.reason, NO_CHANGES).assignment
        self._take_scores()
        self.waiting.set(assignment.learning_awaits if assignment.running else "the run to be started")
        if is_learning(assignment) and record.time_s >= self._publish_at_s:
            self._publish(probe=any(not form.trial.probe for form in assignment.roster.candidates))
        if record.time_s >= self._save_at_s:
            self._save_at_s = record.time_s + CHECKPOINT_EVERY_S
            save_checkpoint(self._folder, record, self._dqn.state())

    def _learn_or_read(self, stopping: threading.Event) -> None:
        recipe, record = self._recipe, self._record
        if self.waiting.reason:
            self._read()  # slowly, so that a pinned policy drives on and its scores are seen
            stopping.wait(POLL_S)
        elif self._owed_samples >= recipe.batch:
            batch = self._replay.sample(cut_at_exploration=record.exploration.epsilon < 0.2)
            LOSS.labels(self._rig).set(float(self._dqn.update(batch, record.time_s / record.budget_s)))
            UPDATES.labels(self._rig).inc()
            self._owed_samples -= recipe.batch
            record.updates = self._dqn.updates
        elif not self._read():
            stopping.wait(0.01)

    def _read(self) -> bool:
        """Take an entry from each actor that has one, and say whether any had."""
        found = False
        for actor, store in enumerate(self._stores):
            for name, fields in store.entries(EntryId(), most=1):
                store.trim(entry := EntryId.parse(name))
                steps, found = Steps.from_bytes(fields[b"batch"]), True
                FRAMES.labels(self._rig).inc(steps.frames)
                DRIVER.labels(self._rig).set(steps.version)
                for score in steps.scores:
                    PRACTICE.labels(self._rig).set(score)
                if steps.version in self._own and not self.waiting.reason:
                    self._replay.add(actor, steps, follows_on=entry == self._read_to[actor].next())
                    self._read_to[actor] = entry
                    self._count(steps)
        return found

    def _count(self, steps: Steps) -> None:
        recipe, record = self._recipe, self._record
        record.frames, record.decisions = record.frames + steps.frames, record.decisions + steps.rows.size
        record.exploration.advance(recipe, steps.rows.size, steps.scores)
        EPSILON.labels(self._rig).set(record.exploration.chance(recipe))
        self._practice_scores += steps.scores
        if len(self._replay) >= self._fewest and not record.exploration.is_warming_up(recipe):
            self._owed_samples += recipe.replay_ratio * steps.rows.size

    def _policy(self, probe: bool = False) -> PolicyFile:
        origin = f"{self._record.origin()}, run {self._assignment.run}"
        return self._recipe.design.file(
            self._dqn.weights(), origin, self._record.exploration.chance(self._recipe), probe
        )

    def _publish(self, probe: bool) -> None:
        """While one policy is on trial, the next ones are probes, so that the actors keep up."""
        policy, record = self._policy(probe), self._record
        version = self._registry.upload(policy, SCOPE)
        self._own.add(version)
        if not probe:
            self._on_trial = version, record.mark(self._practice_scores, policy.info.parameters["epsilon"]), policy
            self._practice_scores = []
        size = sum(tensor.size for tensor in policy.tensors.values())
        self._publish_at_s = record.time_s + max(1.0, record.time_s / 50, size / PUBLISHED_WEIGHTS_PER_S)

    def _take_scores(self, wait_s: float = 0.0) -> None:
        for chunk in self._journal.read(self._cursor, wait_s):
            self._cursor = chunk.cursor
            for lap in chunk.outcomes:
                if self._on_trial and isinstance(lap, Lap) and lap.driver == self._on_trial[0]:
                    (_, mark, policy), self._on_trial = self._on_trial, None
                    self._record.add(mark, score_of(lap.time_s), policy, self._folder)

    def _try_the_last(self, stopping: threading.Event) -> None:
        if not stopping.is_set() and is_learning(self._assignment):
            self._take_scores()
            self._publish(probe=False)
            deadline_s = time.monotonic() + LAST_TRIAL_S
            while self._on_trial and not stopping.is_set() and time.monotonic() < deadline_s:
                self._take_scores(POLL_S)
