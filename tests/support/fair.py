"""Stand-ins for the kiosk's surroundings."""

from dataclasses import replace
from datetime import UTC, datetime

from neuroslot.roster import Mode
from neuroslot.venue import Scene
from neuroslot_cli.bench.feeders import even_lap
from neuroslot_kiosk.entries import Control, Entry

NOON = datetime(2027, 4, 5, 12, tzinfo=UTC)


OPEN = Scene(running=True, mode=Mode.KIOSK, track_id="track", champion=7, champion_lap=even_lap(7, 4.0))


def entry(name, lap_time_s, **changes):
    usual = {"champion_s": 4.0, "champion_version": 7, "control": Control.TOUCH, "laps": 3, "crashes": 0}
    return Entry(name=name, lap_time_s=lap_time_s, **usual | {"track_id": "track", "driven_at": NOON} | changes)


class FakeVenue:
    def __init__(self):
        self.now, self.recorded = OPEN, []
        self.visitor = self.practising = self.showing = False

    def record(self, outcome):
        self.recorded.append(replace(outcome, serial=len(self.recorded) + 1))

    def scene(self):
        return self.now

    def outcomes(self, after_serial):
        return self.recorded[after_serial:]

    def hand_over(self, visitor):
        self.visitor = visitor

    def practise(self, learning):
        self.practising = learning

    def begin_show(self):
        self.showing = True

    def end_show(self):
        self.showing = False
