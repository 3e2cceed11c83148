"""Vector operations of the lockstep kernel: a 16-bit number for each of WIDTH trees."""

from typing import Any

from llvmlite import ir
from numba import types

from hsim_dist.kernels.vectors import VectorType, operation, vector_at

WIDTH = 32
_LANES, _ROWS, _INDEX = VectorType(WIDTH, 16), types.uint16[::1], types.uint64


def _row(builder: Any, data: Any, row: Any) -> Any:
    return vector_at(builder, data, builder.mul(row, row.type(WIDTH)), _LANES.llvm)


@operation(_LANES, _ROWS, _INDEX)
def load(builder: Any, data: Any, row: Any) -> Any:
    return builder.load(_row(builder, data, row), align=2)


@operation(types.void, _ROWS, _INDEX, _LANES)
def store(builder: Any, data: Any, row: Any, lanes: Any) -> None:
    builder.store(lanes, _row(builder, data, row), align=2)


@operation(_LANES, types.uint16)
def filled(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_LANES.llvm(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@operation(_LANES, _LANES, _LANES, _LANES)
def count_equal(builder: Any, count: Any, a: Any, b: Any) -> Any:
    return builder.add(count, builder.zext(builder.icmp_unsigned("==", a, b), _LANES.llvm))


@operation(_LANES, _LANES, _LANES)
def least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", a, b), a, b)


@operation(_LANES, _LANES, _LANES)
def where_above(builder: Any, lanes: Any, floor: Any) -> Any:
    """The lanes that are above the floor, and 65535 for the others."""
    return builder.or_(lanes, builder.sext(builder.icmp_unsigned("<=", lanes, floor), _LANES.llvm))


@operation(types.uint64, _LANES, _LANES)
def differing(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane."""
    bits = builder.bitcast(builder.icmp_unsigned("!=", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))
