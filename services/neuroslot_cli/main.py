"""The entry point."""

from __future__ import annotations

import atexit
import errno
import gc
import os
import sys

from neuroslot.errors import NeuroslotError
from neuroslot_cli.lazy import lazy_app

app = lazy_app(
    "neuroslot_cli.commands",
    "A slot car that teaches itself to race.",
    {
        "up": "Run every service, on the simulator unless hardware is named.",
        "stop": "Cut the car's power now.",
        "policies": "List, promote, pin and roll back policies.",
        "doctor": "Check camera, box and services, and say how to fix them.",
        "train": "Learn on an environment or from a log.",
        "evaluate": "Lap times and crashes of a saved policy.",
        "reproduce": "Run the paper's experiments.",
        "carracing": "Learn CarRacing from pixels, and score the result.",
        "track": "Find the car and its laps in a video.",
        "export": "Write stored steps and laps as CSV or Parquet.",
        "backup": "Save everything that is stored to one file.",
        "restore": "Bring back a backup.",
        "bench": "Measure speed and learning.",
        "vision": "Run the vision service.",
        "controller": "Run the controller.",
        "learner": "Run the learner.",
        "registry": "Run the registry, with its API and pages.",
        "simulator": "Run the simulated camera and box.",
    },
)

_REMEDIES = {
    errno.ENOSPC: "; free some space on its disk",
    errno.EDQUOT: "; free some space on its disk",
    errno.EACCES: "; change its permissions, or name another place",
    errno.EROFS: "; name a place that can be written",
}


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # Otherwise gRPC remarks on every peer that says goodbye.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Our matrices are so small that more threads only spin.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them reads every installed package.
    atexit.register(gc.freeze)  # A last collection through all that was imported would only delay the exit.
    try:
        app(prog_name="neuroslot")
    except NeuroslotError as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
    except OSError as error:
        if error.strerror is None:
            raise
        cause = f"{error.strerror}{_REMEDIES.get(error.errno or 0, '')}"
        sys.exit(f"error: {error.filename}: {cause}" if error.filename else f"error: {cause}")
