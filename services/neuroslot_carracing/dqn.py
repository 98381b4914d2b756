"""DQN (Mnih et al., 2015), with Double DQN (van Hasselt et al., 2016) and advantage learning (Bellemare et al., 2016).

The target network is a running average of the learning one. It drives more steadily, so it is what is published.
"""

from __future__ import annotations

import ctypes
import math
import platform

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neuroslot.errors import NeuroslotError
from neuroslot.policies.carracing import Design
from neuroslot.policies.carracing_network import Weights, action_values, as_weight, cast
from neuroslot.policies.carracing_sight import Singles
from neuroslot_carracing.recipes import Recipe
from neuroslot_carracing.replay import Batch

RESNET_REPOSITORY = "timm/resnet18.a1_in1k"
TARGET_EVERY, TARGET_SHARE = 4, 0.04
LAST_LEARNING_RATE = 0.02
"""As a share of the first."""


def prepare_process(most_threads: int) -> None:
    """Left alone, glibc gives each batch's tensors back to the system, and spends much of the time on new pages."""
    torch.set_num_threads(min(torch.get_num_threads(), most_threads))
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def best_precision(device: torch.device) -> torch.dtype:
    """bf16 only where the hardware has it, since emulating it is slower than fp32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def first_weights(design: Design, rng: np.random.Generator) -> dict[str, Singles]:
    """Random, at torch's usual scale, but for ResNet18's, which are downloaded."""
    shapes = design.shapes()
    weights = _pretrained(design.stack) if design.network == "resnet18" else {}
    for name in sorted(shapes.keys() - weights.keys()):
        layer, _, part = name.partition(".")
        if layer.startswith("norm"):
            weights[name] = np.full(shapes[name], part == "weight", np.float32)
        else:
            bound = 1 / math.sqrt(math.prod(shapes[f"{layer}.weight"][1:]))
            weights[name] = rng.uniform(-bound, bound, shapes[name]).astype(np.float32)
    return {name: weights[name] for name in shapes}


def _pretrained(stack: int) -> dict[str, Singles]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    try:
        path = hf_hub_download(RESNET_REPOSITORY, "model.safetensors")
    except OSError as error:
        raise NeuroslotError(
            f"cannot download ResNet18's weights, {RESNET_REPOSITORY}, from Hugging Face; connect this machine,"
            " or copy another's ~/.cache/huggingface to it"
        ) from error
    weights = {f"resnet.{name}": weight for name, weight in load_file(path).items()}
    # The same as showing the stack's mean as red, green and blue.
    grey = weights["resnet.conv1.weight"].sum(axis=1, keepdims=True)
    return weights | {"resnet.conv1.weight": np.repeat(grey / stack, stack, axis=1)}


class Dqn:
    def __init__(self, recipe: Recipe, weights: dict[str, Singles], device: torch.device) -> None:
        self._recipe, self._design, self._device = recipe, recipe.design, device
        self.precision = best_precision(device)
        self._online = {name: as_weight(weight, device) for name, weight in weights.items()}
        self._target = {name: weight.clone() for name, weight in self._online.items()}
        self._cast_target = cast(self._target, self.precision)
        self._learnt = [
            name for name in weights if "running_" not in name and not (recipe.frozen and name.startswith("resnet."))
        ]
        learnt = [self._online[name].requires_grad_() for name in self._learnt]
        self._optimiser = torch.optim.Adam(learnt, recipe.learning_rate, eps=1e-5, fused=True)
        self.updates = 0

    def update(self, batch: Batch, run_share: float) -> Tensor:
        """Learn from a batch, with this share of the run gone. Returns the loss."""
        recipe, design = self._recipe, self._design
        pictures, gauges, actions, rewards, discounts = (torch.from_numpy(part).to(self._device) for part in batch)
        online = cast(self._online, self.precision)
        values = action_values(design, online, pictures[0], gauges[0])
        chosen = values.gather(1, actions[:, None])[:, 0]
        with torch.no_grad():
            ahead = action_values(design, self._cast_target, pictures[1], gauges[1])
            best = (action_values(design, online, pictures[1], gauges[1]) if recipe.double else ahead).argmax(1)
            targets = rewards + discounts * ahead.gather(1, best[:, None])[:, 0]
            targets -= recipe.gap * (values.amax(1) - chosen)
        loss = functional.smooth_l1_loss(chosen, targets)

        self._optimiser.param_groups[0]["lr"] = recipe.learning_rate * (1 - (1 - LAST_LEARNING_RATE) * run_share)
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        self._optimiser.step()
        self.updates += 1
        if self.updates % TARGET_EVERY == 0:
            with torch.no_grad():
                for name in self._learnt:
                    self._target[name].lerp_(self._online[name], TARGET_SHARE)
            self._cast_target = cast(self._target, self.precision)
        return loss.detach()

    def weights(self) -> dict[str, Singles]:
        """The target network's."""
        return _arrays(self._target)

    def state(self) -> dict[str, Singles]:
        """All that `restore` needs."""
        tensors = {f"online/{name}": weight for name, weight in self._online.items()}
        tensors |= {f"target/{name}": weight for name, weight in self._target.items()}
        for name in self._learnt:
            tensors |= {f"{part}/{name}": kept for part, kept in self._optimiser.state[self._online[name]].items()}
        return _arrays(tensors)

    def restore(self, state: dict[str, Singles], updates: int) -> None:
        self.updates = updates
        for key, array in state.items():
            part, _, name = key.partition("/")
            if part in ("online", "target"):
                (self._online if part == "online" else self._target)[name].data.copy_(as_weight(array, self._device))
            else:
                self._optimiser.state[self._online[name]][part] = as_weight(array, self._device)
        self._cast_target = cast(self._target, self.precision)


def _arrays(tensors: Weights) -> dict[str, Singles]:
    return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in tensors.items()}
