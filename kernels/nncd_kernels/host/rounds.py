"""Whole rounds of refinement under the shape prior alone, with an orthographic camera.

On a few columns, the calls between the kernels cost more than the kernels do. So this chains the
CPU kernels without returning to Python, which also lets each start have a core of its own.
"""

import numpy as np

from .. import AXIS_PAIRS, FREE_VARIANCE, Array
from ..cpu.alignment import align_into, body_shapes_into
from ..cpu.frames import solve_alone, tiles_of, unpack_moments
from ..cpu.inverse import invert_alone
from ..cpu.jit import helper, kernel
from ..cpu.moments import blend_into, free_directions_into, project_out_into
from ..cpu.moves import move_into


@helper
def _average(rows: Array, mean: Array) -> None:
    for i in range(np.uint64(len(mean))):
        mean[i] = 0
    for f in range(np.uint64(len(rows))):
        for i in range(np.uint64(len(mean))):
            mean[i] += rows[f, i] * (1 / len(rows))


@helper
def _align(points: Array, rotations: Array, sizes: Array, mean: Array) -> Array:
    """Align the shapes with their mean, in place. It gives their (F, 3P) deviations from it."""
    frames, usual, flat = len(points), 0.0, mean.reshape(-1)
    shapes, aligned = np.empty(points.shape), np.empty(points.shape)
    body_shapes_into(np.int64(0), frames, points, rotations, sizes, shapes)
    _average(shapes.reshape(frames, -1), flat)
    align_into(np.int64(0), frames, shapes, rotations, sizes, mean, (aligned, rotations, sizes))
    rows = aligned.reshape(frames, -1)
    _average(rows, flat)
    for f in range(frames):
        usual += sizes[f] / frames
    for f in range(np.uint64(frames)):
        sizes[f] /= usual
        for i in range(np.uint64(len(flat))):
            rows[f, i] = usual * (rows[f, i] - flat[i])
    for i in range(len(flat)):
        flat[i] *= usual
    return rows


@helper
def _fit(deviations: Array, doubt: Array, floor: float, isotropy: float, prior: tuple) -> Array:
    """Renew the prior's covariance. It gives the shapes' own."""
    (mean, covariance), (frames, size) = prior, deviations.shape
    scatter, free = np.dot(deviations.T, deviations), np.zeros((7, size))
    work = np.empty((size, size))
    for i in range(np.uint64(size)):
        for j in range(np.uint64(size)):
            scatter[i, j] *= 1 / frames
            work[i, j] = scatter[i, j] + doubt[i, j]
    free_directions_into(mean.reshape(-1), free)
    project_out_into(free, work, np.float64(0), covariance)
    blend_into(covariance, isotropy, floor / mean.shape[1], work)
    project_out_into(free, work, np.float64(FREE_VARIANCE), covariance)
    return scatter


@helper
def _systems(rotations: Array, pulls: Array, precision: Array) -> tuple[Array, Array, Array]:
    """The mixes, tiles and gradients of the frames' systems in their depths."""
    frames, count = len(rotations), len(precision) // 3
    mix, right = np.empty((frames, len(AXIS_PAIRS))), np.empty((frames, count))
    basis = np.empty((len(AXIS_PAIRS), count, count))
    for m, (a, b) in enumerate(AXIS_PAIRS):
        for f in range(frames):
            mix[f, m] = rotations[f, 2, a] * rotations[f, 2, b]
        for p in range(count):
            for q in range(p + 1):
                other = precision[b * count + p, a * count + q] * (a != b)
                basis[m, p, q] = precision[a * count + p, b * count + q] + other
    for f in range(frames):
        x, y, z = rotations[f, 2, 0], rotations[f, 2, 1], rotations[f, 2, 2]
        for p in range(count):
            right[f, p] = x * pulls[f, p] + y * pulls[f, count + p] + z * pulls[f, 2 * count + p]
    return mix, tiles_of(basis), right


@helper
def _solve(systems: tuple, doubt: Array, is_full: bool) -> tuple[Array, float]:
    """The (F, P) moves; and if `is_full`, a new `doubt` and the Hessians' mean log-determinant."""
    mix, tiles, right = systems
    (frames, count), logdet = right.shape, 0.0
    moves, logdets, none = np.empty(right.shape), np.zeros(frames), np.zeros((frames, 0))
    inputs = mix, tiles, np.zeros(right.shape), none, np.zeros((0, 2), np.int64), right
    outputs = moves, logdets, np.empty((frames * is_full, count)), np.empty((0, count, count))
    sums, _ = solve_alone(np.int64(0), frames, np.int64(1), inputs, outputs, frames < 0)
    moments = np.empty((len(sums), count, count))
    unpack_moments(sums, moments)
    for m in range(len(moments)):
        a, b = AXIS_PAIRS[m]
        for p in range(count):
            for q in range(count):
                moment = moments[m, p, q] * (1 / frames)
                doubt[a * count + p, b * count + q] = doubt[b * count + p, a * count + q] = moment
    for f in range(frames):
        logdet += logdets[f] / frames
    return moves, logdet


@kernel
def plain_rounds(
    estimate: tuple[Array, ...], prior: tuple[Array, ...], rounds: Array, scores: Array
) -> None:
    """Align, fit the prior and step the depths, once for each row of `rounds`, all in place.

    estimate: (F, 3, P) points, their (F, 3, 3) rotations and (F,) sizes; the posterior's (3P, 3P)
        covariance; and the (F, P) depths after the last step, without its momentum.
    prior: room for the last round's (3, P) mean and (3P, 3P) covariance.
    rounds: (n, 5). The floor and isotropy; how often to align; the momentum; and whether to renew
        the posterior.
    scores: room for (n, 2). A shape's mean negative log-likelihood before the step, and if the
        posterior is renewed, the mean log-determinant of a frame's Hessian.
    """
    (points, rotations, sizes, doubt, previous), (mean, covariance) = estimate, prior
    frames, _, count = points.shape
    precision, deviations = np.empty(covariance.shape), np.empty((0, 0))
    for index in range(len(rounds)):
        floor, isotropy, alignments, momentum, is_full = rounds[index]
        for _ in range(int(alignments)):
            deviations = _align(points, rotations, sizes, mean)
        scatter = _fit(deviations, doubt, floor, isotropy, prior)
        surprise = invert_alone(covariance, precision) / 2
        for i in range(np.uint64(3 * count)):
            for j in range(np.uint64(3 * count)):
                surprise += scatter[i, j] * precision[i, j] / 2
        systems = _systems(rotations, np.dot(deviations, precision), precision)
        moves, scores[index, 1] = _solve(systems, doubt, is_full != 0)
        scores[index, 0] = surprise
        move_into(
            (points, rotations, sizes, moves.reshape(frames, 1, count)), np.float64(0), points
        )
        for f in range(np.uint64(frames)):
            for p in range(np.uint64(count)):
                depth = points[f, 2, p]
                points[f, 2, p], previous[f, p] = depth + momentum * (depth - previous[f, p]), depth
