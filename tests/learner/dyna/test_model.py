import numpy as np
import pytest

from neuroslot.policies.dyna_car import GRIP, KNOT
from neuroslot.records import TRANSITION
from neuroslot_learner.dyna.layout import CELLS, Layout
from neuroslot_learner.dyna.logbook import RECENT_TICKS, REMEMBERED_CRASHES, Logbook
from neuroslot_learner.dyna.model import Model
from neuroslot_learner.dyna.passes import TELLING_PASSES, Pass, Passes
from support.dyna import speed_at, stadium


@pytest.mark.parametrize(("points", "noise", "scale"), [(400, 0, 1), (50, 0, 300), (4000, 0, 1), (400, 0.001, 200)])
def test_the_bends_are_found_however_the_lane_is_sampled(points, noise, scale):
    lane, curvature = stadium(points, noise, scale)
    layout = Layout(lane)
    assert layout.stretches == 2
    assert layout.curvature[int(0.39 * CELLS)] == pytest.approx(curvature, rel=0.05)
    assert layout.tightest == pytest.approx(curvature, rel=0.1)
    assert abs(layout.curvature[int(0.14 * CELLS)]) < 0.05 * curvature


def test_the_logbook_stays_small_and_no_run_spans_a_gap():
    logbook, rng = Logbook(), np.random.default_rng(0)
    rows = np.zeros(50_000, TRANSITION)
    rows["episode"], rows["step"] = np.divmod(np.arange(len(rows)), 200)
    rows["crashed"], rows["driver"] = rows["step"] == 199, 1
    rows["speed"], rows["next_speed"] = np.arange(len(rows)), np.arange(len(rows)) + 1
    for chunk in np.array_split(rows[rng.random(len(rows)) > 0.01], 300):
        logbook.add(chunk, lambda driver: 1.0)
    assert (len(logbook.recent), len(logbook.crashes)) == (RECENT_TICKS, REMEMBERED_CRASHES)
    runs = [*logbook.opening, *(crash.run for crash in logbook.crashes), *logbook.runs()]
    assert all((np.diff(run.seen[:, 1]) == 1).all() for run in runs)
    assert all(run.crashed == (run.seen[-1, 1] % 200 == 0) for run in runs)


def knowledge_of(run, rows):
    model = Model(Layout(run.lane), np.random.default_rng(0))
    model.logbook.add(rows, lambda driver: 1.0)
    return model.fit()


def test_a_crash_that_the_model_cannot_explain_makes_that_place_careful_and_no_other(club_run):
    """As at a bad joint: the car comes off on a straight, every time that it is fast there."""
    rows = club_run.transitions
    straight = np.abs(Layout(club_run.lane).curvature) < 1.0
    racing = np.arange(len(rows)) > len(rows) - 400
    place = rows["position"][np.argmax(rows["speed"] * racing * straight[(rows["position"] * CELLS).astype(int)])]
    rows["crashed"] |= racing & (rows["position"] <= place) & (rows["next_position"] > place)
    plans = []
    for knowledge in (knowledge_of(club_run, club_run.transitions), knowledge_of(club_run, rows)):
        course = knowledge.course(np.full(knowledge.layout.stretches, 0.7), 0.4)
        plans.append((course, knowledge.plan(course, np.random.default_rng(0))[0]))
    (before, _), (after, policy) = plans
    here, opposite = int((place - 0.02) % 1 * CELLS), int((place + 0.5) % 1 * CELLS)
    assert after[here, GRIP] < 0.95 * before[here, GRIP]
    assert after[opposite, GRIP] == pytest.approx(before[opposite, GRIP])
    assert np.diff(after[:, KNOT])[here] > 1.5 * np.diff(before[:, KNOT])[here]
    assert speed_at(policy, place) < 0.97 * speed_at(plans[0][1], place)


@pytest.mark.parametrize(("slides", "remembered_load"), [(False, 0.95), (True, 0.9)])
def test_gentler_passes_outdate_harder_ones_only_where_they_show_the_grip(slides, remembered_load):
    """Otherwise a magnet car forgets what has held, plans for less, and so slows down hour by hour."""
    passes, grips = Passes(Layout(stadium(400, 0, 1)[0])), np.ones(2)
    for tick, load in enumerate([1.1] * 5 + [1.2] + [0.95] * 20 + [0.9] * 300):
        seen = np.zeros((1, 1)), np.zeros(1, int), np.zeros(1), np.ones(1, bool)
        passes._finished.append(Pass(0, tick, *seen, crashed=load == 1.2, peak_load=load))
        passes.forget(grips, slides)
    assert max(one.peak_load for one in passes.all if not one.crashed) == remembered_load
    assert len(passes.all) == TELLING_PASSES + 1
