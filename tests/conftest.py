import os

import pytest
from hypothesis import settings

from support.redis_server import RedisServer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("NEUROSLOT_")]:
    del os.environ[name]


@pytest.fixture(autouse=True, scope="session")
def _keep_out_of_the_real_data_folder(tmp_path_factory):
    os.environ["NEUROSLOT_DATA"] = str(tmp_path_factory.mktemp("data"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def redis_server(tmp_path):
    """Its data folder is `tmp_path`."""
    server = RedisServer(tmp_path)
    yield server
    server.kill()
