import signal
import subprocess
import sys
import threading

import pytest

from neuroslot.errors import NeuroslotError
from neuroslot.service import Crew, open_patiently


def test_a_thread_that_fails_stops_the_others_and_the_service(caplog):
    crew = Crew(threading.Event())
    bystander = crew.start(threading.Event.wait)
    crew.raise_if_failed()
    crew.start(lambda stopping: 1 / 0).join()
    bystander.join(30)
    assert not bystander.is_alive()
    assert "ZeroDivisionError" in caplog.text
    with pytest.raises(NeuroslotError, match="a thread failed"):
        crew.raise_if_failed()


@pytest.mark.parametrize(("prefix", "stops"), [([], True), (["nohup"], False)])
def test_a_closed_terminal_stops_a_service_unless_it_runs_under_nohup(prefix, stops):
    script = (
        "import signal; from neuroslot.service import begin_service; stopping = begin_service('test');"
        "signal.raise_signal(signal.SIGHUP); print(stopping.wait(1))"
    )
    ran = subprocess.run(
        [*prefix, sys.executable, "-c", script],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    assert ran.stdout == f"{stops}\n"


def test_a_device_that_is_a_moment_late_is_found_and_a_missing_one_is_named(monkeypatch):
    absences = ["no such device"] * 2

    def open_device():
        if absences:
            raise NeuroslotError(absences.pop())
        return "open"

    assert open_patiently(open_device, threading.Event()) == "open"
    absences += ["no such device"] * 100
    monkeypatch.setattr("neuroslot.service.LATE_DEVICE_S", 0.1)
    with pytest.raises(NeuroslotError, match="no such device"):
        open_patiently(open_device, threading.Event())
