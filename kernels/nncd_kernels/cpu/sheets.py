"""The energy of a sheet and its quadratic model, in one pass over each frame's edges."""

import math

import numpy as np

from .. import LEAST_STIFFNESS, Array, SheetModel, SheetNet
from ..threads import split
from .jit import helper, kernel, plain

_EDGE_FLOPS = 500  # about what the time for an edge would buy


@helper
def _bends(rays: Array, distances: Array, bending: Array, points: Array, bends: Array) -> None:
    count = np.uint64(len(distances))
    for a in range(3):
        for p in range(count):
            points[a, p] = rays[a, p] * distances[p]
    for p in range(count):
        x = y = z = 0.0
        for q in range(count):
            x += bending[p, q] * points[0, q]
            y += bending[p, q] * points[1, q]
            z += bending[p, q] * points[2, q]
        bends[p] = x * points[0, p] + y * points[1, p] + z * points[2, p]


@kernel
def _frames(start: int, stop: int, net: tuple, inputs: tuple, loss: tuple, out: tuple) -> None:
    """It leaves each edge's logarithm to NumPy, which takes many at once."""
    (rays, angles, weights, edges, bending), (ranges, lengths, pushes) = net, inputs
    (width, slack), (rests, squares, counted, gradient, diagonal, blocks) = loss, out
    count, lines = np.uint64(ranges.shape[1]), np.uint64(len(edges))
    at_points, at_edges = np.empty((5, ranges.shape[1])), np.empty((7, len(edges)))
    distances, bends, first, second, chords = (
        at_points[3],
        at_points[4],
        at_edges[4],
        at_edges[5],
        at_edges[6],
    )
    for f in range(start, stop):
        wanted, rest = lengths[f % len(lengths)], 0.0
        for p in range(count):
            distances[p] = math.exp(ranges[f, p])
        _bends(rays[f], distances, bending, at_points, bends)
        for p in range(count):
            rest += bends[p] / 2 - pushes[f, p] * ranges[f, p]
        rests[f] = rest
        for e in range(lines):
            first[e], second[e] = (
                distances[np.uint64(edges[e, 0])],
                distances[np.uint64(edges[e, 1])],
            )
        for e in range(lines):
            chords[e] = math.sqrt((first[e] - second[e]) ** 2 + angles[f, e] * first[e] * second[e])
        for e in range(lines):
            excess = chords[e] - wanted[e]
            squares[f, e] = excess * excess * (1 / width**2)
            counted[f, e] = weights[f, e] * (1.0 if excess > 0 else slack)
        if not len(gradient):
            continue
        for e in range(lines):
            i, j, chord, inverse = first[e], second[e], chords[e], 1 / chords[e]
            excess, rise, shared = (
                chord - wanted[e],
                (i - j) * inverse,
                angles[f, e] * i * j * inverse / 2,
            )
            stiffness = counted[f, e] / (1 + squares[f, e])
            force, by_first, by_second = stiffness * excess, shared + rise * i, shared - rise * j
            if (slack < LEAST_STIFFNESS) & (excess <= 0):
                stiffness = LEAST_STIFFNESS * weights[f, e]
            tension = max(force, 0.0) * 2 * shared * i * j * inverse * inverse
            blocks[f, e] = tension - stiffness * by_first * by_second
            at_edges[0, e], at_edges[1, e] = force * by_first, force * by_second
            at_edges[2, e], at_edges[3, e] = (
                stiffness * chord * by_first,
                stiffness * chord * by_second,
            )
        for p in range(count):
            gradient[f, p], diagonal[f, p] = bends[p] - pushes[f, p], pushes[f, p]
        for e in range(lines):
            for end in range(2):
                gradient[f, np.uint64(edges[e, end])] += at_edges[end, e]
                diagonal[f, np.uint64(edges[e, end])] += at_edges[2 + end, e]


def _run(
    net: SheetNet, inputs: tuple[Array, ...], width: float, slack: float, modelled: bool
) -> SheetModel:
    (frames, count), lines, dtype = inputs[0].shape, len(net.edges), inputs[0].dtype
    rests, (squares, counted) = np.empty(frames, dtype), np.empty((2, frames, lines), dtype)
    model = [np.empty((frames * modelled, size), dtype) for size in (count, count, lines)]
    arguments = (*plain(*net),), (*plain(*inputs),), (float(width), float(slack))

    def work(start: int, stop: int) -> None:
        _frames(start, stop, *arguments, (rests, squares, counted, *model))
        logarithms = np.log1p(squares[start:stop], out=squares[start:stop])
        rests[start:stop] += width**2 / 2 * np.vecdot(counted[start:stop], logarithms)

    split(work, frames, _EDGE_FLOPS * frames * lines)
    return SheetModel(rests, *model)


def sheet_energies(
    net: SheetNet, ranges: Array, lengths: Array, pushes: Array, width: float, slack: float
) -> Array:
    """The (F,) energies of (F, L) logarithms of ranges, for (F or 1, E) lengths and (F, L) pushes.

    The frames are shared among the cores.
    `definitions.sheet_energies` gives the arguments.
    """
    return _run(net, (ranges, lengths, pushes), width, slack, False).energies


def sheet_model(
    net: SheetNet, ranges: Array, lengths: Array, pushes: Array, width: float, slack: float
) -> SheetModel:
    """`sheet_energies`, their gradients, and the edges' and pushes' parts of their Hessians.

    The frames are shared among the cores.
    `definitions.sheet_model` gives the arguments.
    """
    return _run(net, (ranges, lengths, pushes), width, slack, True)
