"""Finding how wide a sliding car may slide, and keeping each bend short of that."""

from dataclasses import replace

import numpy as np
import pytest

from neuroslot.learning import News
from neuroslot_learner.dyna.edge import SURVIVED
from neuroslot_learner.dyna.layout import Layout
from neuroslot_learner.dyna.peaks import LOAD, SLIP, mean_peaks
from neuroslot_simulator.env import SlotCarEnv
from neuroslot_simulator.rig import built_in_rig
from support.dyna import learner, stadium, time_laps, training_on
from support.fakes import Shelf

CLUB = built_in_rig("club", False)


def with_edge(slip_limit_rad):
    """It cannot tip, so a slide is the only way off."""
    return replace(CLUB, car=replace(CLUB.car, slip_limit_rad=slip_limit_rad, tipping=100.0))


def test_each_bend_gets_its_own_peaks():
    lane, curvature = stadium(400)
    layout, speed = Layout(lane), 0.2
    positions = np.arange(300) * speed / 15
    slips_rad = sum(rad * np.exp(-(((positions % 1 - at) / 0.04) ** 2)) for at, rad in ((0.4, 0.3), (0.9, 0.45)))
    states = np.column_stack([positions, np.full(300, speed), slips_rad])
    peaks = mean_peaks(layout, layout.course(np.zeros(4)), states)
    assert peaks[:, SLIP] == pytest.approx([0.3, 0.45], rel=0.03)
    assert peaks[:, LOAD] == pytest.approx(speed**2 * curvature, rel=0.05)


@pytest.fixture(scope="module")
def wide_run():
    return training_on(SlotCarEnv(rig=with_edge(0.7))).drive_until(5)


@pytest.mark.long
def test_a_car_that_can_slide_wide_is_found_out_and_driven_so(wide_run):
    timid = training_on(SlotCarEnv(rig=with_edge(0.5))).drive_until(5)
    wide, narrow = time_laps(with_edge(0.7), wide_run.best, 100), time_laps(with_edge(0.5), timid.best, 100)
    assert len(wide_run.crashes) <= 2 and len(timid.crashes) <= 2
    assert wide.crashes == narrow.crashes == 0
    assert wide.mean_lap_s < narrow.mean_lap_s - 0.03


@pytest.mark.long
def test_a_car_that_comes_off_at_a_slight_slide_is_kept_short_of_it():
    run = training_on(SlotCarEnv(rig=with_edge(0.36))).drive_until(5)
    assert len(run.crashes) <= 4
    assert time_laps(with_edge(0.36), run.best, 200).crashes <= 1


@pytest.mark.long
def test_a_restart_neither_forgets_the_edge_nor_looks_for_it_again(wide_run):
    shelf, roster = Shelf(wide_run.policies), wide_run.roster.model_copy(update={"champions": [], "candidates": []})
    learner(wide_run.lane).learn(News(roster, wide_run.transitions), shelf)
    (policy,) = shelf.submitted
    assert not policy.info.trial.probe
    assert policy.tensors[SURVIVED][:, SLIP].max() > 0.55
    assert policy.tensors[SURVIVED] == pytest.approx(wide_run.best.tensors[SURVIVED])


@pytest.mark.long
def test_without_daring_no_crash_is_spent_on_the_edge():
    assert not training_on(SlotCarEnv(rig=with_edge(0.5)), daring=0.0).drive_until(4).crashes
