"""SIMD vectors for numba intrinsics. Arithmetic on a `Vector` emits an LLVM instruction, so kernels read as formulas.

numba's own vectoriser neither keeps a tile of sums in registers nor uses 512-bit registers; this does both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending
from numba.core import cgutils
from numba.core.registry import cpu_target

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
"""The float32 values in one register."""
REGISTERS = 32 if "+avx512f" in _FEATURES or _TRIPLE.startswith(("aarch64", "arm64")) else 16

_VECTOR, _BITS, _INDEX = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES), ir.IntType(64)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """numba's, taking constant arguments as literals. Callers leave out the definition's first parameter."""
    return extending.intrinsic(prefer_literal=True)(definition)


@dataclass(frozen=True)
class Index:
    """An integer that is known only when the kernel runs."""

    builder: Any
    value: Any

    def __add__(self, other: Index | int) -> Index:
        return Index(self.builder, self.builder.add(self.value, _index(other)))

    def __mul__(self, other: int) -> Index:
        return Index(self.builder, self.builder.mul(self.value, _index(other)))

    __radd__ = __add__


Place: TypeAlias = Index | int


def _index(place: Place) -> Any:
    return place.value if isinstance(place, Index) else _INDEX(place)


@dataclass(frozen=True)
class Vector:
    builder: Any
    value: Any

    @classmethod
    def constant(cls, builder: Any, number: float) -> Vector:
        return cls(builder, _VECTOR([number] * LANES))

    def _operand(self, other: Vector | float) -> Any:
        return (other if isinstance(other, Vector) else Vector.constant(self.builder, other)).value

    def _emit(self, operation: str, other: Vector | float) -> Vector:
        return Vector(self.builder, getattr(self.builder, operation)(self.value, self._operand(other), flags=["nsz"]))

    def __add__(self, other: Vector | float) -> Vector:
        return self._emit("fadd", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._emit("fsub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._emit("fmul", other)

    def __truediv__(self, other: Vector) -> Vector:
        return self._emit("fdiv", other)

    def __neg__(self) -> Vector:
        return Vector(self.builder, self.builder.fneg(self.value))

    def times_plus(self, factor: Vector | float, addend: Vector | float) -> Vector:
        """`self * factor + addend` in one instruction."""
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        operands = self.value, self._operand(factor), self._operand(addend)
        return Vector(self.builder, self.builder.call(function, operands))

    def clip(self, limit: float) -> Vector:
        value = self.value
        for keep_if, bound in (("<", self._operand(limit)), (">", self._operand(-limit))):
            value = self.builder.select(self.builder.fcmp_ordered(keep_if, value, bound), value, bound)
        return Vector(self.builder, value)

    def low_bits_as_exponent(self) -> Vector:
        """The float whose exponent field is this one's lowest bits."""
        bits = self.builder.shl(self.builder.bitcast(self.value, _BITS), _BITS([23] * LANES))
        return Vector(self.builder, self.builder.bitcast(bits, _VECTOR))


@dataclass(frozen=True)
class Matrix:
    """float32 memory, row after row. `matrix[row, n]` is the row's nth vector."""

    builder: Any
    pointer: Any
    row_length: int

    def _address(self, row: Place, column: Place) -> Any:
        return self.builder.gep(self.pointer, [_index(row * self.row_length + column)])

    def _vector_address(self, row: Place, vector: Place) -> Any:
        return self.builder.bitcast(self._address(row, vector * LANES), _VECTOR.as_pointer())

    def __getitem__(self, place: tuple[Place, Place]) -> Vector:
        return Vector(self.builder, self.builder.load(self._vector_address(*place), align=4, typ=_VECTOR))

    def __setitem__(self, place: tuple[Place, Place], vector: Vector) -> None:
        self.builder.store(vector.value, self._vector_address(*place), align=4)

    def spread(self, row: Place, column: Place) -> Vector:
        """One number, in every lane."""
        first = self.builder.insert_element(_VECTOR(None), self.builder.load(self._address(row, column)), _INDEX(0))
        return Vector(self.builder, self.builder.shuffle_vector(first, first, _BITS(None)))

    def put_total(self, row: Place, column: Place, vector: Vector) -> None:
        """Store the sum of the vector's lanes."""
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        total = self.builder.call(function, [ir.FloatType()(-0.0), vector.value], fastmath=["reassoc"])
        self.builder.store(total, self._address(row, column))

    def part(self, start: int, row_length: int) -> Matrix:
        """The matrix that begins `start` numbers into this one."""
        return Matrix(self.builder, self._address(0, start), row_length)


@contextmanager
def _loop(builder: Any, count: int) -> Iterator[Index]:
    """A loop that stays one. Unrolled, its loads would be shared between rounds, and the registers would run out."""
    with cgutils.for_range(builder, _INDEX(count)) as loop:
        yield Index(builder, loop.index)
        last_block = builder.block
    module = builder.module
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    marker = ir.MDValue(module, [], name=str(len(module.metadata)))
    marker.operands = (marker, hint)  # LLVM wants a loop's marker to name itself.
    last_block.terminator.set_metadata("llvm.loop", marker)


def tiles(builder: Any, count: int, size: int) -> Iterator[list[Place]]:
    """Cover `range(count)`: the caller's loop body becomes a loop over whole tiles, and once more for the rest."""
    whole = count // size * size
    if whole:
        with _loop(builder, count // size) as tile:
            yield [tile * size + offset for offset in range(size)]
    if whole < count:
        yield list(range(whole, count))


def add_products(
    start: Sequence[Sequence[Vector]], count: int, factors: Callable[[Index], tuple[list[Vector], list[Vector]]]
) -> list[list[Vector]]:
    """`start[i][j]` plus the sum of `left[i] * right[j]` over `left, right = factors(k)`, for k below `count`.

    All the sums stay in registers, so each vector that is loaded serves a whole row or column of them.
    """
    builder = start[0][0].builder
    sums = [[cgutils.alloca_once_value(builder, vector.value) for vector in row] for row in start]
    with _loop(builder, count) as k:
        lefts, rights = factors(k)
        for left, row in zip(lefts, sums, strict=True):
            for right, total in zip(rights, row, strict=True):
                builder.store(left.times_plus(right, Vector(builder, builder.load(total))).value, total)
    return [[Vector(builder, builder.load(total)) for total in row] for row in sums]
