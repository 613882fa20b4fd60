"""Checks that `solve` and `complete` share."""

from numbers import Integral
from typing import Any

import array_api_compat as compat
import numpy as np

from nncd_kernels import Array

from ._backend import Backend, backend_of, to_host
from ._errors import InputError, SolverError, TooLargeError


def is_lazy(array: Any) -> bool:
    return compat.is_dask_array(array)


def as_array(
    name: str, values: Any, kinds: tuple[str, ...] = ("integral", "real floating")
) -> Array:
    """`values` as an array in its own library, with a dtype of one of these kinds."""
    if hasattr(values, "data_vars"):
        raise InputError(f"{name} is an xarray Dataset; give one of its variables")
    values = given = values.data if hasattr(values, "dims") else values  # xarray wraps an array
    be = backend_of(values)
    if not is_lazy(values):
        try:
            if isinstance(values, np.ma.MaskedArray):
                values = np.where(values.mask, False if "bool" in kinds else np.nan, values.data)
            values = be.asarray(values)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} is not an array of numbers: {error}") from error
    if getattr(values.dtype, "kind", "f") not in "biuf" or not be.xp.isdtype(values.dtype, kinds):
        held = type(given).__name__ if values.dtype == object and not values.ndim else values.dtype
        raise InputError(f"{name} must hold real numbers, not {held}")
    return values


def host_array(name: str, values: Any) -> np.ndarray:
    """`as_array`, on the host."""
    return to_host(as_array(name, values))


def computed(array: Array) -> Array:
    return array.compute() if is_lazy(array) else array


def shaped(name: str, values: Any, shape: tuple[int | str, ...]) -> Array:
    """`as_array`, of this shape. A letter stands for any size."""
    array = as_array(name, values, ("bool", "integral", "real floating"))
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(a != b for a, b in sizes if not isinstance(a, str)):
        wanted = ", ".join(map(str, shape)) + "," * (len(shape) == 1)
        raise InputError(f"{name} must have shape ({wanted}), not {tuple(array.shape)}")
    return array


def as_mask(mask: Any) -> Array:
    return as_array("mask", mask, ("bool", "integral", "real floating"))


def binary(mask: Array) -> Array:
    """The mask as booleans."""
    xp = backend_of(mask).xp
    if mask.dtype == xp.bool:
        return mask
    other = (mask != 0) & (mask != 1)
    if bool(xp.any(other)):
        raise InputError(
            f"mask must be binary, but holds {float(mask[other][0]):g}; "
            "detector scores go in confidence="
        )
    return mask == 1


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {name} {value!r}: use {', '.join(map(repr, choices))}")


def check_type(name: str, value: Any, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__} or None, not {value!r}")


def check_integer(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")


def check_memory(be: Backend, needed: float, what: str) -> float:
    """The bytes that would be left over."""
    left = be.allowance()
    if left is not None and needed > left.bytes:
        raise TooLargeError(
            f"{what} needs about {needed / 1e9:.1f} GB, and {left.cause} allows "
            f"{left.bytes / 1e9:.1f} GB"
        )
    return np.inf if left is None else left.bytes - needed


def check_finite(stage: str, array: Array) -> None:
    xp = backend_of(array).xp
    if not bool(xp.all(xp.isfinite(array))):
        raise SolverError(f"{stage} gave numbers that are not finite")


def float_type(be: Backend, like: Array, asked: Any = None) -> Any:
    """The dtype of results: the one asked for, else float32 for float32 input, else float64."""
    if asked is None:
        return be.xp.float32 if like.dtype == backend_of(like).xp.float32 else be.xp.float64
    for name in ("float32", "float64"):
        if asked is getattr(be.xp, name) or getattr(asked, "__name__", str(asked)) == name:
            return getattr(be.xp, name)
    raise InputError(f"dtype must be float32 or float64, not {asked!r}")
