from __future__ import annotations

from neuroslot.service import begin_service
from neuroslot_cli.flags import with_settings
from neuroslot_cli.stack.settings import UpSettings
from neuroslot_controller.settings import PowerSettings
from neuroslot_learner.methods import MethodSettings
from neuroslot_simulator.settings import SimulationSettings
from neuroslot_vision.service.settings import CameraSettings


@with_settings
def command(
    settings: UpSettings,
    power: PowerSettings,
    method: MethodSettings,
    camera: CameraSettings,
    simulation: SimulationSettings,
) -> None:
    """Run every service as its own process, with an embedded Redis; on the simulator unless hardware is named."""
    stopping = begin_service("up")
    from neuroslot_cli.stack.run import run_stack

    run_stack(settings, [power, method, camera, simulation], stopping)
