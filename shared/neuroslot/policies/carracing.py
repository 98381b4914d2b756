"""What a CarRacing policy file holds. This module needs no torch, so that any registry can check such a file."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from neuroslot.errors import NeuroslotError, first_fault
from neuroslot.policies.file import PolicyError, PolicyFile, PolicyInfo
from neuroslot.promotion import Trial

TRACK_ID = "CarRacingV3"
"""Every CarRacing policy has this track id, and no other policy may."""
KIND_PREFIX = "carracing-"

NetworkName: TypeAlias = Literal["dense", "compact", "cnn", "resnet18", "nature"]
PictureName: TypeAlias = Literal["rays", "road", "grey", "equalised"]
Shapes: TypeAlias = dict[str, tuple[int, ...]]

GAUGES = ("speed", "front_left", "front_right", "rear_left", "rear_right", "steering", "gyro", "gas")
GAUGE_UNITS = 64
RESNET_WIDTHS = (64, 128, 256, 512)
BATCH_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


class Convolution(NamedTuple):
    channels: int
    size: int
    stride: int


class Layout(NamedTuple):
    """Convolutions, then dense layers. Gauges, if there are any, join after the first dense layer."""

    convolutions: tuple[Convolution, ...]
    dense: tuple[int, ...]
    pool: int = 1
    normalised: int = 0
    """How many of the dense layers have a LayerNorm."""
    dueling: bool = False


LAYOUTS: dict[NetworkName, Layout] = {
    "dense": Layout((), (256, 256, 256), normalised=2, dueling=True),
    "compact": Layout((Convolution(16, 4, 2), Convolution(32, 3, 2)), (256, 256, 256), normalised=2, dueling=True),
    "cnn": Layout((Convolution(6, 4, 4), Convolution(24, 4, 1)), (1000, 256), pool=2),
    "resnet18": Layout((), (256,)),
    "nature": Layout((Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)), (512,)),
}


class Design(BaseModel):
    """All that it takes to drive, besides the weights."""

    model_config = ConfigDict(frozen=True)

    network: NetworkName
    picture: PictureName
    gauges: bool
    stack: int = Field(ge=1, le=4)
    """How many decisions' pictures the network sees."""
    skip: int = Field(ge=1, le=16)
    """Frames for which an action is held."""
    actions: tuple[tuple[float, float, float], ...] = Field(min_length=2, max_length=255)
    """Steering, gas and brake."""

    @property
    def picture_shape(self) -> tuple[int, int]:
        return {"rays": (11, 16), "road": (28, 32)}.get(self.picture, (84, 84))

    def shapes(self) -> Shapes:
        """Every tensor's name and shape. Raises PolicyError if the picture is too small for the network."""
        layout = LAYOUTS[self.network]
        shapes, inputs = _resnet_shapes(self.stack) if self.network == "resnet18" else self._convolution_shapes()
        for index, units in enumerate(layout.dense):
            shapes |= _layer(f"dense{index}", units, inputs)
            if index < layout.normalised:
                shapes |= _layer(f"norm{index}", units)
            inputs = units
            if index == 0 and self.gauges:
                shapes |= _layer("gauges", GAUGE_UNITS, self.stack * len(GAUGES))
                inputs += GAUGE_UNITS
        return shapes | _layer("head", len(self.actions) + layout.dueling, inputs)

    def _convolution_shapes(self) -> tuple[Shapes, int]:
        shapes: Shapes = {}
        layout, inputs, (height, width) = LAYOUTS[self.network], self.stack, self.picture_shape
        for index, (channels, size, stride) in enumerate(layout.convolutions):
            shapes |= _layer(f"conv{index}", channels, inputs, size, size)
            inputs, height, width = channels, (height - size) // stride + 1, (width - size) // stride + 1
        if min(height, width) < layout.pool:
            raise PolicyError(f"the {self.picture} picture is too small for the {self.network} network; use a grey one")
        return shapes, inputs * (height // layout.pool) * (width // layout.pool)

    def file(
        self, weights: dict[str, NDArray[Any]], origin: str, epsilon: float = 0.0, probe: bool = False
    ) -> PolicyFile:
        """`epsilon` is how often actors should explore with it, and a probe is only for that: it gets no trial.

        Weights are stored in half precision, which is finer than the bf16 that they are trained in.
        """
        info = PolicyInfo(
            kind=KIND_PREFIX + self.network,
            track_id=TRACK_ID,
            origin=origin,
            features=(self.picture, *(GAUGES if self.gauges else ())),
            actions=tuple(control for action in self.actions for control in action),
            parameters={"stack": self.stack, "skip": self.skip, "epsilon": epsilon},
            trial=Trial(laps=1, probe=probe, gives_way=probe),
        )
        return PolicyFile(info, {name: weight.astype(np.float16) for name, weight in weights.items()})


def is_for_carracing(file: PolicyFile) -> bool:
    return file.info.kind.startswith(KIND_PREFIX) or file.info.track_id == TRACK_ID


def require_extra() -> None:
    """Raises NeuroslotError unless what drives CarRacing is installed."""
    if missing := [name for name in ("torch", "Box2D", "pygame") if not find_spec(name)]:
        raise NeuroslotError(f"CarRacing needs {missing[0]}; run `make install`, or pip install 'neuroslot[carracing]'")


def read_design(file: PolicyFile) -> Design:
    """Raises PolicyError unless this is a whole CarRacing policy."""
    info = file.info
    if not info.kind.startswith(KIND_PREFIX):
        raise PolicyError(f"a policy of the kind {info.kind!r} cannot drive CarRacing; see `neuroslot carracing train`")
    if info.track_id != TRACK_ID:
        raise PolicyError(f"a CarRacing policy cannot drive the slot car track {info.track_id}")
    if not info.features or info.features[1:] not in ((), GAUGES):
        raise PolicyError(f"a CarRacing policy cannot have the features {', '.join(info.features) or 'none'}")
    described = {
        "network": info.kind.removeprefix(KIND_PREFIX),
        "picture": info.features[0],
        "gauges": len(info.features) > 1,
        "actions": [info.actions[start : start + 3] for start in range(0, len(info.actions), 3)],
    }
    try:
        design = Design.model_validate(info.parameters | described)
    except ValidationError as error:
        field, problem = first_fault(error.errors())
        raise PolicyError(f"the policy's {field.partition('.')[0]} is wrong: {problem}") from error
    if not all(abs(steering) <= 1 and 0 <= gas <= 1 and 0 <= brake <= 1 for steering, gas, brake in design.actions):
        raise PolicyError("the policy's actions must have steering from -1 to 1, and gas and brake from 0 to 1")
    file.parameter("epsilon", 0.0, 1.0)
    for name, shape in design.shapes().items():
        file.tensor(name, *shape)
    return design


def _layer(name: str, outputs: int, *inputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, *inputs), f"{name}.bias": (outputs,)}


def _resnet_shapes(stack: int) -> tuple[Shapes, int]:
    """With torchvision's names, under `resnet.`."""
    shapes: Shapes = {}

    def add(convolution: str, norm: str, outputs: int, inputs: int, size: int) -> None:
        shapes[f"resnet.{convolution}.weight"] = (outputs, inputs, size, size)
        shapes.update({f"resnet.{norm}.{part}": (outputs,) for part in BATCH_NORM_PARTS})

    add("conv1", "bn1", inputs := RESNET_WIDTHS[0], stack, 7)
    for stage, width in enumerate(RESNET_WIDTHS, 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            add(f"{block}.conv1", f"{block}.bn1", width, inputs, 3)
            add(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            if width != inputs:
                add(f"{block}.downsample.0", f"{block}.downsample.1", width, inputs, 1)
            inputs = width
    return shapes, inputs
