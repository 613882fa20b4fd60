"""Passes over paths, which are (F, n) complex numbers, NaN where unseen."""

import math

import numpy as np

from ..cpu.jit import kernel


@kernel
def pick_quantiles(ordered: np.ndarray, share: float, picked: np.ndarray) -> None:
    """Write that of each sorted row, without its NaNs; NaN if it has nothing else."""
    for i in range(len(ordered)):
        count = ordered.shape[1]
        while count and math.isnan(ordered[i, count - 1]):
            count -= 1
        picked[i] = ordered[i, int(np.rint(share * (count - 1)))] if count else math.nan


@kernel
def least_columns(values: np.ndarray, columns: np.ndarray) -> None:
    """Write where each row has its least few values. `columns` starts as zeros."""
    few = columns.shape[1]
    least = np.empty(few)
    for i in range(len(values)):
        for k in range(few):
            least[k] = math.inf
        for j in range(np.uint64(values.shape[1])):
            value, k = values[i, j], few - 1
            if value < least[k]:
                while k and least[k - 1] > value:
                    least[k], columns[i, k] = least[k - 1], columns[i, k - 1]
                    k -= 1
                least[k], columns[i, k] = value, j
