"""A run's folder: the best policy so far, and the checkpoint from which the run can go on."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import safetensors.numpy
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from neuroslot.errors import NeuroslotError, unknown_format
from neuroslot.files import write_atomically
from neuroslot.policies.carracing_sight import Singles
from neuroslot.policies.file import PolicyFile
from neuroslot_carracing.exploration import Exploration

FORMAT_VERSION = 1
POLICY_FILE, CHECKPOINT_FILE, REPORT_FILE = "policy.safetensors", "checkpoint.safetensors", "report.html"
RECORD_FILE = "run.json"
SOLVED_SCORE = 900.0


class Mark(BaseModel):
    """The run as it stood when a policy was taken from it."""

    time_s: float
    frames: int
    epsilon: float
    practice_score: float | None
    """The mean of the episodes since the mark before, exploration included."""
    score: float | None = None
    """That policy's mean on the validation tracks."""


class RunRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    seed: int
    minutes: float
    exploration: Exploration
    time_s: float = 0.0
    cpu_s: float = 0.0
    """Of the process that learns."""
    frames: int = 0
    decisions: int = 0
    updates: int = 0
    hardware: str = ""
    finished: bool = False
    marks: list[Mark] = []
    """Those that have a score."""

    @property
    def budget_s(self) -> float:
        """When learning ends, so that the last validation and the report fit into the minutes."""
        return max(60 * self.minutes - 15, 48 * self.minutes)

    @property
    def best(self) -> Mark | None:
        return max(self.marks, key=lambda mark: mark.score or 0.0, default=None)

    @property
    def solved_s(self) -> float | None:
        return next((mark.time_s for mark in self.marks if (mark.score or 0.0) > SOLVED_SCORE), None)

    def origin(self) -> str:
        return f"carracing {self.recipe['recipe']}, seed {self.seed}, {self.time_s:.1f} s, {self.frames} frames"

    def mark(self, practice_scores: list[float], epsilon: float) -> Mark:
        mean = sum(practice_scores) / len(practice_scores) if practice_scores else None
        return Mark(time_s=self.time_s, frames=self.frames, epsilon=epsilon, practice_score=mean)

    def add(self, mark: Mark, score: float, policy: PolicyFile, folder: Path) -> None:
        """Keep the policy if it is the best so far."""
        mark.score = score
        self.marks.append(mark)
        if self.best is mark:
            policy.save(folder / POLICY_FILE)


def save_checkpoint(folder: Path, record: RunRecord, state: dict[str, Singles]) -> None:
    write_atomically(folder / CHECKPOINT_FILE, safetensors.numpy.save(state, {"neuroslot": record.model_dump_json()}))


def read_checkpoint(folder: Path) -> tuple[RunRecord, dict[str, Singles]]:
    """Raises NeuroslotError if there is none, or it is damaged."""
    if not (path := folder / CHECKPOINT_FILE).is_file():
        raise NeuroslotError(f"{folder} has no {CHECKPOINT_FILE} to go on from; name a stopped run's folder")
    try:
        with safe_open(path, "numpy") as file:
            described = json.loads(file.metadata()["neuroslot"])
        if (version := described["format_version"]) != FORMAT_VERSION:
            raise NeuroslotError(unknown_format(path, version, FORMAT_VERSION))
        return RunRecord.model_validate(described), safetensors.numpy.load_file(path)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise NeuroslotError(f"{path} is damaged, or not a checkpoint; delete it and train again") from error
