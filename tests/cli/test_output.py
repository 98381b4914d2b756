import os

import pytest

from neuroslot_cli.stack.output import WAITING_LINES, Output

LINE = f"2027-01-01 12:00:00,000 controller INFO {'a lap ' * 30}"


@pytest.mark.parametrize("terminal", ["unread", "closed"])
def test_a_terminal_that_takes_nothing_holds_up_no_service_and_the_file_stays_whole(tmp_path, terminal):
    reading, writing = os.pipe()
    if terminal == "closed":
        os.close(reading)
    output = Output(tmp_path, writing)
    output.shown = True
    for _ in range(3 * WAITING_LINES):
        output.take("controller", LINE)
    assert (tmp_path / "neuroslot.log").read_text() == f"{LINE}\n" * 3 * WAITING_LINES
    if terminal == "unread":
        assert os.read(reading, len(LINE)).decode() == LINE
