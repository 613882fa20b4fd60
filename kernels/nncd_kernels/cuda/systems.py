"""Assembling and solving small positive definite systems, and moving each frame's points."""

import numpy as np

from .. import (
    LONGEST_STEP,
    NEAREST,
    Array,
    Chains,
    FrameSolutions,
    FrameSystems,
    cuda,
    definitions,
)
from .chained import conjugate_gradients


def add_springs(
    blocks: Array,
    gradient: Array,
    rotations: Array,
    sizes: Array,
    directions: Array,
    stiffness: Array,
    force: Array,
    edges: Array | None,
) -> tuple[Array, ...]:
    """The (F, c, c, E) Hessian blocks and (F, c, P) gradient, with those of some springs added.

    One launch, with a thread block for each frame.
    `definitions.add_springs` gives the arguments.
    """
    outputs, inputs = cuda.like(blocks, gradient), (rotations, sizes, directions, stiffness, force)
    graph = (cuda.library().empty(1, np.int64), 0) if edges is None else (edges, 1)
    counts = *directions.shape[::2], *gradient.shape[1:], blocks.shape[3]
    cuda.launch(
        "add_springs", sizes.dtype, len(sizes), blocks, gradient, *inputs, *graph, *counts, *outputs
    )
    return tuple(outputs)


def _invert_in_place(matrices: Array) -> tuple[Array, Array]:
    cupy, (count, size, _) = cuda.library(), matrices.shape
    factors = cupy.empty((count, cuda.PANEL, size), matrices.dtype)
    logdets = cupy.empty(count, matrices.dtype)
    cuda.launch("invert_positive", matrices.dtype, count, matrices, factors, logdets, size)
    return matrices, logdets


def invert_positive(matrices: Array) -> tuple[Array, Array]:
    """Inverses and (B,) log-determinants of (B, n, n) symmetric positive definite matrices.

    One launch, with a thread block for each matrix.
    `definitions.invert_positive` gives the arguments.
    """
    return _invert_in_place(cuda.fresh(matrices))


def _inverted(systems: FrameSystems) -> tuple[Array, Array]:
    frames, axes, _, points = systems.point_blocks.shape
    flat = cuda.library().ascontiguousarray(
        systems.mix @ systems.basis.reshape(len(systems.basis), -1)
    )
    matrices = flat.reshape(frames, axes * points, axes * points)
    sizes = axes, points, len(systems.edges)
    cuda.launch("add_blocks", flat.dtype, frames, matrices, *systems[2:], *sizes)
    return _invert_in_place(matrices)


def solve_frames(
    systems: FrameSystems, right: Array, keep: bool = False, chains: Chains | None = None
) -> FrameSolutions:
    """Solve H_f x_f = right[f], (F, c, P), and summarise the inverses; `keep` returns them too.

    Launches with a thread block for each frame, between CuPy's matrix products.
    `definitions.solve_frames` gives the arguments.
    """
    return definitions.summarise(
        systems, right, *_inverted(systems), keep, chains, conjugate_gradients
    )


def frame_solutions(systems: FrameSystems, right: Array, chains: Chains | None = None) -> Array:
    """The (F, c, P) solutions of `solve_frames` alone.

    The same launches, without the summaries.
    `definitions.frame_solutions` gives the arguments.
    """
    return definitions.solutions_by(_inverted(systems)[0], right, chains, conjugate_gradients)


def solve_packed(packed: Array, ridge: Array, right: Array, spread: float) -> tuple[Array, Array]:
    """The (k, n) solutions of n systems whose matrices are packed columns; and their moments.

    The launch of `invert_positive`, between CuPy's own operations.
    `definitions.solve_packed` gives the arguments.
    """
    return definitions.solve_unpacked(packed, ridge, right, spread, invert_positive)


def move_points(
    points: Array,
    rotations: Array,
    sizes: Array,
    moves: Array,
    blocks: Array | None,
    inverse_focal: float,
) -> tuple[Array, ...]:
    """(F, 3, P) points less (F, c, P) moves, and the (F, P) variances of their depths and images.

    One launch, with a thread block for each frame.
    `definitions.move_points` gives the arguments.
    """
    outputs = cuda.like(points, points[:, 0], points[:, 0])
    known = (cuda.library().empty(1, points.dtype), 0) if blocks is None else (blocks, 1)
    inputs = points, rotations, sizes, moves, *known, *moves.shape[1:], float(inverse_focal)
    cuda.launch("move_points", points.dtype, len(points), *inputs, LONGEST_STEP, NEAREST, *outputs)
    return tuple(outputs)
