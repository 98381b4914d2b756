import math
import threading

import pytest

from neuroslot.assignment import Assignment, Briefing
from neuroslot.learner_loop import MISSED, LearnerLoop
from neuroslot.policies.constant import constant_policy
from neuroslot.policies.file import PolicyError
from neuroslot.roster import Mode
from neuroslot.store import Scope
from neuroslot_controller.journal import Journal
from support.fakes import TRACK, circle, row


class FakeRegistry:
    def __init__(self):
        self.now, self.uploads, self.refusing = Assignment(running=True, track_id=TRACK), [], False

    def assignment(self):
        return self.now

    def report_in(self, waiting_for, last_change):
        return Briefing(assignment=self.now, changes=[], last_change=0)

    def upload(self, policy, scope):
        if self.refusing:
            raise PolicyError("the tensor 'w' holds NaN")
        self.uploads.append(scope)
        return len(self.uploads)


class Listener:
    def __init__(self):
        self.steps = []

    def learn(self, news, policies):
        self.steps += news.transitions["step"].tolist()
        policies.submit(constant_policy(0.2, TRACK))


class Rig:
    def __init__(self, store):
        self.store, self.registry, self.methods = store, FakeRegistry(), []
        self.journal = Journal(store, 1, circle)
        self.journal.track_id = TRACK
        stopping = threading.Event()
        stopping.set()  # Steps are taken by hand, and none of them should pause.
        self.loop = LearnerLoop(store, self.registry, self._build, stopping)

    def _build(self, lane):
        self.methods.append(Listener())
        return self.methods[-1]

    def drive(self, *rows, scope=(TRACK, 0)):
        for one in rows:
            self.journal.record(Scope(*scope), one)
        self.journal.flush()


@pytest.fixture
def rig(redis_server):
    return Rig(redis_server.store())


def test_the_method_gets_each_finite_step_of_its_track_once(rig):
    assert rig.loop.step() == "the track to be mapped"
    rig.drive(row(7), scope=("other", 0))
    rig.drive(row(0), row(1, speed=math.nan), row(2))
    rig.loop.step()
    rig.drive(row(3))
    rig.loop.step()
    assert [method.steps for method in rig.methods] == [[0, 2, 3]]


def test_a_show_learns_from_nothing_and_the_real_method_goes_on_afterwards(rig):
    for step, show in enumerate([0, 5, 0]):
        rig.registry.now.show = show
        rig.drive(row(step), scope=(TRACK, show))
        rig.loop.step()
    assert [method.steps for method in rig.methods] == [[0, 2], [1]]
    assert [scope.show for scope in rig.registry.uploads] == [0, 5, 0]


def test_what_was_driven_in_a_race_is_learnt_from_when_training_goes_on(rig):
    rig.registry.now.mode = Mode.RACE
    rig.drive(row(0))
    assert rig.loop.step() == "train mode"
    rig.registry.now.mode = Mode.TRAIN
    rig.loop.step()
    assert rig.methods[0].steps == [0]


def test_training_goes_on_after_a_refused_policy(rig):
    rig.drive(row(0))
    rig.registry.refusing = True
    rig.loop.step()
    rig.registry.refusing = False
    rig.loop.step()
    assert [method.steps for method in rig.methods] == [[0], [0]]
    assert len(rig.registry.uploads) == 1


def test_a_restarted_learner_counts_what_was_trimmed(rig):
    for step in range(4):
        rig.drive(row(step))
    rig.store.client.xtrim(rig.store.stream_key, maxlen=1, approximate=False)
    before = MISSED._value.get()
    rig.loop.step()
    assert (rig.methods[0].steps, MISSED._value.get() - before) == ([3], 3)
