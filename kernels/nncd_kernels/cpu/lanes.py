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

from .. import Array
from .jit import helper, kernel

# The features that Numba compiles for, which are also those that it caches by.
_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = get_host_cpu_features() if _CHOSEN is None else _CHOSEN
BYTES = 64 if "+avx512f" in _FEATURES else 32
intrinsic: Any = extending.intrinsic  # it drops the first parameter, which its type does not say


class Lanes(types.Type):
    """One register, or several that each operation treats alike."""

    def __init__(self, dtype: Any, registers: int = 1) -> None:
        self.dtype, self.count = dtype, registers * 8 * BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {registers})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(
    context: Any, builder: Any, signature: Any, arguments: Any, held: Any, by_element: bool
) -> Any:
    """That of an array's register or element, as a pointer to a value of the type `held`."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    unit = context.get_value_type(array_type.dtype if by_element else Lanes(array_type.dtype))
    address = builder.gep(builder.bitcast(array.data, unit.as_pointer()), [arguments[1]])
    return builder.bitcast(address, context.get_value_type(held).as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(cgutils.int32_t, len(order)), order)
    return builder.shuffle_vector(vector, vector, indices)


def _loader(read: int, given: int, by_element: bool = False) -> Any:
    """It reads so many registers of a contiguous array, and repeats them to give so many."""

    @intrinsic
    def loader(_: Any, array: Any, index: Any) -> Any:
        held, lanes = Lanes(array.dtype, read), Lanes(array.dtype, given)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments, held, by_element)
            vector = builder.load(address, align=4)
            return _shuffled(builder, vector, [lane % held.count for lane in range(lanes.count)])

        return lanes(array, types.intp), generate

    return loader


load = _loader(1, 1)  # load(array, index): the `index`-th register's worth of the array
load_four = _loader(4, 4)  # that and the next three
load_repeated = _loader(1, 4)  # that one, four times
load_from = _loader(1, 1, by_element=True)  # a register's worth, from the `index`-th element on


def _storer(by_element: bool) -> Any:
    @intrinsic
    def storer(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            address = _address(context, builder, signature, arguments, value, by_element)
            builder.store(arguments[2], address, align=4)

        return types.none(array, types.intp, value), generate

    return storer


store = _storer(False)  # store(array, index, value): the reverse of `load` and `load_four`
store_from = _storer(True)  # and of `load_from`


def _splatter(count: int) -> Any:
    """It fills each of so many registers with a scalar of its own."""

    def fill(_: Any, like: Any, scalars: Any) -> Any:
        lanes = Lanes(like.dtype, count)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[1]) if count > 1 else arguments[1:]
            vector = ir.Constant(context.get_value_type(lanes), None)
            for lane in range(lanes.count):
                own = values[lane * count // lanes.count]
                vector = builder.insert_element(vector, own, cgutils.int32_t(lane))
            return vector

        return lanes(like, types.UniTuple(like.dtype, count) if count > 1 else like.dtype), generate

    return intrinsic(fill)


splat = _splatter(1)  # splat(like, scalar): it in every lane, in the precision of the array `like`
splat_four = _splatter(4)  # the same, for a tuple of four


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, name = arguments[0].type, f"llvm.sqrt.v{lanes.count}f{lanes.dtype.bitwidth}"
        kind = ir.FunctionType(vector, [vector])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return lanes(lanes), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, count = arguments[0], lanes.count
        while count > 1:
            count //= 2
            order = [(lane + count) % lanes.count for lane in range(lanes.count)]
            vector = builder.fadd(vector, _shuffled(builder, vector, order))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return lanes.dtype(lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the cache line of the `index`-th element near. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, types.uint8, True)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])

    return types.none(array, types.intp), generate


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


@helper
def spare_registers(count: int, like: Any) -> Any:
    """An unset (count, lanes) array in which no register's worth straddles two cache lines."""
    lanes = BYTES // like.itemsize
    spare = np.empty((count + 1) * lanes, like.dtype)
    start = np.int64(BYTES - np.int64(spare.ctypes.data) % BYTES) // like.itemsize
    return spare[start : start + count * lanes].reshape(count, lanes)


@kernel
def registers(count: int, like: Any) -> Any:
    """The same, of zeros."""
    array = spare_registers(count, like)
    for index in range(count):
        store(array, index, splat(like, 0))
    return array


@helper
def gather(rows: Array, first: int, stop: int, target: Array) -> None:
    """Put a row in each lane, from the `first` on. Lanes past `stop` repeat the last row."""
    for lane in range(target.shape[1]):
        row = np.uint64(min(first + lane, stop - 1))
        for i in range(np.uint64(rows.shape[1])):
            target[i, np.uint64(lane)] = rows[row, i]


@helper
def scatter(source: Array, first: int, stop: int, rows: Array) -> None:
    """The reverse of `gather`."""
    for lane in range(np.uint64(min(source.shape[1], stop - first))):
        row = np.uint64(first) + lane
        for i in range(np.uint64(rows.shape[1])):
            rows[row, i] = source[i, lane]
