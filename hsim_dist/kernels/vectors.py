"""Vector types that stay in registers, and the operations that kernels use on them.

The operations are LLVM's own, so each processor gets the widest instructions that it has. A vector
holds WIDTH unsigned numbers, as wide as the array that they came from. The counting kernels keep a
lane for each tree, with a leaf's cluster in it. The largest number that a lane can hold stands for
no cluster.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

Shorts = NDArray[np.uint16]

WIDTH = 32
_CACHE_LINE = 64


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, bits: int) -> None:
        super().__init__(f"Vector{count}x{bits}")
        self.count, self.bits = count, bits

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.IntType(self.bits), self.count)


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `build(builder, *values)` callable from kernels.

    `result` is a type, or gives it from the type of the first argument. An array comes as the
    pointer to its data, and an integer in 64 bits.
    """

    def define(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            plain = [
                cgutils.create_struct_proxy(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            outcome = build(builder, *plain)
            return context.get_dummy_value() if result is types.void else outcome

        def typed(*given: Any) -> Any:
            kinds = [types.uint64 if isinstance(kind, types.Integer) else kind for kind in given]
            returned = result if isinstance(result, types.Type) else result(kinds[0])
            return returned(*kinds), generate

        by_count = [
            lambda _, a: typed(a),
            lambda _, a, b: typed(a, b),
            lambda _, a, b, c: typed(a, b, c),
            lambda _, a, b, c, d: typed(a, b, c, d),
        ]
        return intrinsic(by_count[build.__code__.co_argcount - 2])

    return define


@operation(types.void)
def prefetch(builder: Any, data: Any, index: Any) -> None:
    """Start to load an element that will be needed soon. Any index is harmless."""
    number, pointer = ir.IntType(32), builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, number(0), number(3), number(1)])


@operation(types.float64)
def exact_float(builder: Any, count: Any) -> Any:
    """Make a float of a count below 2 ** 52, in a way that every processor can vectorize."""
    offset = ir.DoubleType()(2.0**52)
    with_offset = builder.or_(count, builder.bitcast(offset, count.type))
    return builder.fsub(builder.bitcast(with_offset, offset.type), offset)


@operation(types.uint64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))


def aligned(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """Make an empty array in which no vector needlessly straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _CACHE_LINE, np.uint8)
    start = -room.ctypes.data % _CACHE_LINE
    return room[start : start + size].view(dtype).reshape(shape)


def _lanes_of(array: Any) -> VectorType:
    return VectorType(WIDTH, array.dtype.bitwidth)


def _same(lanes: VectorType) -> VectorType:
    return lanes


def _vector_at(builder: Any, data: Any, index: Any) -> Any:
    vector = ir.VectorType(data.type.pointee, WIDTH)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", a, b), a, b)


@operation(_lanes_of)
def load(builder: Any, data: Any, index: Any) -> Any:
    """Load the vector that starts at this element of a contiguous array, taken as flat."""
    return builder.load(_vector_at(builder, data, index), align=1)


@operation(types.void)
def store(builder: Any, data: Any, index: Any, lanes: Any) -> None:
    builder.store(lanes, _vector_at(builder, data, index), align=1)


@operation(types.void)
def add_to(builder: Any, data: Any, index: Any, lanes: Any) -> None:
    """Add a vector to an array, whose numbers may be wider than the lanes."""
    vector = _vector_at(builder, data, index)
    stored = builder.load(vector, align=1)
    builder.store(builder.add(stored, builder.zext(lanes, stored.type)), vector, align=1)


@operation(_lanes_of)
def filled(builder: Any, data: Any, number: Any) -> Any:
    zeros, lane = ir.VectorType(data.type.pointee, WIDTH)(None), ir.IntType(32)
    first = builder.insert_element(zeros, builder.trunc(number, data.type.pointee), lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, WIDTH)(None))


@operation(_lanes_of)
def zeros_for(builder: Any, data: Any) -> Any:
    return ir.VectorType(data.type.pointee, WIDTH)(None)


@operation(_lanes_of)
def no_clusters_for(builder: Any, data: Any) -> Any:
    return ir.VectorType(data.type.pointee, WIDTH)([-1] * WIDTH)


@operation(_same)
def plus(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b)


@operation(_same)
def minus(builder: Any, a: Any, b: Any) -> Any:
    return builder.sub(a, b)


@operation(lambda lanes: VectorType(WIDTH, 2 * lanes.bits))
def times(builder: Any, a: Any, b: Any) -> Any:
    """Multiply into lanes of twice the width."""
    wide = VectorType(WIDTH, 2 * a.type.element.width).llvm
    return builder.mul(builder.zext(a, wide), builder.zext(b, wide))


least = operation(_same)(_least)


@operation(_same)
def greatest(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_unsigned(">", a, b), a, b)


@operation(_same)
def count_equal(builder: Any, count: Any, a: Any, b: Any) -> Any:
    return builder.add(count, builder.zext(builder.icmp_unsigned("==", a, b), count.type))


@operation(_same)
def narrowed(builder: Any, gap: Any, label: Any, other: Any) -> Any:
    """Give the gap above `label`, once `other` is seen. One that is not above it wraps round."""
    return _least(builder, gap, builder.add(other, builder.not_(label)))


@operation(_same)
def after_gap(builder: Any, label: Any, gap: Any) -> Any:
    """Give the next label that was seen, or no cluster."""
    following = builder.sub(gap, builder.not_(label))
    wrapped = builder.icmp_unsigned("<=", following, label)
    return builder.or_(following, builder.sext(wrapped, label.type))


@operation(types.uint64)
def differing(builder: Any, a: Any, b: Any) -> Any:
    """Set a bit for each lane in which two vectors differ."""
    bits = builder.bitcast(builder.icmp_unsigned("!=", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


@operation(_same)
def if_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.icmp_unsigned("==", a, b), then, otherwise)
