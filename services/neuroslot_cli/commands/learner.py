from __future__ import annotations

import os
import threading
from functools import partial

from neuroslot.data_folder import occupy
from neuroslot.service import begin_service, serve_metrics
from neuroslot.settings import Port, ServiceSettings
from neuroslot_cli.flags import with_settings
from neuroslot_learner.methods import MethodSettings, build_method

THREAD_POOLS = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class LearnerSettings(MethodSettings, ServiceSettings):
    metrics_port: Port = 9103
    """The port of /metrics."""


@with_settings
def command(settings: LearnerSettings) -> None:
    # The car comes first: one core, and only when vision and the controller do not want it.
    os.nice(15)
    os.environ.update(dict.fromkeys(THREAD_POOLS, "1"))
    stopping = begin_service("learner")
    occupy(settings.data, stopping)
    serve_metrics(settings.host, settings.metrics_port)

    from neuroslot.learner_loop import LearnerLoop
    from neuroslot.registry_client import RegistryClient
    from neuroslot.store import Store

    loop = LearnerLoop(Store.connect(settings), RegistryClient(settings), partial(build_method, settings), stopping)
    threading.Thread(target=_leave_a_round, args=[stopping], daemon=True).start()
    loop.run()


def _leave_a_round(stopping: threading.Event) -> None:
    """The learner stores nothing of its own, so a round under way is not worth waiting for."""
    stopping.wait()
    os._exit(0)
