"""Frames that chains join."""

import numpy as np

from .. import (
    LEAST_PRODUCT,
    Array,
    Chains,
    cuda,
)


def multiply_banded(bands: Array, rows: Array, shift: float) -> Array:
    """(B − shift I) times (F, n) rows, for a symmetric B with B[f, f + lag] = bands[lag, f].

    One launch, with a thread block for each row.
    `definitions.multiply_banded` gives the arguments.
    """
    (mixed,), counts = cuda.like(rows), (len(bands), *rows.shape)
    cuda.launch("multiply_banded", rows.dtype, len(rows), bands, rows, float(shift), *counts, mixed)
    return mixed


def conjugate_gradients(chains: Chains, inverses: Array, right: Array) -> Array:
    """Each window's moves. A step takes a launch for each link, and two more."""
    cupy, (frames, axes, points), dtype = cuda.library(), right.shape, right.dtype
    cuts, size = cupy.asarray(chains.cuts, np.int64), axes * points
    views = right if chains.views is None else cupy.ascontiguousarray(chains.views)
    vectors = cupy.empty((6, *right.shape), dtype)
    sums = cupy.empty((chains.steps + 2, frames), np.float64)
    for step in range(chains.steps + 1):
        shared = cuts, frames, size, step, LEAST_PRODUCT, vectors
        cuda.launch("chain_advance", dtype, frames, inverses, right, *shared, sums)
        if step == chains.steps:
            break
        cuda.launch("chain_turn", dtype, frames, sums, *shared)
        for bands, metric, reader, core, share in chains.links:
            work = cupy.empty((frames, 6 * points + 2 * len(core)), dtype)
            link = bands, metric, reader, core, float(share), views, cuts, len(bands), len(core)
            cuda.launch("chain_pull", dtype, frames, *link, *right.shape, work, vectors, sums)
    return vectors[0]
