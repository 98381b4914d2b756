"""The soak test's faults and its audit."""

from __future__ import annotations

import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from neuroslot.errors import NeuroslotError
from neuroslot.records import Lap
from neuroslot.store import Store
from neuroslot_cli.bench.live_stack import LiveStack

VICTIMS = "controller", "learner", "redis", "registry", "vision"
SIGNALS = signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM
STORMY_SHARE = 0.75
"""The rest of the time has no faults, since memory can be seen to grow only in processes that live."""
POWER_OFF_S = 0.25
FLAT_MIB = 10.0


class Soak:
    def __init__(self, stack: LiveStack, seed: int) -> None:
        self._stack, self._random = stack, random.Random(seed)
        self._faults: Counter[str] = Counter()
        self._power_off_s: list[float] = []
        self._acknowledged: dict[int, tuple[float, float]] = {}
        self._promotions: dict[int, Any] = {}
        self._growth_mib: dict[str, float] = {}

    def run(self, seconds: float, faults: int, show: Callable[[float, str], None]) -> None:
        stack, began_s = self._stack, time.monotonic()

        def rest_until(share: float) -> None:
            while (elapsed_s := time.monotonic() - began_s) < share * seconds:
                show(elapsed_s, f"{self._faults.total()} faults")
                time.sleep(0.1)

        stack.wait(lambda: stack.get("/status")["laps"], "the first lap", timeout_s=120)
        first = (time.monotonic() - began_s) / seconds
        for number in range(faults):
            rest_until(first + (STORMY_SHARE - first) * (number + self._random.random() / 2) / faults)
            self._note_acknowledgements()
            self._strike(self._random.choice(VICTIMS), self._random.choice(SIGNALS))
        rest_until(STORMY_SHARE + (1 - STORMY_SHARE) / 5)
        self._note_acknowledgements()
        before = self._own_mib()
        rest_until(1.0)
        self._growth_mib = {name: mib - before[name] for name, mib in self._own_mib().items()}

    def _own_mib(self) -> dict[str, float]:
        """Without the pages of files, which the kernel takes back at will, and so could hide a leak."""
        memories = {name: process.memory_info() for name, process in self._stack.processes().items()}
        return {name: (memory.rss - getattr(memory, "shared", 0)) / 2**20 for name, memory in memories.items()}

    def _note_acknowledgements(self) -> None:
        stack = self._stack
        counts = stack.wait(lambda: stack.metrics("controller"), "the controller")
        stored = (
            counts["neuroslot_controller_transitions_stored_total"],
            counts["neuroslot_controller_laps_stored_total"],
        )
        self._acknowledged[stack.processes()["controller"].pid] = stored
        self._promotions |= stack.wait(lambda: [self._promotions_now()], "the registry")[0]

    def _promotions_now(self) -> dict[int, Any]:
        return {row["id"]: row for row in self._stack.get("/history", limit=10_000) if row["kind"] == "promoted"}

    def _strike(self, name: str, number: signal.Signals) -> None:
        stack = self._stack
        victim = stack.wait(lambda: stack.processes().get(name), f"{name} to be restarted")
        if steers := name in ("controller", "vision"):
            with suppress(NeuroslotError):  # A fault at a standstill would test nothing, so give the car time to move.
                stack.wait(lambda: stack.truth()["throttle"], "power", timeout_s=10)
        struck_s = time.monotonic()
        victim.send_signal(number)
        self._faults[number.name] += 1
        time.sleep(self._random.uniform(0.6, 3.0))
        if steers and (off_s := stack.power_off_after(struck_s, within_s=0.6)) is not None:
            self._power_off_s.append(off_s)
        if number is signal.SIGSTOP:
            victim.resume()

    def audit(self) -> list[tuple[bool, str]]:
        """Stop the car, and give each check's verdict and figures."""
        stack = self._stack
        laps_before = stack.get("/status")["laps"]
        stack.wait(lambda: stack.get("/status")["laps"] > laps_before, "the car to lap after the faults")
        stack.post("/run/stop")
        time.sleep(2.0)
        self._note_acknowledgements()
        chunks = list(Store.connect(stack.settings).read_all())
        steps = np.concatenate([chunk.transitions[["episode", "step"]] for chunk in chunks])
        laps = [outcome for chunk in chunks for outcome in chunk.outcomes if isinstance(outcome, Lap)]
        told_steps, told_laps = map(sum, zip(*self._acknowledged.values(), strict=True))
        status, promotions = stack.get("/status"), self._promotions_now()
        doubled_steps, doubled_laps = len(steps) - len(np.unique(steps)), len(laps) - len({lap.serial for lap in laps})
        missed, slowest_s = sum(chunk.missed for chunk in chunks), max(self._power_off_s, default=np.inf)
        kinds = ", ".join(f"{count} {name}" for name, count in sorted(self._faults.items()))
        growth = ", ".join(f"{name} {mib:+.1f}" for name, mib in sorted(self._growth_mib.items()))
        return [
            (
                slowest_s <= POWER_OFF_S,
                f"{kinds}; control was lost under power {len(self._power_off_s)} times, "
                f"and power was off after {1000 * slowest_s:.0f} ms at worst",
            ),
            (
                told_steps <= len(steps) == status["transitions"] and not doubled_steps and not missed,
                f"transitions: {told_steps:.0f} seen acknowledged, {len(steps)} in Redis, "
                f"{status['transitions']} counted by the registry, {missed} missing, {doubled_steps} doubled",
            ),
            (
                told_laps <= len(laps) == status["laps"] and not doubled_laps,
                f"laps: {told_laps:.0f} seen acknowledged, {len(laps)} in Redis, {status['laps']} in the registry, "
                f"{doubled_laps} doubled",
            ),
            (
                promotions == self._promotions
                and len({row["version"] for row in promotions.values()}) == len(promotions),
                f"promotions: {len(self._promotions)} seen, {len(promotions)} in the history",
            ),
            (max(self._growth_mib.values()) < FLAT_MIB, f"memory over the last fifth, in MiB: {growth}"),
        ]
