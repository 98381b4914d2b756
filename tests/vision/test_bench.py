"""The accuracy benchmark must notice what the tracker gets wrong."""

import math

import pytest

from neuroslot.records import CarState, Status
from neuroslot_cli.bench.viewing import Crash, Viewing
from neuroslot_simulator.film import CarTruth
from support.stack import neuroslot

REPORTS = {"-": Status.ON_TRACK, "x": Status.OFF_TRACK, "?": Status.LOST}


def viewing(truths, reports):
    """A character for each quarter of a second. In the truth, x is off the track and ? is that and hidden."""
    return Viewing(
        [CarState(frame / 4, REPORTS[mark]) for frame, mark in enumerate(reports)],
        [CarTruth(0, 0, 0, 0, 0, mark == "-", mark == "?", False) for mark in truths],
    )


def test_late_missed_and_invented_crashes_are_each_counted():
    scored = viewing(
        "--xxx--xx--??x----------------",
        "?--xx--------?-?----------xx--",
    )
    assert scored.crashes == [Crash(0.5, True, 0.25), Crash(1.75, True, math.inf), Crash(2.75, False, 0.5)]
    assert scored.invented_crashes_s() == [6.5]


@pytest.mark.long
def test_the_command_gives_a_row_for_each_rig():
    lines = neuroslot("bench", "tracking", "--rigs", 2, "--first-rig", 103, "--seconds", 12).stdout.splitlines()
    assert [line.split()[0] for line in lines[:3]] == ["rig", "103", "104"]
    assert lines[3].startswith("2 crashes in view: 2 reported within 150 ms")
