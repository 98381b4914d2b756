import re

import pytest
from typer.testing import CliRunner

from neuroslot.ports import free_port
from neuroslot_cli.main import app
from support.usb_backend import Bus


class Report:
    def __init__(self, result):
        assert result.exception is None or isinstance(result.exception, SystemExit), result.exc_info
        self.text = result.stdout
        assert result.exit_code == bool(re.search("(?m)^FAIL", self.text)), result.output

    def says(self, verdict, subject, pattern):
        assert re.search(rf"(?m)^{verdict} +{subject} .*{pattern}", self.text), self.text
        return self


@pytest.fixture
def bus(monkeypatch):
    return Bus(monkeypatch)


@pytest.fixture
def doctor(monkeypatch, tmp_path, bus):
    """Runs the command where nothing is to be found but what the test has set up."""
    for name, value in {
        "NEUROSLOT_DATA": tmp_path,
        "NEUROSLOT_PORT": free_port(),
        "NEUROSLOT_REGISTRY_URL": f"http://127.0.0.1:{free_port()}",
        "NEUROSLOT_VISION_ADDRESS": f"127.0.0.1:{free_port()}",
        "NEUROSLOT_CONTROLLER_ADDRESS": f"127.0.0.1:{free_port()}",
        "DOCKER_HOST": f"unix://{tmp_path}/no-docker",
    }.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("neuroslot_controller.boxes.claims.SHARED_FOLDER", tmp_path)
    return lambda *flags: Report(CliRunner().invoke(app, ["doctor", *map(str, flags)]))
