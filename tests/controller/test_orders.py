import shutil
import threading

import pytest

from neuroslot.assignment import Assignment
from neuroslot.history import History
from neuroslot.policies.constant import constant_policy
from neuroslot.policies.file import PolicyFile
from neuroslot.registry_client import RegistryAway
from neuroslot_controller.memory import Memory
from neuroslot_controller.orders import OrderWatcher
from support.fakes import TRACK
from support.waiting import ROOT


class OneAnswer:
    """A registry that answers once, and is then away."""

    def __init__(self, files):
        self.files, self.stopping, self.answer = files, threading.Event(), Assignment(revision=1, track_id=TRACK)
        for version in files:
            self.answer.roster.promote(version, "by hand")

    def assignment(self, after=None):
        if after is None:
            return self.answer
        self.stopping.set()
        raise RegistryAway("the registry does not answer")

    def fetch(self, version):
        return PolicyFile.from_bytes(self.files[version])


def watch(data, files):
    registry = OneAnswer(files)
    watcher = OrderWatcher(registry, Memory(data), threading.Event())
    watcher.run(registry.stopping)
    return watcher


def from_disk(data):
    return OrderWatcher(None, Memory(data), threading.Event()).orders


def throttles(orders):
    return {version: policy.throttle(History(), None) for version, policy in orders.policies.items()}


def test_the_last_orders_and_their_policies_outlast_registry_and_restart(tmp_path):
    watcher = watch(tmp_path, {version: constant_policy(version / 10, TRACK).to_bytes() for version in (1, 2, 3)})
    assert watcher.warning == "the registry does not answer"
    assert from_disk(tmp_path).assignment == watcher.orders.assignment
    assert throttles(from_disk(tmp_path)) == throttles(watcher.orders) == {2: 0.2, 3: 0.3}


def test_a_restored_registry_replaces_the_files_under_known_versions(tmp_path):
    watch(tmp_path, {1: constant_policy(0.1, TRACK).to_bytes()})
    assert throttles(watch(tmp_path, {1: constant_policy(0.3, TRACK).to_bytes()}).orders) == {1: 0.3}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (constant_policy(0.9, TRACK).to_bytes()[:50], "copy it again"),
        (constant_policy(0.9, "other").to_bytes(), "track other"),
    ],
    ids=["half copied", "other track"],
)
def test_an_unfit_file_is_refused(tmp_path, content, cause):
    orders = watch(tmp_path, {1: constant_policy(0.1, TRACK).to_bytes(), 2: content}).orders
    assert throttles(orders) == {1: 0.1}
    assert cause in orders.refused[2]


def test_a_damaged_memory_starts_no_run(tmp_path):
    (tmp_path / "controller").mkdir()
    (tmp_path / "controller/memory.json").write_bytes(bytes(100))
    assert not from_disk(tmp_path).assignment.running


def test_format_1_opens(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format1/controller", tmp_path / "controller")
    orders = from_disk(tmp_path)
    assert (Memory(tmp_path).now.stopped_run, orders.assignment.track_id) == (1, "603f3a60d627")
    assert list(orders.policies) == [8]
