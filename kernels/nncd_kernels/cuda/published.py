"""The kernels of the two published methods."""

import numpy as np

from .. import (
    POLAR_RANK_EPSILONS,
    POLAR_STEPS,
    Adam,
    Array,
    LossWeights,
    cuda,
)

_MOST_BLOCKS = 256  # of a pass in which each block first reads all frames; enough to fill a GPU


def project_rows(blocks: Array) -> Array:
    """The nearest matrix with orthonormal rows to each (F, 2, 3) block.

    One launch, with a thread for each block.
    `definitions.project_rows` gives the arguments.
    """
    projected, count, epsilon = cuda.fresh(blocks), len(blocks), float(np.finfo(blocks.dtype).eps)
    limits = epsilon, POLAR_RANK_EPSILONS * epsilon, POLAR_STEPS
    cuda.launch("project_rows", blocks.dtype, -(-count // cuda.THREADS), projected, count, *limits)
    return projected


def gradient_step(
    shapes: Array, rotations: Array, tracks: Array, weights: Array | None, step: float
) -> tuple[Array, Array]:
    """S − step Rᵀ(M ⊙ (RS − W)) as (F, 3, P), and the (F,) weighted squared residuals at S.

    One launch, with a thread block for each frame.
    `definitions.gradient_step` gives the arguments.
    """
    cupy, (frames, _, points) = cuda.library(), shapes.shape
    outputs = cupy.empty(shapes.shape, shapes.dtype), cupy.empty(frames, shapes.dtype)
    rotations, tracks = (array.astype(shapes.dtype, copy=False) for array in (rotations, tracks))
    weighted = (shapes, 0) if weights is None else (weights.astype(shapes.dtype, copy=False), 1)
    inputs = shapes, rotations, tracks, *weighted, points, float(step)
    cuda.launch("gradient_step", shapes.dtype, frames, *inputs, *outputs)
    return outputs


def accelerate(
    stepped: Array, previous: Array, squares: Array, costs: Array, last: Array, restart: bool
) -> tuple[Array, Array]:
    """FISTA's extrapolation from `previous` through `stepped`, and the next objective and t.

    One launch, so that the restart is decided on the device.
    `definitions.accelerate` gives the arguments.
    """
    costs, last = (array.astype(np.float64, copy=False) for array in (costs, last))
    (ahead, following), blocks = (
        cuda.like(stepped, last),
        min(-(-stepped.size // cuda.THREADS), _MOST_BLOCKS),
    )
    counts = int(restart), len(squares), len(costs), stepped.size, blocks
    inputs = stepped, previous, squares, costs, last, *counts
    cuda.launch("accelerate", stepped.dtype, blocks, *inputs, ahead, following)
    return ahead, following


def descend_triplets(motion: Array, triplets: Array, weights: LossWeights, adam: Adam) -> Array:
    """The (K, n, 3) triplets after Adam has fitted each to the (F, 2, n) motion factor.

    One launch for all steps, with a thread block for each triplet.
    `definitions.descend_triplets` gives the arguments.
    """
    cupy, (frames, _, columns), count = cuda.library(), motion.shape, len(triplets)
    fitted, rows = cuda.fresh(triplets), cupy.empty((count, 6, frames), motion.dtype)
    moments = cupy.zeros((count, 3, 3 * columns), motion.dtype)
    arrays = motion.transpose(2, 1, 0), fitted, rows, moments
    settings = *map(float, weights), int(adam.steps), *map(float, adam[1:])
    cuda.launch("descend_triplets", motion.dtype, count, *arrays, frames, columns, *settings)
    return fitted


def pool(totals: Array, shrink: Array, thresholds: Array, slack: float) -> Array:
    """The non-increasing vector z of the unified penalty, by pooling adjacent violators.

    One launch of one thread block, so that the spectrum stays on the device.
    `definitions.pool` gives the arguments.
    """
    cupy, count = cuda.library(), len(totals)
    work, pooled = cupy.empty((4, count + 1), np.float64), cupy.empty(count, totals.dtype)
    cuda.launch(
        "pool", totals.dtype, 1, totals, shrink, thresholds, float(slack), count, work, pooled
    )
    return pooled
