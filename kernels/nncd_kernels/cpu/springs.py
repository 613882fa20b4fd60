"""Measuring pairs of points, and adding springs to each frame's system."""

import math

import numpy as np

from .. import BONE_ACROSS, PAIR_FREEDOM, SHORTEST, UNSEEN_TOLERANCE, Array, PairSprings, RigidPairs
from .jit import kernel, plain
from .lanes import BYTES, load, registers, root, splat, store


@kernel
def _measure(points: Array, edges: Array, directions: Array, lengths: Array) -> None:
    count, one, shortest = len(edges), splat(points, 1), splat(points, SHORTEST)
    width = -(-count * points.itemsize // BYTES)
    own = registers(4 * width, lengths.ravel()).reshape(4, -1)  # a frame's directions and lengths
    for f in range(np.uint64(len(points))):
        for e in range(np.uint64(count)):
            i, j = np.uint64(edges[e, 0]), np.uint64(edges[e, 1])
            for a in range(3):
                own[a, e] = points[f, a, i] - points[f, a, j]
        for at in range(width):
            x, y, z = load(own, at), load(own, width + at), load(own, 2 * width + at)
            length = root(x * x + y * y + z * z) + shortest
            inverse = one / length
            store(own, at, x * inverse)
            store(own, width + at, y * inverse)
            store(own, 2 * width + at, z * inverse)
            store(own, 3 * width + at, length)
        for a in range(3):
            for e in range(np.uint64(count)):
                directions[f, a, e] = own[a, e]
        for e in range(np.uint64(count)):
            lengths[f, e] = own[3, e]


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
    (frames, axes, _, count), lines = blocks.shape, np.uint64(len(edges))
    own, width = np.empty((axes, count), blocks.dtype), np.uint64(count)
    for f in range(np.uint64(frames)):
        g = f if len(directions) > 1 else np.uint64(0)
        for a in range(np.uint64(axes)):
            x = 0.0 if axes == 1 else sizes[f] * rotations[f, 0, a]
            y = 0.0 if axes == 1 else sizes[f] * rotations[f, 1, a]
            z = sizes[f] if axes == 1 else sizes[f] * rotations[f, 2, a]
            if directions.shape[2] > 1:
                for e in range(width):
                    own[a, e] = (
                        x * directions[g, 0, e] + y * directions[g, 1, e] + z * directions[g, 2, e]
                    )
            else:
                along = x * directions[g, 0, 0] + y * directions[g, 1, 0] + z * directions[g, 2, 0]
                for e in range(width):
                    own[a, e] = along
        for a in range(np.uint64(axes)):
            for b in range(np.uint64(axes)):
                for e in range(width):
                    blocks[f, a, b, e] += stiffness[f, e] * own[a, e] * own[b, e]
            for e in range(np.uint64(0) if lines else width):
                gradient[f, a, e] += own[a, e] * force[f, e]
            for e in range(lines):
                pull = own[a, e] * force[f, e]
                if pull != 0:
                    gradient[f, a, np.uint64(edges[e, 0])] += pull
                    gradient[f, a, np.uint64(edges[e, 1])] -= pull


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
