"""The library that every neuroslot service shares."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neuroslot.policies.carracing_network import CarRacingActor
    from neuroslot.policies.kinds import Actor


def load_policy(path: str | Path) -> Actor | CarRacingActor:
    """A saved policy, with `reset()` and `act(observation)`. Raises NeuroslotError on a file that cannot drive."""
    from neuroslot.policies import carracing
    from neuroslot.policies.file import PolicyFile
    from neuroslot.policies.kinds import Actor, build_policy

    file = PolicyFile.read(Path(path))
    if carracing.is_for_carracing(file):
        carracing.require_extra()
        from neuroslot.policies.carracing_network import CarRacingActor

        return CarRacingActor(file)
    return Actor(build_policy(file))
