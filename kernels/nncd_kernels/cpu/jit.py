"""Compiling the CPU kernels."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import njit

from .. import Array

# Reordered sums let loops vectorise. Infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial function that releases the GIL, cached on disk where that is writable."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same, for one that only kernels call. It compiles sooner, and is cached within them."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return njit(**options)(function)


def plain(*arrays: Array) -> Iterator[Array]:
    """The arrays as contiguous and writable ones, since each other layout would compile anew."""
    return (a if a.flags.carray else np.array(a, order="C") for a in arrays)
