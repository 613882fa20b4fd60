"""Measuring pairs of points, and adding springs to each frame's system."""

import math

import numpy as np

from .. import BONE_ACROSS, PAIR_FREEDOM, SHORTEST, UNSEEN_TOLERANCE, Array, PairSprings, RigidPairs
from .jit import kernel, plain


@kernel
def _measure(points: Array, edges: Array, directions: Array, lengths: Array) -> None:
    for f in range(len(points)):
        own, x, y, z = points[f], directions[f, 0], directions[f, 1], directions[f, 2]
        for e in range(len(edges)):
            i, j = np.uint64(edges[e, 0]), np.uint64(edges[e, 1])
            x[e], y[e], z[e] = own[0, i] - own[0, j], own[1, i] - own[1, j], own[2, i] - own[2, j]
        row = lengths[f]
        for e in range(len(row)):
            row[e] = math.sqrt(x[e] * x[e] + y[e] * y[e] + z[e] * z[e]) + SHORTEST
        for e in range(len(row)):
            inverse = 1 / row[e]
            x[e], y[e], z[e] = x[e] * inverse, y[e] * inverse, z[e] * inverse


def measure_pairs(points: Array, edges: Array) -> tuple[Array, Array]:
    """The (F, 3, E) directions and (F, E) lengths of (E, 2) edges among (F, 3, P) points.

    One pass on one thread.
    `definitions.measure_pairs` gives the arguments.
    """
    directions = np.empty((len(points), 3, len(edges)), points.dtype)
    lengths = np.empty((len(points), len(edges)), points.dtype)
    _measure(*plain(points, edges), directions, lengths)
    return directions, lengths


@kernel
def _strain(directions: Array, measured: Array, zoom: Array, pairs: tuple, out: Array) -> None:
    lengths, tolerances, strengths, seen, signs = pairs
    stiffness, force, depth_stiffness, depth_force = out[0], out[1], out[2], out[3]
    for f in range(len(zoom)):
        for e in range(len(lengths)):
            excess = measured[f, e] - lengths[e] * zoom[f]
            width = PAIR_FREEDOM * (tolerances[e] * zoom[f]) ** 2
            own = (PAIR_FREEDOM + 1) * strengths[e] / (width + excess * excess)
            stiffness[f, e], force[f, e], depth_force[f, e] = own, own * excess, 0
            across = 1 - directions[f, 2, e] ** 2
            depth_stiffness[f, e] = max(own * excess, 0.0) / measured[f, e] * across
        for e in range(signs.shape[1]):
            length, wanted = measured[f, e], lengths[e] * zoom[f]
            excess, width = length - wanted, PAIR_FREEDOM * (UNSEEN_TOLERANCE * wanted) ** 2
            stiffness[f, e] = PAIR_FREEDOM * (1 - seen[f, e]) / (width + excess * excess)
            force[f, e], slack = stiffness[f, e] * excess, tolerances[e] * zoom[f] * wanted
            image = length**2 * (directions[f, 0, e] ** 2 + directions[f, 1, e] ** 2)
            squared = max(wanted**2 - image, 0.0)
            variance = slack**2 / (squared + BONE_ACROSS * slack)
            depth_stiffness[f, e] = seen[f, e] / (variance + (1 - signs[f, e] ** 2) * squared)
            miss = length * directions[f, 2, e] - signs[f, e] * math.sqrt(squared)
            depth_force[f, e] = depth_stiffness[f, e] * miss


def pair_springs(points: Array, zoom: Array, pairs: RigidPairs) -> PairSprings:
    """The springs that `pairs` put on (F, 3, P) points, whose frames have this (F,) zoom.

    Two passes on one thread.
    `definitions.pair_springs` gives the arguments.
    """
    directions, lengths = measure_pairs(points, pairs.edges)
    out = np.empty((4, *lengths.shape), points.dtype)
    _strain(directions, lengths, *plain(zoom), (*plain(*pairs[1:]),), out)
    return PairSprings(directions, *out)


@kernel
def _add_springs(blocks: Array, gradient: Array, inputs: tuple[Array, ...], edges: Array) -> None:
    rotations, sizes, directions, stiffness, force = inputs
    frames, axes, _, count = blocks.shape
    own, stride = np.empty((axes, count), blocks.dtype), np.uint64(directions.shape[2] > 1)
    for f in range(frames):
        d = directions[f % len(directions)]
        for a in range(axes):
            x, y, z = rotations[f, 0, a], rotations[f, 1, a], rotations[f, 2, a]
            if axes == 1:
                x, y, z = 0.0, 0.0, 1.0
            for e in range(count):
                at = np.uint64(e) * stride
                own[a, e] = sizes[f] * (x * d[0, at] + y * d[1, at] + z * d[2, at])
            for b in range(a + 1):
                for e in range(count):
                    blocks[f, a, b, e] += stiffness[f, e] * own[a, e] * own[b, e]
            for b in range(a):
                for e in range(count):
                    blocks[f, b, a, e] += stiffness[f, e] * own[a, e] * own[b, e]
            for e in range(count if len(edges) == 0 else 0):
                gradient[f, a, e] += own[a, e] * force[f, e]
            for e in range(len(edges)):
                gradient[f, a, np.uint64(edges[e, 0])] += own[a, e] * force[f, e]
                gradient[f, a, np.uint64(edges[e, 1])] -= own[a, e] * force[f, e]


def add_springs(
    blocks: Array,
    gradient: Array,
    rotations: Array,
    sizes: Array,
    directions: Array,
    stiffness: Array,
    force: Array,
    edges: Array | None,
) -> tuple[Array, Array]:
    """The (F, c, c, E) Hessian blocks and (F, c, P) gradient, with those of some springs added.

    One pass on one thread.
    `definitions.add_springs` gives the arguments.
    """
    outputs = np.array(blocks, order="C"), np.array(gradient, order="C")
    inputs = (*plain(rotations, sizes, directions, stiffness, force),)
    _add_springs(*outputs, inputs, *plain(np.empty((0, 2), np.int64) if edges is None else edges))
    return outputs
