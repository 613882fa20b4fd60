"""Pairs of points that keep their distance."""

import numpy as np

from .. import (
    BONE_ACROSS,
    PAIR_FREEDOM,
    SHORTEST,
    UNSEEN_TOLERANCE,
    Array,
    PairSprings,
    RigidPairs,
    cuda,
)


def measure_pairs(points: Array, edges: Array) -> tuple[Array, Array]:
    """The (F, 3, E) directions and (F, E) lengths of (E, 2) edges among (F, 3, P) points.

    One launch, with a thread block for each frame.
    `definitions.measure_pairs` gives the arguments.
    """
    cupy, (frames, _, count), pairs = cuda.library(), points.shape, len(edges)
    outputs = (
        cupy.empty((frames, 3, pairs), points.dtype),
        cupy.empty((frames, pairs), points.dtype),
    )
    cuda.launch(
        "measure_pairs", points.dtype, frames, points, edges, count, pairs, SHORTEST, *outputs
    )
    return outputs


def pair_springs(points: Array, zoom: Array, pairs: RigidPairs) -> PairSprings:
    """The springs that `pairs` put on (F, 3, P) points, whose frames have this (F,) zoom.

    Two launches, with a thread block for each frame.
    `definitions.pair_springs` gives the arguments.
    """
    directions, lengths = measure_pairs(points, pairs.edges)
    inputs = directions, lengths, zoom, *pairs[1:], len(pairs.edges), pairs.signs.shape[1]
    outputs, settings = cuda.like(*[lengths] * 4), (PAIR_FREEDOM, UNSEEN_TOLERANCE, BONE_ACROSS)
    cuda.launch("pair_springs", points.dtype, len(points), *inputs, *settings, *outputs)
    return PairSprings(directions, *outputs)


def path_bends(vectors: Array, rotations: Array, depths: Array) -> Array:
    """(F − 2, 9, E): how much bones' paths bend, for each choice between their two depths.

    One launch, with a thread block for each frame.
    `definitions.path_bends` gives the arguments.
    """
    frames, _, count = vectors.shape
    bends = cuda.library().empty((frames - 2, 9, count), vectors.dtype)
    cuda.launch(
        "path_bends", bends.dtype, frames - 2, vectors, rotations, depths, frames, count, bends
    )
    return bends


def chain_margins(single: Array, triple: Array) -> Array:
    """For E chains of F binary states, the (F, E) least cost with a state at 1, less that at 0.

    One launch, with a thread for each chain.
    `definitions.chain_margins` gives the arguments.
    """
    cupy, (frames, chains) = cuda.library(), single.shape
    before = cupy.empty((frames, 4, chains), np.float64)
    margins = cupy.empty_like(single, order="C")
    arguments = single, triple, before, margins, frames, chains
    cuda.launch("chain_margins", single.dtype, -(-chains // cuda.THREADS), *arguments)
    return margins
