import threading

import pytest

from neuroslot.errors import NeuroslotError
from neuroslot.service import Crew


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
