"""Vector operations of the dense kernel: 64 counters for each of TREES trees, held as bit planes.

A label becomes a word with one bit set. Adding such words with carry-save adders, plane by plane,
counts every label of every tree at once, with no memory traffic.
"""

from typing import Any

from llvmlite import ir
from numba import types

from hsim_dist.kernels.vectors import VectorType, operation, vector_at

TREES = PLANES = 8
# The last of the 64 counters takes the leaves that are not to be counted.
LABELS = 63
_WORDS, _STORED = VectorType(TREES, 64), types.uint64[::1]


@operation(_WORDS, types.uint64)
def one_hot(builder: Any, labels: Any) -> Any:
    """From a byte for each tree, none above LABELS."""
    shifts = builder.bitcast(labels, ir.VectorType(ir.IntType(8), TREES))
    return builder.shl(_WORDS.llvm([1] * TREES), builder.zext(shifts, _WORDS.llvm))


@operation(_WORDS, _WORDS, _WORDS)
def odd(builder: Any, a: Any, b: Any) -> Any:
    return builder.xor(a, b)


@operation(_WORDS, _WORDS, _WORDS, _WORDS)
def carry(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.or_(builder.and_(a, b), builder.and_(c, builder.or_(a, b)))


@operation(types.void, _STORED, types.uint64, _WORDS)
def store_plane(builder: Any, data: Any, plane: Any, words: Any) -> None:
    start = builder.mul(plane, plane.type(TREES))
    counted = builder.and_(words, _WORDS.llvm([2**LABELS - 1] * TREES))
    builder.store(counted, vector_at(builder, data, start, _WORDS.llvm), align=8)


@operation(VectorType(64, 8), _STORED, types.uint64)
def counts_of(builder: Any, data: Any, tree: Any) -> Any:
    """One tree's counters, from the stored planes."""
    counts = VectorType(64, 8).llvm(None)
    for plane in reversed(range(PLANES)):
        word = builder.load(builder.gep(data, [builder.add(tree, tree.type(plane * TREES))]))
        bits = builder.bitcast(word, ir.VectorType(ir.IntType(1), 64))
        with_bit = builder.add(counts, counts.type([1 << plane] * 64))
        counts = builder.select(bits, with_bit, counts)
    return counts


@operation(types.void, types.uint32[::1], types.uint64, VectorType(64, 8))
def add_to(builder: Any, data: Any, start: Any, counts: Any) -> None:
    """Touches 64 elements."""
    wide = VectorType(64, 32).llvm
    target = vector_at(builder, data, start, wide)
    builder.store(
        builder.add(builder.load(target, align=4), builder.zext(counts, wide)), target, align=4
    )
