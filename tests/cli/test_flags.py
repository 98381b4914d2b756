import pytest

from neuroslot.errors import NeuroslotError
from neuroslot.settings import StackSettings
from neuroslot_cli.flags import load_settings
from neuroslot_cli.stack.settings import UpSettings


@pytest.mark.parametrize("kind", [UpSettings, StackSettings])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("redis_url", "http://:hunter2@127.0.0.1:6379"),
        ("redis_url", "redis://:hunter2/x@127.0.0.1:6379"),
        ("redis_url", "redis://:hunter2@127.0.0.1:99999"),
        ("token", "hunter2\nmore"),
        ("registry_url", "http://[::1"),
    ],
)
def test_a_bad_address_or_token_is_named_without_its_secret(kind, name, value):
    with pytest.raises(NeuroslotError, match=f"--{name.replace('_', '-')} .*will not do") as refusal:
        load_settings(kind, {name: value})
    assert "hunter2" not in str(refusal.value)


def test_a_token_that_was_read_from_a_file_loses_its_line_end():
    assert load_settings(StackSettings, {"token": "hunter2\r\n"}).api_token() == "hunter2"
