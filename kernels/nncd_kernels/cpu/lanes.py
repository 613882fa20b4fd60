"""A SIMD register as a Numba value, for kernels that work on several frames at once.

Numba vectorises only innermost loops, which leaves running sums in memory. With these they
stay in registers. LLVM lowers the vector type to whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

from .jit import kernel

# The features that Numba compiles for, which are also those that it caches by.
_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN
BYTES = 64 if "+avx512f" in _FEATURES else 32
intrinsic: Any = extending.intrinsic  # it drops the first parameter, which its type does not say


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    vector = context.get_value_type(Lanes(array_type.dtype))
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The `index`-th register's worth of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `load`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.none(array, types.intp, value), generate


@intrinsic
def splat(_: Any, like: Any, scalar: Any) -> Any:
    """`scalar` in every lane, in the precision of the array `like`."""
    lanes = Lanes(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(context.get_value_type(lanes), None)
        for lane in range(lanes.count):
            vector = builder.insert_element(vector, arguments[1], cgutils.int32_t(lane))
        return vector

    return lanes(like, like.dtype), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, count = arguments[0], lanes.count
        while count > 1:
            count //= 2
            order = [(lane + count) % lanes.count for lane in range(lanes.count)]
            shift = ir.Constant(ir.VectorType(cgutils.int32_t, lanes.count), order)
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, shift))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return lanes.dtype(lanes), generate


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return left(left, right), generate

    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, Lanes) and left == right else None

    for symbol in operators:
        overload(symbol)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)


@kernel
def registers(count: int, like: Any) -> Any:
    """A (count, lanes) array of zeros in which no register's worth straddles two cache lines."""
    lanes = BYTES // like.itemsize
    spare = np.zeros((count + 1) * lanes, like.dtype)
    start = np.int64(BYTES - np.int64(spare.ctypes.data) % BYTES) // like.itemsize
    return spare[start : start + count * lanes].reshape(count, lanes)
