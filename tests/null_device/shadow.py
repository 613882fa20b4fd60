"""Giving CuPy's results their values, by making each call again in NumPy on the same memory."""

import inspect
import operator
import re
import threading
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import array_api_compat.cupy
import array_api_compat.numpy
import cupy
import numpy as np

from nncd_kernels import cpu, cuda, definitions

from . import driver

differences = []  # calls whose results have another shape, type or aliasing than NumPy's

_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor".split()  # noqa: SIM905
_PLAIN = "matmul lt le gt ge eq ne neg invert abs getitem".split()  # noqa: SIM905
_thread = threading.local()


def _on_host(value):
    """NumPy's view of the same memory, throughout any nest of tuples, lists and dicts."""
    if isinstance(value, cupy.ndarray):
        if not value.size:
            return np.empty(value.shape, value.dtype)
        layout = {"shape": value.shape, "strides": value.strides, "typestr": value.dtype.str}
        interface = layout | {"data": (value.data.ptr, False), "version": 3}
        return np.asarray(SimpleNamespace(owner=value, __array_interface__=interface))
    if isinstance(value, dict):
        return {key: _on_host(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(_on_host, value))
    return None if isinstance(value, cupy.cuda.Device) else value


def _leaves(nest):
    return [x for item in nest for x in _leaves(item)] if isinstance(nest, tuple | list) else [nest]


@contextmanager
def _inside_cupy(size=0):
    """CuPy's own calls are left alone. If it asks the device how many are true, it gets `size`."""
    _thread.inside, driver.variable("small_read").value = True, size
    try:
        yield
    finally:
        _thread.inside, driver.variable("small_read").value = False, -1


def _selected(name, arguments):
    """How many entries a boolean index, or `nonzero`, selects."""
    masks = [a for a in _leaves(arguments[1:]) if isinstance(a, np.ndarray) and a.dtype == bool]
    if name == "nonzero" or (name == "getitem" and masks):
        return np.count_nonzero((masks or arguments)[0])
    return 0


def _supply(name, result, expected, inputs):
    own, is_scalar = _on_host(result), not isinstance(expected, np.ndarray)
    expected = np.asarray(expected)
    if (own.shape, own.dtype) != (expected.shape, expected.dtype):
        differences.append(f"{name}: {own.dtype}{own.shape}, not {expected.dtype}{expected.shape}")
    is_view, should_be = (any(np.may_share_memory(a, b) for b in inputs) for a in (own, expected))
    if is_view != should_be and not is_scalar:
        differences.append(f"{name}: a view in {'CuPy' if is_view else 'NumPy'} only")
    if not is_view:
        own[...] = expected


def _shadowed(name, function, twin, in_place=False):
    def call(*arguments, **keywords):
        if getattr(_thread, "inside", False):
            return function(*arguments, **keywords)
        hosted, named = _on_host(arguments), _on_host(keywords)
        before = hosted[0].copy() if in_place else None
        expected = None if in_place else twin(*hosted, **named)
        with _inside_cupy(_selected(name, hosted)):
            result = function(*arguments, **keywords)
        if in_place:  # a plain copy may really have been made
            hosted[0][...] = before
            twin(*hosted, **named)
            return result
        inputs = [_on_host(a) for a in _leaves(arguments) if isinstance(a, cupy.ndarray)]
        for own, wanted in zip(_leaves(result), _leaves(expected), strict=True):
            if isinstance(own, cupy.ndarray):
                _supply(name, own, wanted, inputs)
        return result

    return call


def _shadow_arrays():
    def shadow(method, twin, in_place=False):
        own = _shadowed(method.strip("_"), getattr(cupy.ndarray, method), twin, in_place)
        setattr(cupy.ndarray, method, own)

    for name in _ARITHMETIC + _PLAIN:
        shadow(f"__{name}__", getattr(operator, f"__{name}__"))
    for name in _ARITHMETIC:
        shadow(f"__r{name}__", getattr(np.ndarray, f"__r{name}__"))
        shadow(f"__i{name}__", getattr(operator, f"__i{name}__"), in_place=True)
    shadow("__setitem__", operator.setitem, in_place=True)
    for name in ("astype", "copy", "reshape", "transpose"):
        shadow(name, getattr(np.ndarray, name))
    read = cupy.ndarray.get

    def get(array, *arguments, **keywords):
        if getattr(_thread, "inside", False):
            return read(array, *arguments, **keywords)
        with _inside_cupy():
            read(array, *arguments, **keywords)
        return _on_host(array).copy()

    cupy.ndarray.get = get
    for kind in (bool, int, float):
        setattr(cupy.ndarray, f"__{kind.__name__}__", lambda array, kind=kind: kind(array.get()))


def _shadow_functions(module, twins, names):
    for name in names:
        own = getattr(module, name, None)
        if callable(own) and not inspect.isclass(own) and hasattr(twins, name):
            setattr(module, name, _shadowed(name, own, getattr(twins, name)))


def _checking(compile_kernel):
    """A raw kernel reads its arguments blindly, so each is compared with its declaration."""

    @cache
    def kernel(name, dtype):
        types = {"real": dtype, "double": np.float64, "whole": np.int64}
        signature = re.search(rf"void {name}\(([^)]*)", cuda.source(name))[1]
        declared = [
            (types[kind], bool(star))
            for kind, star in re.findall(r"(\w+)(\*?) \w+(?:,|$)", signature)
        ]

        def launch(grid, block, arguments):
            assert [(a.dtype, isinstance(a, cupy.ndarray)) for a in arguments] == declared, name
            compile_kernel(name, dtype)(grid, block, arguments)

        return launch

    return kernel


def install():
    _shadow_arrays()
    own, twins = array_api_compat.cupy, array_api_compat.numpy
    for module, twin in ((own, twins), (own.linalg, twins.linalg), (own.fft, twins.fft)):
        names = {name for name in dir(module) if name[0] != "_"} - {"finfo", "iinfo", "isdtype"}
        _shadow_functions(module, twin, names)
    _shadow_functions(cupy, np, ["asarray"])
    _shadow_functions(cuda, cpu, set(cpu.__all__) - {"place_mixtures"})
    _shadow_functions(cuda, definitions, ["place_mixtures"])  # both leave their `room` alone
    cuda._kernel = _checking(cuda._kernel)
