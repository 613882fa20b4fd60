"""Assemble, invert and summarise each frame's system without leaving the cache."""

from functools import lru_cache

import numpy as np

from .. import Array, FrameSolutions, FrameSystems
from ..threads import thread_map
from .inverse import log_product, packed, sweep, unpack, workspace
from .jit import kernel, plain
from .lanes import BYTES, load, registers, splat, store, total

_PART_FLOPS = 1e7  # parts depend on the problem alone, so sums round alike on any number of cores


@kernel
def _add_blocks(lower: Array, lane: int, own: Array, links: Array, edges: Array) -> None:
    axes, points = own.shape[1:]
    for a in range(axes):
        for b in range(a + 1):
            row, column = a * points, b * points
            for p in range(points):
                lower[packed(row + p, column + p), lane] += own[a, b, p]
            for e in range(len(edges)):
                i, j, link = edges[e, 0], edges[e, 1], links[a, b, e]
                lower[packed(row + i, column + i), lane] += link
                lower[packed(row + j, column + j), lane] += link
                lower[packed(row + i, column + j), lane] -= link
                if a != b:
                    lower[packed(row + j, column + i), lane] -= link


@kernel
def _multiply(lower: Array, vector: Array, product: Array) -> None:
    """The inverse that a swept triangle stands for, times a vector."""
    for i in range(len(vector)):
        row, entry = packed(i, 0), load(vector, i)
        value = splat(lower, 0) - load(lower, row + i) * entry
        for j in range(i):
            element = load(lower, row + j)
            value -= element * load(vector, j)
            store(product, j, load(product, j) - element * entry)
        store(product, i, value)


@kernel
def _solve(start: int, stop: int, inputs: tuple[Array, ...], outputs: tuple[Array, ...]) -> Array:
    mix, basis, own, links, edges, right = inputs
    solutions, own_inverse, logdets, inverses = outputs
    (axes, points), (entries, terms), n = own.shape[2:], basis.shape, right.shape[1]
    lower, work, pivots = workspace(n, right)
    lanes = lower.shape[1]
    weights, vector, product = registers(terms, mix), registers(n, mix), registers(n, mix)
    sums = registers(terms * entries, mix)
    for first in range(start, stop, lanes):
        for lane in range(lanes):
            f = min(first + lane, stop - 1)
            for m in range(terms):
                weights[m, lane] = mix[f, m]
            for i in range(n):
                vector[i, lane] = right[f, i]
        for t in range(np.uint64(entries)):
            value = load(weights, 0) * splat(lower, basis[t, 0])
            for m in range(np.uint64(1), np.uint64(terms)):
                value += load(weights, m) * splat(lower, basis[t, m])
            store(lower, t, value)
        for lane in range(lanes):
            f = min(first + lane, stop - 1)
            _add_blocks(lower, lane, own[f], links[f], edges)
        sweep(lower, n, work, pivots)
        _multiply(lower, vector, product)
        for lane in range(lanes):
            f = first + lane
            if f >= stop:
                weights[:, lane] = 0
                continue
            logdets[f] = log_product(pivots, lane)
            for i in range(n):
                solutions[f, i] = product[i, lane]
            for a in range(axes):
                for b in range(axes):
                    for p in range(points):
                        own_inverse[f, a, b, p] = -lower[
                            packed(a * points + p, b * points + p), lane
                        ]
            if len(inverses):
                unpack(lower, lane, inverses[f])
        for m in range(terms):
            weight, at = load(weights, m), m * entries
            for t in range(entries):
                store(sums, at + t, load(sums, at + t) - weight * load(lower, t))
    moments = np.empty((terms, n, n), mix.dtype)
    for m in range(terms):
        for i in range(n):
            for j in range(i + 1):
                moments[m, i, j] = moments[m, j, i] = total(load(sums, m * entries + packed(i, j)))
    return moments


@lru_cache(maxsize=16)
def _triangle(n: int) -> Array:
    return np.flatnonzero(np.tri(n))


def solve_frames(systems: FrameSystems, right: Array, keep: bool = False) -> FrameSolutions:
    """Solve H_f x_f = right[f], (F, c, P), and summarise the inverses; `keep` returns them too.

    One frame in each SIMD lane. The sums round alike on any number of threads.
    `definitions.solve_frames` gives the arguments.
    """
    frames, n, dtype = len(right), systems.basis.shape[1], right.dtype
    basis = systems.basis.reshape(-1, n * n).T[_triangle(n)]
    inputs = (systems.mix, basis, *systems[2:], right.reshape(frames, n))
    inputs = (*plain(*inputs),)
    outputs = tuple(
        np.empty(shape, dtype)
        for shape in [(frames, n), systems.point_blocks.shape, frames, (frames * keep, n, n)]
    )
    lanes = BYTES // dtype.itemsize
    groups = -(-frames // lanes)
    parts = min(groups, 2 * int(frames * n * n * (n + 30) / _PART_FLOPS / 2) or 1, 16)
    cuts = [min(frames, groups * part // parts * lanes) for part in range(parts + 1)]
    moments = thread_map(lambda i: _solve(cuts[i], cuts[i + 1], inputs, outputs), range(parts))
    return FrameSolutions(outputs[0].reshape(right.shape), outputs[1], sum(moments), *outputs[2:])
