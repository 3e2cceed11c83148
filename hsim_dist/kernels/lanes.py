"""Vector operations on WIDTH unsigned numbers at once, as wide as the array that they came from.

The kernels keep a lane for each tree, with a leaf's cluster in it. The largest number that a lane
can hold stands for no cluster.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from hsim_dist.kernels.vectors import VectorType, operation

Shorts = NDArray[np.uint16]

WIDTH = 32
_CACHE_LINE = 64


def aligned(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """An empty array in which no vector needlessly straddles two cache lines."""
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
    """The vector that starts at this element of a contiguous array, counted as if it were flat."""
    return builder.load(_vector_at(builder, data, index), align=1)


@operation(types.void)
def store(builder: Any, data: Any, index: Any, lanes: Any) -> None:
    builder.store(lanes, _vector_at(builder, data, index), align=1)


@operation(types.void)
def add_to(builder: Any, data: Any, index: Any, lanes: Any) -> None:
    """The array's numbers may be wider than the lanes."""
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
    """In lanes of twice the width."""
    wide = VectorType(WIDTH, 2 * a.type.element.width).llvm
    return builder.mul(builder.zext(a, wide), builder.zext(b, wide))


least = operation(_same)(_least)


@operation(_same)
def count_equal(builder: Any, count: Any, a: Any, b: Any) -> Any:
    return builder.add(count, builder.zext(builder.icmp_unsigned("==", a, b), count.type))


@operation(_same)
def narrowed(builder: Any, gap: Any, label: Any, other: Any) -> Any:
    """The gap above `label`, once `other` is seen. One that is not above it wraps round."""
    return _least(builder, gap, builder.add(other, builder.not_(label)))


@operation(_same)
def after_gap(builder: Any, label: Any, gap: Any) -> Any:
    """The next label that was seen, or no cluster."""
    following = builder.sub(gap, builder.not_(label))
    wrapped = builder.icmp_unsigned("<=", following, label)
    return builder.or_(following, builder.sext(wrapped, label.type))


@operation(types.uint64)
def differing(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane."""
    bits = builder.bitcast(builder.icmp_unsigned("!=", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


@operation(_same)
def if_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.icmp_unsigned("==", a, b), then, otherwise)
