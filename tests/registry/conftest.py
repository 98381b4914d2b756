import threading

import pytest

from neuroslot_registry.server import serving
from support.registry_rig import TRACK, Peers, Recorder, client_for, own_rig, settings_for


@pytest.fixture
def recorder(redis_server):
    return Recorder(redis_server.store())


@pytest.fixture
def rig(tmp_path, redis_server):
    rig = own_rig(settings_for(tmp_path, redis_server.url, retention=1000))
    rig.registry.see_track(TRACK)
    yield rig
    rig.registry.database.close()


@pytest.fixture
def peers():
    peers = Peers()
    yield peers
    peers.server.stop(0)


@pytest.fixture
def served(tmp_path, peers):
    """The own rig of a registry that serves HTTP from this process, with no Redis."""
    settings = settings_for(tmp_path, vision_address=peers.address, controller_address=peers.address)
    with serving(settings, threading.Event(), lambda app, service: None) as service:
        service.own.registry.see_track(TRACK)
        yield service.own


@pytest.fixture
def api(served):
    with client_for(served.settings) as client:
        yield client
