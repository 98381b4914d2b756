import threading

import pytest

from neuroslot_registry.server import serving
from neuroslot_registry.service import Service
from support.registry_rig import TRACK, Peers, Recorder, client_for, settings_for


@pytest.fixture
def recorder(redis_server):
    return Recorder(redis_server.store())


@pytest.fixture
def service(tmp_path, redis_server):
    """A registry without threads, which the test steps by hand."""
    service = Service(settings_for(tmp_path, redis_server.url, retention=1000))
    service.registry.see_track(TRACK)
    yield service
    service.registry.database.close()


@pytest.fixture
def peers():
    peers = Peers()
    yield peers
    peers.server.stop(0)


@pytest.fixture
def served(tmp_path, peers):
    """A registry that serves HTTP from this process, with no Redis."""
    settings = settings_for(tmp_path, vision_address=peers.address, controller_address=peers.address)
    with serving(settings, threading.Event(), lambda app, service: None) as service:
        service.registry.see_track(TRACK)
        yield service


@pytest.fixture
def api(served):
    with client_for(served.settings) as client:
        yield client
