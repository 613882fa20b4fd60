"""Assemble, solve and summarise each frame's system, with one frame in each SIMD lane."""

from itertools import pairwise

import numpy as np

from .. import Array, Chains, FrameSolutions, FrameSystems
from ..threads import thread_map
from .chained import conjugate_gradients, stacked
from .cholesky import either, factorise, invert, log_determinant, place, solve, tiled, unpack
from .jit import helper, kernel, plain
from .lanes import (
    BYTES,
    gather,
    load,
    load_four,
    load_repeated,
    registers,
    scatter,
    spare_registers,
    splat,
    splat_four,
    store,
    total,
)

_PART_FLOPS = 1e7  # parts depend on the problem alone, so sums round alike on any number of cores
_MOST_PARTS = 16
_SUMMED = 8  # groups of inverses whose lanes are added up together


@kernel
def tiles_of(basis: Array) -> Array:
    """(tiles, M, 16): the basis in the order of a factor's registers."""
    terms, n = basis.shape[:2]
    tiles = np.zeros((place(tiled(n), 0) // 16, terms, 16), basis.dtype)
    for m in range(np.uint64(terms)):
        for i in range(n):
            for j in range(i + 1):
                at = np.uint64(place(i, j))
                tiles[at >> np.uint64(4), m, at & np.uint64(15)] = basis[m, i, j]
    return tiles


@helper
def _spread(tiles: Array, t: int, m: int, i: int) -> Array:
    return splat_four(
        tiles, (tiles[t, m, i], tiles[t, m, i + 1], tiles[t, m, i + 2], tiles[t, m, i + 3])
    )


@helper
def _mix(tiles: Array, weights: Array, first: int, lower: Array) -> None:
    for t in range(np.uint64(len(tiles))):
        a = b = c = d = splat_four(lower, (0, 0, 0, 0))
        for m in range(np.uint64(tiles.shape[1])):
            weight = load_repeated(weights, first + np.int64(m))
            a, b = a + weight * _spread(tiles, t, m, 0), b + weight * _spread(tiles, t, m, 4)
            c, d = c + weight * _spread(tiles, t, m, 8), d + weight * _spread(tiles, t, m, 12)
        at = 16 * np.int64(t)
        store(lower, at, a)
        store(lower, at + 4, b)
        store(lower, at + 8, c)
        store(lower, at + 12, d)


@helper
def _add(lower: Array, i: int, j: int, value: Array) -> None:
    store(lower, either(i, j), load(lower, either(i, j)) + value)


@helper
def _add_blocks(lower: Array, axes: int, own: Array, links: Array, edges: Array) -> None:
    points, count = len(own) // axes**2, len(edges)
    for a in range(axes):
        for b in range(a + 1):
            row, column, block = a * points, b * points, a * axes + b
            for p in range(points):
                _add(lower, row + p, column + p, load(own, block * points + p))
            for e in range(count):
                i, j, link = edges[e, 0], edges[e, 1], load(links, block * count + e)
                _add(lower, row + i, column + i, link)
                _add(lower, row + j, column + j, link)
                _add(lower, row + i, column + j, splat(lower, 0) - link)
                if a != b:
                    _add(lower, row + j, column + i, splat(lower, 0) - link)


@helper
def _sum_moments(inverses: Array, weights: Array, groups: int, sums: Array) -> None:
    """Add the first `groups` of inverses to the (M, registers) sums, with each of their weights."""
    (terms, entries), four = sums.shape, registers(4, sums[0])
    for at in range(0, entries, 4):
        for m in range(terms):
            value = splat_four(sums, (0, 0, 0, 0))
            for g in range(groups):
                weight = load_repeated(weights, g * terms + m)
                value += weight * load_four(inverses, g * entries + at)
            store(four, 0, value)
            for k in range(4):
                sums[np.uint64(m), np.uint64(at + k)] += total(load(four, k))


@helper
def _point_blocks(inverse: Array, axes: int, own: Array) -> None:
    points = len(own) // axes**2
    for a in range(axes):
        for b in range(axes):
            for p in range(points):
                value = load(inverse, either(a * points + p, b * points + p))
                store(own, (a * axes + b) * points + p, value)


@helper
def solve_alone(
    start: int, stop: int, axes: int, inputs: tuple, outputs: tuple, kept: bool
) -> tuple[Array, Array]:
    """Some frames' (M, registers) moments, and any factors `kept`. Empty outputs are skipped."""
    mix, tiles, point_blocks, edge_blocks, edges, right = inputs
    solutions, logdets, inverse_blocks, whole = outputs
    like, n, terms, entries = logdets, right.shape[1], mix.shape[1], 16 * len(tiles)
    lanes, summarised = BYTES // like.itemsize, len(inverse_blocks) > 0
    groups, vector = -(-(stop - start) // lanes), registers(tiled(n), like)
    factors = spare_registers(entries * (groups if kept else 1), like)
    inverses = spare_registers(entries * min(_SUMMED, groups) * summarised, like)
    upper, weights = spare_registers(entries, like), registers(_SUMMED * terms, like)
    own, links = registers(point_blocks.shape[1], like), registers(edge_blocks.shape[1], like)
    sums = np.zeros((terms * summarised, entries), like.dtype)
    for g in range(groups):
        first, slot, at = start + g * lanes, g % _SUMMED, g * entries * kept
        lower, used = factors[at : at + entries], min(lanes, stop - first)
        gather(mix, first, stop, weights[slot * terms :])
        gather(point_blocks, first, stop, own)
        gather(edge_blocks, first, stop, links)
        gather(right, first, stop, vector)
        _mix(tiles, weights, slot * terms, lower)
        _add_blocks(lower, axes, own, links, edges)
        factorise(lower, n)
        solve(lower, n, vector)
        scatter(vector, first, stop, solutions)
        if not summarised:
            continue
        inverse = inverses[slot * entries : (slot + 1) * entries]
        invert(lower, n, upper, inverse)
        _point_blocks(inverse, axes, own)
        scatter(own, first, stop, inverse_blocks)
        for lane in range(used):
            logdets[first + lane] = log_determinant(lower, n, lane)
            if len(whole):
                unpack(inverse, lane, whole[first + lane])
        for m in range(terms):
            for lane in range(used, lanes):
                weights[slot * terms + m, lane] = 0
        if slot + 1 == _SUMMED or g + 1 == groups:
            _sum_moments(inverses, weights, slot + 1, sums)
    return sums, factors


@kernel
def _solve(start: int, stop: int, axes: int, inputs: tuple, outputs: tuple, chains: tuple) -> Array:
    sums, factors = solve_alone(start, stop, axes, inputs, outputs, chains[0] > 0)
    if chains[0]:
        conjugate_gradients(factors, chains, start, stop, inputs[5], outputs[0])
    return sums


@kernel
def unpack_moments(sums: Array, moments: Array) -> None:
    for m in range(len(sums)):
        unpack(sums[m].reshape(-1, 1), 0, moments[m])


def _cuts(frames: int, n: int, itemsize: int, summarised: bool) -> list[int]:
    """The bounds of the parts that threads share, in whole groups of lanes."""
    lanes, flops = BYTES // itemsize, frames * n * n * (n + 30) / (1 if summarised else 2)
    groups = -(-frames // lanes)
    parts = max(1, min(groups, 2 * int(flops / _PART_FLOPS / 2), _MOST_PARTS))
    return [min(frames, groups * part // parts * lanes) for part in range(parts + 1)]


def _run(
    systems: FrameSystems, right: Array, summarised: bool, keep: bool, chains: Chains | None
) -> FrameSolutions:
    (frames, axes, _), n, dtype = right.shape, systems.basis.shape[1], right.dtype
    mix, basis, *blocks, edges, flat = plain(*systems, right.reshape(frames, n))
    own, links = (block.reshape(frames, block.size // max(frames, 1)) for block in blocks)
    inputs = mix, tiles_of(basis), own, links, edges, flat
    shapes = flat.shape, frames, (frames * summarised, own.shape[1]), (frames * keep, n, n)
    outputs, joins = (*(np.empty(shape, dtype) for shape in shapes),), stacked(chains, dtype)
    parts = list(pairwise(chains.cuts if chains else _cuts(frames, n, dtype.itemsize, summarised)))
    sums = thread_map(lambda part: _solve(*part, axes, inputs, outputs, joins), parts)
    moments = np.empty((len(basis) * summarised, n, n), dtype)
    unpack_moments(sum(sums[1:], sums[0]), moments)
    solutions, logdets, point_blocks, inverses = outputs
    point_blocks = point_blocks.reshape(len(point_blocks), *systems.point_blocks.shape[1:])
    return FrameSolutions(solutions.reshape(right.shape), point_blocks, moments, logdets, inverses)


def solve_frames(
    systems: FrameSystems, right: Array, keep: bool = False, chains: Chains | None = None
) -> FrameSolutions:
    """Solve H_f x_f = right[f], (F, c, P), and summarise the inverses; `keep` returns them too.

    One frame in each SIMD lane, and with `chains` a window on each thread. The sums round alike on
    any number of threads.
    `definitions.solve_frames` gives the arguments.
    """
    return _run(systems, right, True, keep, chains)


def frame_solutions(systems: FrameSystems, right: Array, chains: Chains | None = None) -> Array:
    """The (F, c, P) solutions of `solve_frames` alone.

    It forms no inverse, and so takes a third of the arithmetic.
    `definitions.frame_solutions` gives the arguments.
    """
    return _run(systems, right, False, False, chains).solutions
