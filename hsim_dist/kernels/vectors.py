"""What it takes to give kernels vector types that stay in registers.

The operations are LLVM's own, so each processor gets the widest instructions that it has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, bits: int) -> None:
        super().__init__(f"Vector{count}x{bits}")
        self.count, self.bits = count, bits

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.IntType(self.bits), self.count)


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def operation(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `build(builder, *values)` callable from kernels.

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
    """A count below 2 ** 52 as a float. Most processors cannot vectorize the plain conversion."""
    offset = ir.DoubleType()(2.0**52)
    with_offset = builder.or_(count, builder.bitcast(offset, count.type))
    return builder.fsub(builder.bitcast(with_offset, offset.type), offset)


@operation(types.uint64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))
