"""Matching points by name, whatever their order, letter case and separators."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .._errors import InputError

type Names = tuple[str, ...] | None

_SHOWN = 5  # names in a message


def key(name: str) -> str:
    return re.sub(r"[\s_.\-]", "", str(name)).casefold()


def keys(names: Sequence[str]) -> list[str]:
    """Each name as it is compared. Those that would be confused keep their spelling."""
    counts = Counter(map(key, names))
    found = [key(name) if counts[key(name)] == 1 else str(name) for name in names]
    if twice := [name for name, count in Counter(found).items() if count > 1]:
        raise InputError(f"points are matched by name, and several are named {listed(twice)}")
    return found


def listed(names: Sequence[str | int]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(map(repr, names[:_SHOWN])) + more


def places(names: Names, count: int, known: Names, known_count: int) -> np.ndarray:
    """Where each of some points is among a model's. Without names on both sides, order counts."""
    if names is not None and len(names) != count:
        raise InputError(f"there are {len(names)} names for {count} points")
    if names is None or known is None:
        if count != known_count:
            raise InputError(
                f"there are {count} points where the model has {known_count}; give the same "
                "points in the same order, with NaN for any that are missing, or name them all"
            )
        return np.arange(count)
    index = {name: place for place, name in enumerate(keys(known))}
    if strange := [name for name, own in zip(names, keys(names), strict=True) if own not in index]:
        raise InputError(
            f"this is another skeleton: the model has no {listed(strange)}; "
            f"its points are {listed(known)}"
        )
    return np.array([index[name] for name in keys(names)])
