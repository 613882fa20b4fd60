"""Pool adjacent violators for the unified penalty, in O(n log n)."""

import math

import numpy as np

from .. import Array
from .jit import helper, kernel


@helper
def _value(
    start: int, stop: int, total: float, shrunk: Array, thresholds: Array, slack: float
) -> float:
    """The best k is the first whose quotient is at most the next threshold."""
    count, total = slack * (stop - start), total - shrunk[start]
    low, high = 0 if slack else 1, stop - start
    while low < high:
        k = (low + high) // 2
        if (total + shrunk[start + k]) / (count + k) <= thresholds[start + k]:
            high = k
        else:
            low = k + 1
    quotient = (total + shrunk[start + low]) / (count + low)
    return max(thresholds[start + low - 1] if low else -math.inf, quotient)


@kernel
def _pool(totals: Array, shrunk: Array, thresholds: Array, slack: float, pooled: Array) -> None:
    starts, sums = np.empty(len(totals) + 1, np.int64), np.empty(len(totals))
    values, blocks = np.empty(len(totals)), 0
    for index in range(len(totals)):
        start, total = index, totals[index]
        value = _value(start, index + 1, total, shrunk, thresholds, slack)
        while blocks and values[blocks - 1] < value:
            blocks -= 1
            start, total = starts[blocks], total + sums[blocks]
            value = _value(start, index + 1, total, shrunk, thresholds, slack)
        starts[blocks], sums[blocks], values[blocks] = start, total, value
        blocks += 1
    starts[blocks] = len(totals)
    for block in range(blocks):
        pooled[starts[block] : starts[block + 1]] = values[block]


def pool(totals: Array, shrink: Array, thresholds: Array, slack: float) -> Array:
    """The non-increasing vector z of the unified penalty, by pooling adjacent violators.

    O(n log n), in float64. One thread.
    `definitions.pool` gives the arguments.
    """
    pooled = np.empty(len(totals))
    shrunk = np.cumulative_sum(shrink, dtype=np.float64, include_initial=True)
    _pool(np.array(totals, float), shrunk, np.array(thresholds, float), float(slack), pooled)
    return pooled.astype(totals.dtype, copy=False)
