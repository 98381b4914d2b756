"""The CarRacing networks, as functions of named weights, and a policy that drives with one."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from neuroslot.errors import NeuroslotError
from neuroslot.policies.carracing import LAYOUTS, RESNET_WIDTHS, Design, read_design
from neuroslot.policies.carracing_sight import FRAME_SHAPE, Bytes, Sight, Singles
from neuroslot.policies.file import PolicyFile

Weights: TypeAlias = dict[str, Tensor]

IMAGENET_GREY_MEAN, IMAGENET_GREY_SPREAD = 0.449, 0.226


def action_values(design: Design, weights: Weights, pictures: Tensor, gauges: Tensor) -> Tensor:
    """Inputs are laid out as in `Sight`. Each layer computes in the precision of its weights."""
    layout = LAYOUTS[design.network]

    def of(layer: str) -> tuple[Tensor, Tensor]:
        return weights[f"{layer}.weight"], weights[f"{layer}.bias"]

    precision = weights["dense0.weight"].dtype
    flow = pictures.to(precision).mul_(1 / 255).permute(0, 3, 1, 2)
    if design.network == "resnet18":
        flow = _resnet(weights, (flow - IMAGENET_GREY_MEAN) / IMAGENET_GREY_SPREAD)
    for index, convolution in enumerate(layout.convolutions):
        flow = functional.conv2d(flow, *of(f"conv{index}"), stride=convolution.stride).relu_()
    if layout.pool > 1:
        flow = functional.max_pool2d(flow, layout.pool)
    flow = flow.permute(0, 2, 3, 1).flatten(1)
    for index, units in enumerate(layout.dense):
        flow = functional.linear(flow, *of(f"dense{index}"))
        if index < layout.normalised:
            flow = functional.layer_norm(flow, (units,), *of(f"norm{index}"))
        flow = flow.relu_()
        if index == 0 and design.gauges:
            flow = torch.cat([flow, functional.linear(gauges.flatten(1).to(precision), *of("gauges")).relu_()], 1)
    values = functional.linear(flow.float(), *of("head"))
    return values[:, :1] + values[:, 1:] - values[:, 1:].mean(1, keepdim=True) if layout.dueling else values


def _resnet(weights: Weights, flow: Tensor) -> Tensor:
    """Batch normalisation keeps ImageNet's statistics, since a replay batch is too small and too mixed to give any."""

    def layer(flow: Tensor, convolution: str, norm: str, stride: int) -> Tensor:
        kernel = weights[f"resnet.{convolution}.weight"]
        parts = (weights[f"resnet.{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        mean, variance, scale, shift = parts
        flow = functional.conv2d(flow, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return functional.batch_norm(flow, mean, variance, scale, shift)

    flow = functional.max_pool2d(layer(flow, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for stage in range(1, len(RESNET_WIDTHS) + 1):
        for block, stride in ((f"layer{stage}.0", min(stage, 2)), (f"layer{stage}.1", 1)):
            inner = layer(flow, f"{block}.conv1", f"{block}.bn1", stride).relu_()
            if stride > 1:
                flow = layer(flow, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            flow = (flow + layer(inner, f"{block}.conv2", f"{block}.bn2", 1)).relu_()
    return flow.mean((2, 3), keepdim=True)


def cast(weights: Weights, precision: torch.dtype) -> Weights:
    """The head stays in fp32: in bf16 the small differences between actions' values would be rounded away."""
    return {
        name: weight.to(torch.float32 if name.startswith("head.") else precision) for name, weight in weights.items()
    }


def as_weight(array: NDArray[np.floating], device: torch.device) -> Tensor:
    weight = torch.tensor(array, dtype=torch.float32, device=device)
    return weight.contiguous(memory_format=torch.channels_last) if weight.ndim == 4 else weight


class Network:
    """A policy file's greedy choice, on the CPU. Raises PolicyError on a file that is not for CarRacing."""

    def __init__(self, file: PolicyFile, precision: torch.dtype = torch.float32) -> None:
        self.design = read_design(file)
        weights = {name: as_weight(file.tensors[name], torch.device("cpu")) for name in self.design.shapes()}
        self._weights = cast(weights, precision)

    def choose(self, pictures: Bytes, gauges: Singles) -> NDArray[np.int64]:
        with torch.inference_mode():
            values = action_values(self.design, self._weights, torch.from_numpy(pictures), torch.from_numpy(gauges))
        return values.argmax(1).numpy()


class CarRacingActor:
    """A policy for the raw observations of the continuous CarRacing-v3."""

    def __init__(self, file: PolicyFile) -> None:
        self._network = Network(file)
        self._sight = Sight(self._network.design, 1)
        self._frames = self._action = 0

    def reset(self) -> None:
        """Call this with the environment's own `reset`."""
        self._frames = 0

    def act(self, observation: ArrayLike) -> NDArray[np.float32]:
        """The action `[steering, gas, brake]` for a frame. Call it at every step: it holds its actions by itself."""
        frame, design = np.asarray(observation), self._network.design
        if frame.shape != FRAME_SHAPE or frame.dtype != np.uint8:
            raise NeuroslotError(
                f"a CarRacing policy needs raw 96x96x3 uint8 frames, not {frame.dtype} of the shape {frame.shape}"
            )
        if self._frames % design.skip == 0:
            self._sight.see(np.array(frame[None], order="C"), np.array([self._frames == 0]))
            chosen = self._network.choose(self._sight.pictures, self._sight.gauges)
            self._sight.did(chosen)
            self._action = int(chosen[0])
        self._frames += 1
        return np.array(design.actions[self._action], np.float32)
