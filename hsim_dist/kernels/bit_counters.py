"""Vector operations of the dense kernel: 64 counters for each of TREES trees, held as bit planes.

A label becomes a word with one bit set. Adding such words with carry-save adders, plane by plane,
counts every label of every tree at once, with no memory traffic.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from hsim_dist.kernels.vectors import VectorType, operation, vector_at

TREES = PLANES = 8
# The last of the 64 counters takes the leaves that are not to be counted.
LABELS = 63
# Cells of a table that one operation takes.
SPAN = 64
_SPAN, _CELLS, _COUNTS = VectorType(SPAN, 32).llvm, types.uint32[::1], VectorType(SPAN, 8)
_WORDS, _STORED = VectorType(TREES, 64), types.uint64[::1]
_BITS = ir.VectorType(ir.IntType(1), 64)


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


@operation(_COUNTS, _STORED, types.uint64)
def counts_of(builder: Any, data: Any, tree: Any) -> Any:
    """One tree's counters, from the stored planes."""
    counts = _COUNTS.llvm(None)
    for plane in reversed(range(PLANES)):
        word = builder.load(builder.gep(data, [builder.add(tree, tree.type(plane * TREES))]))
        bits = builder.bitcast(word, _BITS)
        with_bit = builder.add(counts, counts.type([1 << plane] * 64))
        counts = builder.select(bits, with_bit, counts)
    return counts


def _span(builder: Any, data: Any, start: Any) -> Any:
    return builder.load(vector_at(builder, data, start, _SPAN), align=4)


def _increase(builder: Any, data: Any, start: Any, amounts: Any) -> None:
    total = builder.add(_span(builder, data, start), amounts)
    builder.store(total, vector_at(builder, data, start, _SPAN), align=4)


@operation(types.void, _CELLS, types.uint64, _COUNTS)
def add_to(builder: Any, data: Any, start: Any, counts: Any) -> None:
    _increase(builder, data, start, builder.zext(counts, _SPAN))


@operation(types.void, _CELLS, types.uint64, types.uint64)
def add_span(builder: Any, data: Any, target: Any, source: Any) -> None:
    _increase(builder, data, target, _span(builder, data, source))


@operation(types.uint64, _CELLS, types.uint64, types.uint64)
def both_filled(builder: Any, data: Any, first: Any, second: Any) -> Any:
    """A bit for each place at which neither span is zero."""
    spans = (_span(builder, data, start) for start in (first, second))
    filled = (builder.icmp_unsigned("!=", span, _SPAN(None)) for span in spans)
    return builder.bitcast(builder.and_(*filled), ir.IntType(SPAN))


@operation(types.uint64, _CELLS, types.uint64, types.uint64, types.uint64)
def span_product(builder: Any, data: Any, first: Any, second: Any, places: Any) -> Any:
    """The dot product of two spans, over the places that have a bit in `places`."""
    wide, wanted = VectorType(SPAN, 64).llvm, builder.bitcast(places, _BITS)
    masked = builder.select(wanted, _span(builder, data, first), _SPAN(None))
    products = builder.mul(
        builder.zext(masked, wide), builder.zext(_span(builder, data, second), wide)
    )
    kind = ir.FunctionType(wide.element, [wide])
    total = cgutils.get_or_insert_function(
        builder.module, kind, f"llvm.vector.reduce.add.v{SPAN}i64"
    )
    return builder.call(total, [products])
