"""The policy file: one .safetensors file whose metadata describes it. Nothing is pickled."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError

from neuroslot.errors import NeuroslotError, first_fault, unknown_format
from neuroslot.files import write_atomically
from neuroslot.promotion import Trial
from neuroslot.records import TRACK_ID_PATTERN

FORMAT_VERSION = 1
LARGEST_BYTES = 32 * 2**20


class PolicyError(NeuroslotError):
    """The file is not a policy that can drive."""


class PolicyInfo(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    kind: str = Field(max_length=40)
    track_id: str = Field(pattern=TRACK_ID_PATTERN)
    origin: str = Field(max_length=200)
    """Who made it and from what, for people to read."""
    features: tuple[str, ...] = ()
    actions: tuple[float, ...] = ()
    """The throttles that it chooses among; empty if it may choose any."""
    parameters: dict[str, float] = {}
    """Scalars that the kind needs."""
    trial: Trial = Trial()


@dataclass(frozen=True, eq=False)
class PolicyFile:
    info: PolicyInfo
    tensors: dict[str, NDArray[Any]] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        """The same policy always gives the same bytes."""
        tensors = {name: np.array(tensor, order="C") for name, tensor in self.tensors.items()}
        described = self.info.model_dump(mode="json")
        described["sha256"] = _digest(described, tensors)
        return safetensors.numpy.save(tensors, {"neuroslot": json.dumps(described)})

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> PolicyFile:
        """Raises PolicyError unless the file is whole, of a known format, and finite."""
        if len(content) > LARGEST_BYTES:
            raise PolicyError(f"a policy file may have {LARGEST_BYTES >> 20} MiB at most")
        try:
            tensors = safetensors.numpy.load(content)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise PolicyError(f"not a whole .safetensors file ({error}); copy it again") from error
        info, described = _description(content)
        for name, tensor in tensors.items():
            if not np.isfinite(tensor).all():
                raise PolicyError(f"the tensor {name!r} holds NaN or infinity; train the policy again")
        if described.pop("sha256", None) != _digest(described, tensors):
            raise PolicyError("the policy does not match its checksum; the file is damaged, so copy it again")
        return cls(info, tensors)

    @classmethod
    def read(cls, path: Path) -> PolicyFile:
        try:
            with path.open("rb") as file:
                return cls.from_bytes(file.read(LARGEST_BYTES + 1))
        except OSError as error:
            raise PolicyError(f"cannot read the policy {path}: {error.strerror}") from error

    def tensor(self, name: str, *shape: int | None) -> NDArray[Any]:
        """The named tensor, or PolicyError unless it has this shape. None stands for any size but 0."""
        if name not in self.tensors:
            raise PolicyError(f"a policy of the kind {self.info.kind!r} needs a tensor {name!r}")
        found = self.tensors[name].shape
        if len(found) != len(shape) or any(
            n == 0 or size not in (n, None) for n, size in zip(found, shape, strict=True)
        ):
            raise PolicyError(f"the tensor {name!r} has the shape {found}, not {shape}")
        return self.tensors[name]

    def parameter(self, name: str, lowest: float, highest: float) -> float:
        """The named scalar, or PolicyError unless it is in this range."""
        value = self.info.parameters.get(name)
        if value is None or not lowest <= value <= highest:
            raise PolicyError(f"the parameter {name!r} must be from {lowest} to {highest}, not {value}")
        return value


def _description(content: bytes) -> tuple[PolicyInfo, dict[str, Any]]:
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    try:
        described = json.loads(header["__metadata__"]["neuroslot"])
        version = described["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise PolicyError("not a neuroslot policy: its metadata does not describe one") from error
    if version != FORMAT_VERSION:
        raise PolicyError(unknown_format("the policy", version, FORMAT_VERSION))
    try:
        return PolicyInfo.model_validate(described), described
    except ValidationError as error:
        field, problem = first_fault(error.errors())
        raise PolicyError(f"the policy's {field} is wrong: {problem}") from error


def _digest(described: dict[str, Any], tensors: dict[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.str, tensor.shape]).encode() + tensor.tobytes())
    return digest.hexdigest()
