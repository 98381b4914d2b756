"""Full-batch Rprop on a sigmoid network, compiled for its layer sizes and shared among threads.

The patterns are cut into chunks by their number alone, and the chunks' gradients are added in order. So the result
does not depend on how many threads there are, or on which of them took which chunk.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

from neuroslot_learner.nfq import backprop, vectors
from neuroslot_learner.nfq.backprop import BLOCK, pass_block, take_gradient
from neuroslot_learner.nfq.vectors import LANES, intrinsic

Singles: TypeAlias = NDArray[np.float32]

FIRST_STEP, SMALLEST_STEP, LARGEST_STEP = 0.1, 1e-6, 50.0
SHRINK, GROW = 0.5, 1.2

FEWEST_BLOCKS_IN_A_CHUNK = 16
MOST_CHUNKS = 16
SPINS_BEFORE_YIELDING = 20_000
_TAKEN, _FINISHED, _EPOCH = 0, 16, 32
"""The threads' shared counters, each on a cache line of its own."""

_yield_the_core = types.ExternalFunction("sched_yield", types.int32())


class _Kernels(NamedTuple):
    predict: Any
    fit: Any


def weight_count(sizes: tuple[int, ...]) -> int:
    """Weights lie layer after layer and unit after unit, each unit's bias last."""
    return sum(units * (fan_in + 1) for fan_in, units in itertools.pairwise(sizes))


def pack(inputs: Singles) -> Singles:
    """Lay out patterns, given as a row for each input, in the blocks that `predict` and `fit` take."""
    count = inputs.shape[1]
    blocks = _aligned(-(-count // BLOCK), len(inputs) + 2, BLOCK)
    for row, values in enumerate(inputs):
        _fill(blocks[:, row], values)
    _fill(blocks[:, -1], np.ones(count, np.float32))
    return blocks


def predict(sizes: tuple[int, ...], weights: Singles, blocks: Singles) -> Singles:
    """The output for each pattern, and then for the last block's padding."""
    outputs = np.empty((len(blocks), BLOCK), np.float32)
    _kernels(sizes).predict(weights, blocks, _scratch(sizes), outputs)
    return outputs.ravel()


def fit(
    sizes: tuple[int, ...], weights: Singles, blocks: Singles, targets: Singles, epochs: int, threads: int = 1
) -> Singles:
    """The weights after `epochs` steps down the squared error, as `torch.optim.Rprop(lr=0.1)` would take them."""
    _fill(blocks[:, -2], targets)
    chunks = min(MOST_CHUNKS, 2 ** max(0, int(math.log2(len(blocks) / FEWEST_BLOCKS_IN_A_CHUNK))))
    weights = weights.copy()
    steps, signs = np.full_like(weights, FIRST_STEP), np.zeros_like(weights)
    gradients = _aligned(chunks, -(-len(weights) // 16) * 16)
    counters = np.zeros(48, np.int64)
    work = functools.partial(_kernels(sizes).fit, weights, steps, signs, blocks, gradients, counters, epochs)
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(min(threads, chunks) - 1):
            pool.submit(work, _scratch(sizes))
        work(_scratch(sizes))
    return weights


def _fill(rows: Singles, values: Singles) -> None:
    whole, rest = divmod(len(values), BLOCK)
    rows[:whole] = values[: whole * BLOCK].reshape(whole, BLOCK)
    rows[whole:, :rest] = values[whole * BLOCK :]


def _aligned(*shape: int) -> Singles:
    """Zeros that start on a cache line: a vector that straddles two takes twice as long to load."""
    size = math.prod(shape)
    memory = np.zeros(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _scratch(sizes: tuple[int, ...]) -> Singles:
    return _aligned(2 * sum(sizes[1:]) * BLOCK + weight_count(sizes) * LANES)


@functools.cache
def _kernels(sizes: tuple[int, ...]) -> _Kernels:
    units, count = sum(sizes[1:]), weight_count(sizes)

    def predict(weights: Singles, blocks: Singles, scratch: Singles, outputs: Singles) -> None:
        for block in range(len(blocks)):
            pass_block(sizes, False, weights, blocks[block], scratch)
            for pattern in range(BLOCK):
                outputs[block, pattern] = scratch[(units - 1) * BLOCK + pattern]

    def fit(
        weights: Singles,
        steps: Singles,
        signs: Singles,
        blocks: Singles,
        gradients: Singles,
        counters: NDArray[np.int64],
        epochs: int,
        scratch: Singles,
    ) -> None:
        """Every thread runs this. Each takes the next chunk, and whoever finishes an epoch's last takes the step."""
        chunks = len(gradients)
        while True:
            epoch, chunk = divmod(_count(counters, _TAKEN), chunks)
            if epoch >= epochs:
                return
            _wait_for(counters, epoch)
            for block in range(chunk * len(blocks) // chunks, (chunk + 1) * len(blocks) // chunks):
                pass_block(sizes, True, weights, blocks[block], scratch)
            take_gradient(count, scratch[2 * units * BLOCK :], gradients[chunk])
            if _count(counters, _FINISHED) == (epoch + 1) * chunks - 1:
                _step(weights, steps, signs, gradients)
                _count(counters, _EPOCH)

    # numba names compiled code and its cache file after the function, and watches only this file for changes.
    sources = zlib.crc32("".join(map(inspect.getsource, (backprop, vectors))).encode())
    for function in (predict, fit):
        function.__qualname__ = "_".join([function.__name__, *map(str, sizes), f"{sources:x}"])
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
    return _Kernels(compiled(predict), compiled(fit))


@register_jitable(_nrt=False)
def _step(weights: Singles, steps: Singles, signs: Singles, gradients: Singles) -> None:
    """A weight's step grows while its gradient keeps its sign. When the sign flips, it shrinks and the weight waits."""
    for chunk in range(1, len(gradients)):
        for weight in range(len(weights)):
            gradients[0, weight] += gradients[chunk, weight]
    for weight in range(len(weights)):
        sign = np.float32(gradients[0, weight] > 0) - np.float32(gradients[0, weight] < 0)
        trend = sign * signs[weight]
        step = steps[weight] * np.float32(GROW if trend > 0 else SHRINK if trend < 0 else 1.0)
        step = np.float32(SMALLEST_STEP) if step < SMALLEST_STEP else step
        steps[weight] = np.float32(LARGEST_STEP) if step > LARGEST_STEP else step
        signs[weight] = np.float32(0) if trend < 0 else sign
        weights[weight] -= signs[weight] * steps[weight]


@register_jitable(_nrt=False)
def _wait_for(counters: NDArray[np.int64], epoch: int) -> None:
    """An epoch lasts some 100 µs, which is less than waking a thread takes, so this spins."""
    spins = 0
    while _read(counters, _EPOCH) < epoch:
        spins += 1
        if spins > SPINS_BEFORE_YIELDING:
            _yield_the_core()


def _counter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def _count(_: Any, counters: Any, index: Any) -> Any:
    """Add 1 to a counter atomically, and return what it was."""

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.atomic_rmw(
            "add", _counter(context, builder, *call), context.get_constant(types.int64, 1), "acq_rel"
        )

    return types.int64(counters, types.intp), emit


@intrinsic
def _read(_: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, *call), "acquire", 8)

    return types.int64(counters, types.intp), emit
