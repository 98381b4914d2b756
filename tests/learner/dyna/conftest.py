import pytest

from neuroslot_simulator.env import SlotCarEnv
from support.dyna import training_on


@pytest.fixture(scope="session")
def club_run():
    """A minute and a half on the stock rig, with rounds that land late, as they do live. Read it only."""
    return training_on(SlotCarEnv(), lag_s=1.0).drive_until(1.5)
