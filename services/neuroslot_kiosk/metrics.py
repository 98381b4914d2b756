"""The kiosk's metrics. No label holds a name, since the operator could not remove it from Prometheus."""

from __future__ import annotations

import math

from prometheus_client import Counter, Gauge

from neuroslot_kiosk.entries import Standings
from neuroslot_kiosk.turn import Ending

RECORD = Gauge("neuroslot_kiosk_record_lap_seconds", "The fastest visitor's lap on this track; NaN if there is none.")
VISITORS = Gauge("neuroslot_kiosk_visitors", "Visitors who have driven this track.")
WINNERS = Gauge("neuroslot_kiosk_winners", "Visitors who have beaten the champion on this track.")
TURNS = Counter("neuroslot_kiosk_turns", "Visitors' turns, by how they ended.", ["ending"])
SHOWS = Counter("neuroslot_kiosk_shows", "Shows of learning from nothing that were begun.")

for _ending in Ending:
    TURNS.labels(_ending)


def report(all_time: Standings) -> None:
    RECORD.set((all_time.best and all_time.best[0].lap_time_s) or math.nan)
    VISITORS.set(all_time.visitors)
    WINNERS.set(all_time.winners)
