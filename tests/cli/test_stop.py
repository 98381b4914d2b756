import json

import pytest

from neuroslot.settings import ADDRESSES_FILE, StackSettings
from neuroslot_cli.commands import stop
from neuroslot_cli.stack.directory import listed, running_stacks


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """The addresses that a stop is sent to, while one stack is up on a folder that is not the default."""
    addresses, data = [], tmp_path / "my track"
    monkeypatch.setattr("neuroslot_cli.stack.directory._folder", lambda: tmp_path / "stacks")
    monkeypatch.setattr(stop, "stop_controller", lambda address, keys: not addresses.append(address))
    data.mkdir()
    (data / ADDRESSES_FILE).write_text(json.dumps({"controller_address": "running:1"}))
    with listed(data):
        yield addresses
    assert running_stacks() == []


@pytest.mark.parametrize(
    ("named", "address"), [(set(), "running:1"), ({"data"}, "named:2"), ({"controller_address"}, "named:2")]
)
def test_stop_finds_the_running_stack_unless_another_is_named(stopped, tmp_path, named, address):
    stop.command.__wrapped__(StackSettings.model_construct(named, data=tmp_path, controller_address="named:2"))
    assert stopped == [address]


def test_a_stack_that_was_killed_is_passed_over(stopped, tmp_path):
    (link,) = (tmp_path / "stacks").iterdir()
    link.rename(link.with_name(str(2**30)))
    assert running_stacks() == []
