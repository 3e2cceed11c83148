"""Vectors of eight 64-bit numbers, for short loops that the compiler would not vectorize well.

The lanes are typed as integers. `plus_gaps` reads their bits as floats.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hsim_dist.kernels.vectors import VectorType, operation

LANES = 8
_VECTOR = VectorType(LANES, 64)


def _vector_at(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.llvm.as_pointer())


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR.llvm(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@operation(_VECTOR)
def load(builder: Any, data: Any, index: Any) -> Any:
    """Read the vector that starts at this element of a contiguous array, counted as if flat."""
    return builder.load(_vector_at(builder, data, index), align=8)


@operation(types.void)
def store(builder: Any, data: Any, index: Any, lanes: Any) -> None:
    """Write a vector where `load` would read it."""
    builder.store(lanes, _vector_at(builder, data, index), align=8)


@operation(_VECTOR)
def filled(builder: Any, number: Any) -> Any:
    """Put one integer in every lane."""
    return _repeated(builder, number)


@operation(_VECTOR)
def filled_from(builder: Any, data: Any, index: Any) -> Any:
    """Put one element of an array in every lane."""
    element = builder.load(builder.gep(data, [index]))
    return _repeated(builder, builder.bitcast(element, ir.IntType(64)))


@operation(_VECTOR)
def relaxed(builder: Any, known: Any, found: Any, last: Any) -> Any:
    """Keep the lesser of two distances, and give -1 to the lane whose `known` one is `last`.

    As a signed number -1 is less than any distance, so it stays. As an unsigned one it is greater,
    so `least_lane` never finds it.
    """
    shorter = builder.select(builder.icmp_signed("<", found, known), found, known)
    return builder.or_(shorter, builder.sext(builder.icmp_signed("==", known, last), known.type))


@operation(types.int64)
def least_lane(builder: Any, lanes: Any) -> Any:
    """Return the lane that is least as an unsigned number."""
    kind, name = ir.FunctionType(ir.IntType(64), [lanes.type]), f"umin.v{LANES}i64"
    reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.{name}")
    return builder.call(reduce, [lanes])


@operation(_VECTOR)
def plus_gaps(builder: Any, sums: Any, a: Any, b: Any, squared: Any) -> Any:
    """Add the absolute or squared differences of floats: each times its sign, or times itself."""
    floats, whole = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(64)
    gaps = builder.fsub(builder.bitcast(a, floats), builder.bitcast(b, floats))
    sign_bit, bits_of_one = whole(1 << 63), whole(0x3FF << 52)
    kept = _repeated(builder, builder.select(squared, whole(-1), sign_bit))
    one = _repeated(builder, builder.select(squared, whole(0), bits_of_one))
    factors = builder.or_(builder.and_(builder.bitcast(gaps, a.type), kept), one)
    terms = builder.fmul(gaps, builder.bitcast(factors, floats), flags=["contract"])
    total = builder.fadd(builder.bitcast(sums, floats), terms, flags=["contract"])
    return builder.bitcast(total, a.type)
