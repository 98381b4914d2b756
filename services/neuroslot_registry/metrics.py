"""The registry's Prometheus metrics. No label takes a version or a person's name, so each rig has a fixed number."""

from __future__ import annotations

import math
import shutil
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from neuroslot.laps import SECTORS
from neuroslot.roster import ChangeKind, Mode
from neuroslot.store import Scope
from neuroslot_registry import queries
from neuroslot_registry.rig import Rig
from neuroslot_registry.service import Service
from neuroslot_registry.tally import BUCKETS_S

PREFIX = "neuroslot_registry"
_BOUNDS = [*map(str, BUCKETS_S[:-1]), "+Inf"]

Samples = float | Mapping[str, float]
"""One value, or one for each value of a label."""


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        journals, rigs = self._service.journals, self._service.rigs.values()
        for name, meaning, value in (
            ("redis_memory_bytes", "What Redis uses.", journals.memory_bytes),
            ("redis_memory_limit_bytes", "Its maxmemory, or 0.", journals.memory_limit_bytes),
            ("disk_free_bytes", "Free space for the data folder.", shutil.disk_usage(self._service.settings.data).free),
        ):
            yield GaugeMetricFamily(f"{PREFIX}_{name}", meaning, value)

        families: dict[str, GaugeMetricFamily | CounterMetricFamily] = {}
        laps = HistogramMetricFamily(f"{PREFIX}_lap_seconds", "Lap times.", labels=["rig", "role"])
        for rig in rigs:
            for name, meaning, label, samples in _measure(rig):
                if name not in families:
                    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                    families[name] = kind(f"{PREFIX}_{name}", meaning, labels=["rig", label] if label else ["rig"])
                for key, sample in samples.items() if isinstance(samples, Mapping) else [("", samples)]:
                    families[name].add_metric([rig.name, key], sample)
            for role, times in rig.tally.by_role.items():
                laps.add_metric([rig.name, role], list(zip(_BOUNDS, times.up_to, strict=True)), times.total_s)
        yield from families.values()
        yield laps


def _measure(rig: Rig) -> list[tuple[str, str, str, Samples]]:
    status, changed = rig.status(), rig.registry.view.ledger.changes
    records = {name.removesuffix("_s"): time_s or math.nan for name, time_s in status.records}
    last_laps = {role: times.last_s for role, times in rig.tally.by_role.items()}
    healthy = {name: health.healthy for name, health in status.services.items()}
    crashes = queries.crashes_by_sector(rig.registry.database, Scope(status.track_id), SECTORS)
    by_sector = {f"{sector:02}": count for sector, count in enumerate(crashes)}
    return [
        ("running", "Whether the run is on.", "", status.running),
        ("mode", "1 for the run mode.", "mode", {mode: mode is status.mode for mode in Mode}),
        ("champion_version", "The champion, or 0.", "", status.champion_version or 0),
        ("driving_version", "The policy that drives, or 0.", "", status.driving_version or 0),
        ("pinned_version", "The pinned policy, or 0.", "", status.pinned_version or 0),
        ("candidates", "Policies that are on trial or wait for one.", "", len(status.candidate_versions)),
        ("changes_total", "What became of policies.", "kind", {kind: changed.get(kind, 0) for kind in ChangeKind}),
        ("laps_total", "Laps on lane 1.", "", status.laps),
        ("last_lap_seconds", "The latest lap time.", "role", last_laps),
        ("record_lap_seconds", "Lap records on the current track.", "holder", records),
        ("crashes_total", "Crashes.", "", status.crashes),
        ("crashes_by_sector", "Crashes on the current track, by position.", "sector", by_sector),
        ("failure_ratio", "Crashes and stalls among the policies' last 50 laps.", "", rig.tally.failure_ratio),
        ("transitions_stored", "In Redis and in the archive.", "", status.transitions),
        ("transitions_archived", "In the archive.", "", status.transitions_archived),
        ("transitions_lost", "Recorded but not stored.", "", status.transitions_lost),
        ("service_up", "Whether a service answers.", "service", healthy),
        ("viewers", "Open live streams.", "", rig.broadcast.viewers),
    ]
