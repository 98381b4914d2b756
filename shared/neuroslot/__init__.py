"""The library that every neuroslot service shares."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neuroslot.policies.kinds import Actor


def load_policy(path: str | Path) -> Actor:
    """A saved policy, with `reset()` and `act(observation)`. Raises NeuroslotError on a file that cannot drive."""
    from neuroslot.policies.file import PolicyFile
    from neuroslot.policies.kinds import Actor, build_policy

    return Actor(build_policy(PolicyFile.read(Path(path))))
