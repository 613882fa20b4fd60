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
def centred_rows(parts: np.ndarray, mean: np.ndarray, rows: np.ndarray, seen: np.ndarray) -> bool:
    """Write (2F, n) rows about a mean, zero where unseen, and (F, n) ones where seen.

    `parts` are the paths as (F, 2n) real numbers. Returns whether all are seen.
    """
    frames, total, two = np.uint64(len(parts)), 0.0, np.uint64(2)
    for f in range(frames):
        u, v = mean[f, 0], mean[frames + f, 0]
        for p in range(np.uint64(rows.shape[1])):
            x, y = parts[f, two * p] - u, parts[f, two * p + np.uint64(1)] - v
            own = abs(x) + abs(y) < math.inf
            rows[f, p], rows[frames + f, p] = x if own else 0.0, y if own else 0.0
            seen[f, p] = 1.0 if own else 0.0
            total += seen[f, p]
    return total == seen.size


@kernel
def squared_misses(rows: np.ndarray, fitted: np.ndarray, seen: np.ndarray, rms: np.ndarray) -> None:
    """Replace `seen` by the squared distances between two sets of rows, NaN where unseen.

    `rms` gets each path's root mean square of them.
    """
    frames, count = np.uint64(len(seen)), np.uint64(len(rms))
    sums, counts = np.zeros(len(rms)), np.zeros(len(rms))
    for f in range(frames):
        for p in range(count):
            x, y = rows[f, p] - fitted[f, p], rows[frames + f, p] - fitted[frames + f, p]
            sums[p] += seen[f, p] * (x * x + y * y)
            counts[p] += seen[f, p]
            seen[f, p] = x * x + y * y if seen[f, p] else math.nan
    for p in range(count):
        rms[p] = math.sqrt(sums[p] / max(counts[p], 1.0))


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
