"""The forward and backward pass of a sigmoid network over one block of patterns, as vector instructions.

Each lane of a vector is one pattern. A block holds a row for each input, then the targets, then a row that is 1 for
a pattern and 0 for padding. It is small enough for every layer's values to stay in the first-level cache.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

from numba import types

from neuroslot_learner.nfq.vectors import LANES, REGISTERS, Matrix, Place, Vector, add_products, intrinsic, tiles

BLOCK = 128
VECTORS = BLOCK // LANES
TILE_UNITS = 5
TILE_VECTORS = REGISTERS // 8
TILE_INPUTS = REGISTERS // 6

_ROUNDER = 1.5 * 2**23 + 127
"""Adding it rounds a float32 to a whole number, and leaves that number's exponent field in the lowest bits."""


@dataclass(frozen=True)
class Layer:
    fan_in: int
    units: int
    weights: Matrix
    """A row for each unit, with its bias last."""
    gradient: Matrix
    """Like `weights`, with a vector of partial sums for each."""
    inputs: Matrix
    outputs: Matrix
    deltas: Matrix


def sigmoid(z: Vector) -> Vector:
    """1 / (1 + exp(-z)) to within 1e-6: exp(-z) is 2^n × 2^f, and 2^f is (even + odd) / (even - odd) for |f| ≤ ½."""
    z = z.clip(17.0)  # Beyond this float32 cannot tell the difference, and products would turn denormal.
    rounded = z.times_plus(-1 / math.log(2), _ROUNDER)
    f = z.times_plus(-1 / math.log(2), -(rounded - _ROUNDER))
    even = f.times_plus(f, 25.039107)
    below = f.times_plus(-8.677839, even)
    return below / f.times_plus(8.677839, even).times_plus(rounded.low_bits_as_exponent(), below)


def _forward(builder: Any, layer: Layer) -> None:
    for vectors in tiles(builder, VECTORS, TILE_VECTORS):
        for units in tiles(builder, layer.units, TILE_UNITS):
            _forward_tile(layer, units, vectors)


def _forward_tile(layer: Layer, units: list[Place], vectors: list[Place]) -> None:
    sums = add_products(
        [[layer.weights.spread(unit, layer.fan_in)] * len(vectors) for unit in units],
        layer.fan_in,
        lambda k: ([layer.weights.spread(unit, k) for unit in units], [layer.inputs[k, n] for n in vectors]),
    )
    for unit, row in zip(units, sums, strict=True):
        for n, z in zip(vectors, row, strict=True):
            layer.outputs[unit, n] = sigmoid(z)


def _output_error(builder: Any, layer: Layer, targets: Matrix) -> None:
    for (n,) in tiles(builder, VECTORS, 1):
        output = layer.outputs[0, n]
        layer.deltas[0, n] = (output - targets[0, n]) * targets[1, n] * _slope(output)


def _slope(output: Vector) -> Vector:
    return (-output).times_plus(output, output)


def _backward(builder: Any, layer: Layer, above: Layer) -> None:
    for vectors in tiles(builder, VECTORS, TILE_VECTORS):
        for units in tiles(builder, layer.units, TILE_UNITS):
            _backward_tile(builder, layer, above, units, vectors)


def _backward_tile(builder: Any, layer: Layer, above: Layer, units: list[Place], vectors: list[Place]) -> None:
    sums = add_products(
        [[Vector.constant(builder, -0.0)] * len(vectors)] * len(units),
        above.units,
        lambda k: ([above.weights.spread(k, unit) for unit in units], [above.deltas[k, n] for n in vectors]),
    )
    for unit, row in zip(units, sums, strict=True):
        for n, error in zip(vectors, row, strict=True):
            layer.deltas[unit, n] = error * _slope(layer.outputs[unit, n])


def _add_gradient(builder: Any, layer: Layer) -> None:
    for units in tiles(builder, layer.units, TILE_UNITS):
        for inputs in tiles(builder, layer.fan_in, TILE_INPUTS * (TILE_UNITS // len(units))):
            _gradient_tile(layer, units, inputs)
        for unit in units:
            bias = layer.gradient[unit, layer.fan_in]
            layer.gradient[unit, layer.fan_in] = sum((layer.deltas[unit, n] for n in range(VECTORS)), bias)


def _gradient_tile(layer: Layer, units: list[Place], inputs: list[Place]) -> None:
    sums = add_products(
        [[layer.gradient[unit, k] for k in inputs] for unit in units],
        VECTORS,
        lambda n: ([layer.deltas[unit, n] for unit in units], [layer.inputs[k, n] for k in inputs]),
    )
    for unit, row in zip(units, sums, strict=True):
        for k, total in zip(inputs, row, strict=True):
            layer.gradient[unit, k] = total


def _layers(sizes: list[int], weights: Matrix, block: Matrix, scratch: Matrix) -> list[Layer]:
    """The scratch memory holds the units' outputs, then their deltas, then the gradient."""
    layers: list[Layer] = []
    units_below = weights_below = 0
    all_units = sum(sizes[1:])
    for fan_in, units in itertools.pairwise(sizes):
        layer = Layer(
            fan_in,
            units,
            weights=weights.part(weights_below, fan_in + 1),
            gradient=scratch.part(2 * all_units * BLOCK + weights_below * LANES, (fan_in + 1) * LANES),
            inputs=layers[-1].outputs if layers else block,
            outputs=scratch.part(units_below * BLOCK, BLOCK),
            deltas=scratch.part((all_units + units_below) * BLOCK, BLOCK),
        )
        layers.append(layer)
        units_below += units
        weights_below += units * (fan_in + 1)
    return layers


def _matrices(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Matrix]:
    return [
        Matrix(builder, context.make_array(kind)(context, builder, argument).data, BLOCK)
        for kind, argument in zip(signature.args, arguments, strict=True)
        if isinstance(kind, types.Array)
    ]


@intrinsic
def pass_block(_: Any, sizes: Any, backward: Any, weights: Any, block: Any, scratch: Any) -> Any:
    """Compute every unit's output; with `backward`, also add the gradient of half the squared error.

    `sizes`, from the inputs to the one output, and `backward` must be constants.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        memory = _matrices(context, builder, signature, arguments)
        layers = _layers([size.literal_value for size in sizes], *memory)
        for layer in layers:
            _forward(builder, layer)
        if backward.literal_value:
            _output_error(builder, layers[-1], memory[1].part(layers[0].fan_in * BLOCK, BLOCK))
            for above, layer in itertools.pairwise(reversed(layers)):
                _backward(builder, layer, above)
            for layer in layers:
                _add_gradient(builder, layer)

    return types.void(sizes, backward, weights, block, scratch), emit


@intrinsic
def take_gradient(_: Any, count: Any, partial_sums: Any, gradient: Any) -> Any:
    """Add up the lanes of each of `count` weights, and clear them for the next blocks. `count` must be a constant."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes, totals = _matrices(context, builder, signature, arguments)
        for weights in tiles(builder, count.literal_value, 4):
            for weight in weights:
                totals.put_total(0, weight, lanes[0, weight])
                lanes[0, weight] = Vector.constant(builder, 0.0)

    return types.void(count, partial_sums, gradient), emit
