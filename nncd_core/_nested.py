"""Replacing the arrays in a nest of tuples, dicts, dataclasses and partial functions."""

from collections.abc import Callable
from copy import copy
from dataclasses import is_dataclass
from functools import partial
from types import MethodType
from typing import Any

import numpy as np


def _is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.generic | type)


def map_arrays(function: Callable[[Any], Any], nest: Any) -> Any:
    """The nest with `function` of each array. What it shared stays shared, and caches stay."""
    done: dict[int, tuple[Any, Any]] = {}

    def visit(value: Any) -> Any:
        if id(value) not in done:
            done[id(value)] = value, rebuilt(value)  # the first keeps its id from being reused
        return done[id(value)][1]

    def rebuilt(value: Any) -> Any:
        if _is_array(value):
            return function(value)
        if isinstance(value, tuple | list):
            return getattr(value, "_make", type(value))(map(visit, value))
        if isinstance(value, dict):
            return {key: visit(item) for key, item in value.items()}
        if isinstance(value, partial):
            return partial(visit(value.func), *visit(value.args), **visit(value.keywords))
        if isinstance(value, MethodType):
            return MethodType(value.__func__, visit(value.__self__))
        if is_dataclass(value) and not isinstance(value, type):
            twin = copy(value)
            vars(twin).update(visit(vars(value)))
            return twin
        return value

    return visit(nest)
