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


def operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `build(builder, *values)` callable from kernels. An array comes as its data pointer."""

    def define(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            plain = [
                cgutils.create_struct_proxy(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(parameters, values, strict=True)
            ]
            outcome = build(builder, *plain)
            return context.get_dummy_value() if result is types.void else outcome

        typed = result(*parameters), generate
        by_count = [
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
        ]
        return intrinsic(by_count[len(parameters) - 1])

    return define


def vector_at(builder: Any, data: Any, index: Any, vector: Any) -> Any:
    """A pointer to the vector that starts at an array's element."""
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _prefetch(builder: Any, data: Any, index: Any) -> None:
    number, pointer = ir.IntType(32), builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, number(0), number(3), number(1)])


# Start to load an element that will be needed soon. Any index is harmless.
prefetch16 = operation(types.void, types.uint16[::1], types.uint64)(_prefetch)
prefetch32 = operation(types.void, types.uint32[::1], types.uint64)(_prefetch)


@operation(types.uint64, types.uint64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))
