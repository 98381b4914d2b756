"""The registry's Prometheus metrics. No label takes a version or a name, so their number is fixed."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from neuroslot.laps import SECTORS
from neuroslot.records import EventKind, Lap, Outcome
from neuroslot.roster import ChangeKind, Mode
from neuroslot.store import Scope
from neuroslot_registry import queries
from neuroslot_registry.service import Service

PREFIX = "neuroslot_registry"
LAP_BUCKETS_S = [round(1.5 * 1.1**step, 2) for step in range(30)]


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = CollectorRegistry()
        self._laps = Histogram(
            f"{PREFIX}_lap_seconds", "Lap times.", ["role"], buckets=LAP_BUCKETS_S, registry=self.registry
        )
        self._last_lap = Gauge(f"{PREFIX}_last_lap_seconds", "The latest lap time.", ["role"], registry=self.registry)
        self._failed: deque[bool] = deque(maxlen=50)
        self.registry.register(self)
        service.registry.on_outcome = self._observe

    def _observe(self, outcome: Outcome, role: str) -> None:
        if isinstance(outcome, Lap):
            self._laps.labels(role).observe(outcome.time_s)
            self._last_lap.labels(role).set(outcome.time_s)
        if role in ("champion", "candidate", "pinned", "other"):
            if isinstance(outcome, Lap):
                self._failed.append(False)
            elif outcome.kind in (EventKind.CRASH, EventKind.STALL):
                self._failed.append(True)

    def collect(self) -> Iterator[Metric]:
        service, status, failed = self._service, self._service.status(), self._failed.copy()
        database = service.registry.database
        for name, meaning, value in (
            ("running", "Whether the run is on.", status.running),
            ("champion_version", "The champion, or 0.", status.champion_version or 0),
            ("driving_version", "The policy that drives, or 0.", status.driving_version or 0),
            ("pinned_version", "The pinned policy, or 0.", status.pinned_version or 0),
            ("candidates", "Policies that are on trial or wait for one.", len(status.candidate_versions)),
            ("transitions_stored", "In Redis and in the archive.", status.transitions),
            ("transitions_archived", "In the archive.", status.transitions_archived),
            ("transitions_lost", "Recorded but not stored.", status.transitions_lost),
            ("failure_ratio", "Failures among the policies' last 50 laps.", sum(failed) / max(len(failed), 1)),
            ("redis_memory_bytes", "What Redis uses.", service.follower.memory_bytes),
            ("redis_memory_limit_bytes", "Its maxmemory, or 0.", service.follower.memory_limit_bytes),
            ("disk_free_bytes", "Free space for the data folder.", service.free_bytes()),
            ("viewers", "Open live streams.", service.broadcast.viewers),
        ):
            yield GaugeMetricFamily(f"{PREFIX}_{name}", meaning, value)
        yield CounterMetricFamily(f"{PREFIX}_laps", "Laps on lane 1.", status.laps)
        yield CounterMetricFamily(f"{PREFIX}_crashes", "Crashes.", status.crashes)

        records = {name.removesuffix("_s"): time_s or math.nan for name, time_s in status.records}
        yield _labelled("record_lap_seconds", "Lap records on the current track.", "holder", records)
        yield _labelled("mode", "1 for the run mode.", "mode", {mode: mode is status.mode for mode in Mode})
        healthy = {name: health.healthy for name, health in status.services.items()}
        yield _labelled("service_up", "Whether a service answers.", "service", healthy)
        crashes = queries.crashes_by_sector(database, Scope(status.track_id), SECTORS)
        by_sector = {f"{sector:02}": count for sector, count in enumerate(crashes)}
        yield _labelled("crashes_by_sector", "Crashes on the current track, by position.", "sector", by_sector)

        changes = CounterMetricFamily(f"{PREFIX}_changes", "What became of policies.", labels=["kind"])
        counts = dict(database.rows("SELECT kind, count(*) FROM history WHERE show = 0 GROUP BY kind"))
        for kind in ChangeKind:
            changes.add_metric([kind], counts.get(kind, 0))
        yield changes


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"{PREFIX}_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
