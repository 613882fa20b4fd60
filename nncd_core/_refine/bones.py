"""What rigid pairs say about depth.

A soft pair pulls its length towards its mean. A bone fixes its depth difference by Pythagoras,
up to a sign, which the shape prior and the smoothness of the bone's path choose together.
"""

from typing import NamedTuple

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import quantile
from .pairs import Pairs, both_ends, differences

_UNSEEN_TOLERANCE = 0.005
_FREEDOM = 4.0  # of every Student-t distribution here


class Pulls(NamedTuple):
    """A quadratic model of each pair's energy in its camera-frame vector d, about the present d.

    Its Hessian is along · u uᵀ + in_depth · e_z e_zᵀ and its gradient force · u + lift · e_z.
    """

    directions: Array  # u, (F, 3, E)
    along: Array  # the rest are (F, E)
    force: Array
    in_depth: Array
    lift: Array


def _pythagoras(vectors: Array, lengths: Array, tolerances: Array) -> tuple[Array, Array]:
    """The size of each depth difference, and its variance, which is largest across the view."""
    xp = backend_of(vectors).xp
    squared = xp.maximum(lengths**2 - vectors[:, 0, :] ** 2 - vectors[:, 1, :] ** 2, 0.0)
    return xp.sqrt(squared), (tolerances * lengths) ** 2 / (squared + 0.7 * tolerances * lengths)


def choose_signs(
    pairs: Pairs, points: Array, turns: Array, variances: Array, ordered: bool
) -> Array:
    """The (F, bones) expected signs, within ±1, of the bones' depth differences.

    `points` is what the shape prior predicts without the bones, and `variances` how far its depth
    differences can be trusted.
    """
    be, frames = backend_of(points), points.shape[0]
    xp = be.xp

    def signs(bones: slice) -> Array:
        vectors = differences(points, pairs.incidence[:, bones]) / pairs.zoom[:, None, None]
        predicted, trust = vectors[:, 2, :], 2 * variances[bones]
        size, own = _pythagoras(vectors, pairs.lengths[bones], pairs.tolerances[bones])
        width = _FREEDOM * (trust + own)
        odds = (width + (size + predicted) ** 2) / (width + (size - predicted) ** 2)
        single = (_FREEDOM + 1) / 2 * xp.log(odds)
        if not ordered:
            return xp.tanh(single / 2)
        flat = turns[:, :2, :].mT @ vectors[:, :2, :]
        paths = [
            flat
            + turns[:, 2, :, None]
            * ((sign * size * trust + predicted * own) / (trust + own))[:, None, :]
            for sign in (1, -1)
        ]

        def bend(before: Array, now: Array, after: Array) -> Array:
            return xp.sum((before[:-2, ...] - 2 * now[1:-1, ...] + after[2:, ...]) ** 2, axis=1)

        likeliest = xp.where((predicted > 0)[:, None, :], *paths)
        usual = quantile(bend(likeliest, likeliest, likeliest), 0.5, axis=0) / 2 + 1e-14
        bends = xp.stack([bend(a, b, c) for a in paths for b in paths for c in paths], axis=1)
        triple = (_FREEDOM + 3) / 2 * xp.log1p(bends / (_FREEDOM * usual))
        # The prior errs alike in neighbouring frames, so each frame's vote counts for less.
        return xp.tanh(be.kernels.chain_margins(0.3 * single, triple) / 2)

    chosen = be.zeros((frames, pairs.bones))
    for bones in be.slices(pairs.bones, 64 * frames):
        chosen[:, bones] = signs(bones)
    return chosen


def pulls(pairs: Pairs, points: Array, window: slice, signs: Array, seen: Array) -> Pulls:
    """The pairs' energy about the points of a window of frames, in the units of those points."""
    xp, zoom, count = backend_of(points).xp, pairs.zoom[window, None], pairs.bones
    vectors = differences(points, pairs.incidence)
    depths = vectors[:, 2, :]
    lengths = xp.sqrt(vectors[:, 0, :] ** 2 + vectors[:, 1, :] ** 2 + depths**2) + 1e-12
    wanted, tolerances = pairs.lengths * zoom, pairs.tolerances * zoom
    excess = lengths - wanted
    along = pairs.strengths * (_FREEDOM + 1) / (_FREEDOM * tolerances**2 + excess**2)
    force, directions = along * excess, vectors / lengths[:, None, :]
    in_depth = xp.maximum(force, 0.0) / lengths * (1 - directions[:, 2, :] ** 2)
    lift = xp.zeros_like(force)
    if count:
        signs = signs[window, :]
        size, own = _pythagoras(vectors[..., :count], wanted[:, :count], tolerances[:, :count])
        stiffness = 1 / (own + (1 - signs**2) * size**2)
        # Pythagoras needs both ends. Without them, a bone is a soft pair.
        exact = both_ends(seen[window, :], pairs.incidence[:, :count])
        in_depth[:, :count] = exact * stiffness
        lift[:, :count] = exact * stiffness * (depths[:, :count] - signs * size)
        along[:, :count] = (1 - exact) / (
            (_UNSEEN_TOLERANCE * wanted[:, :count]) ** 2 + excess[:, :count] ** 2 / _FREEDOM
        )
        force[:, :count] = along[:, :count] * excess[:, :count]
    return Pulls(directions, along, force, in_depth, lift)
