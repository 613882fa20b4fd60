"""The camera stage: a rank-3K factorisation, corrected by factor-side triplets.

Tracks here are complete and centred, with shape (F, 2, P).
"""

import math

import numpy as np

from nncd_kernels import Adam, Array, LossWeights
from nncd_kernels.definitions import triplet_gradient, triplet_loss

from ._backend import backend_of
from ._checks import shaped
from ._linalg import eigen, left_singular, spaced
from .options import PUBLISHED_STEPS, CameraOptions

_ROUNDING = 1e-6  # singular values below this share of the largest are rounding error
_UNIT_ROWS = LossWeights(length=0.5, skew=2.0, unit=2.0)  # ‖Ω Ωᵀ − I‖²
_UNIT_FRAMES = 256  # enough to fix the eighteen unknowns of the first triplet
_UNIT_STARTS = 8
_UNIT_RIDGE = 1e-4  # a deforming subject leaves part of the linear problem open
UNIT_MODES = 6  # of the tracks, among which cameras of unit length are sought
MAX_RANK = 13
NEWTON_STEPS = 40  # at most; the standard sequences need about eight
_FIRST_DAMPING = 1e-4  # about the loss's curvature along the valleys in which Adam is slow
_SETTLED = 1e-6  # a step that lowers the loss by less than this share is the last


def factorise(tracks: Array) -> tuple[Array, Array]:
    """W's spectrum up to its numerical rank n, and its left vectors times √F as (F, 2, n)."""
    xp, frames = backend_of(tracks).xp, tracks.shape[0]
    spectrum, left = left_singular(xp.reshape(tracks, (2 * frames, -1)))
    rank = int(xp.count_nonzero(spectrum > _ROUNDING * spectrum[0]))
    return spectrum[:rank], math.sqrt(frames) * xp.reshape(left[:, :rank], (frames, 2, rank))


def choose_rank(spectrum: Array, most: int = MAX_RANK) -> int:
    """The smallest K whose 3K modes leave under a thousandth of the tracks unexplained.

    A quarter of the modes stay unused: with all of them, a flat shape fits the loss exactly.
    """
    xp = backend_of(spectrum).xp
    energy = xp.cumulative_sum(spectrum**2)
    modes = int(xp.count_nonzero(energy < (1 - 1e-6) * energy[-1])) + 1
    return max(1, min(-(-modes // 3), spectrum.shape[0] // 4, most))


def _linear_triplet(basis: np.ndarray) -> np.ndarray:
    """Unit cameras are linear in G Gᵀ. This is the leading factor G of its least-squares fit."""
    (frames, _, count), x, y = basis.shape, basis[:, 0, :, None], basis[:, 1, :, None]
    rows = np.concat([x * x.mT, y * y.mT, (x * y.mT + y * x.mT) / math.sqrt(2)])
    rows = rows.reshape(3 * frames, -1)
    normal = rows.T @ rows + _UNIT_RIDGE * frames * np.eye(count**2)
    square = np.linalg.solve(normal, rows[: 2 * frames].sum(axis=0)).reshape(count, count)
    spectrum, axes = eigen(square)
    return (axes * spectrum) @ np.eye(count, 3)


def unit_triplet(basis: Array, rng: np.random.Generator) -> Array:
    """The (n, 3) triplet that brings the blocks of an (F, 2, n) basis nearest to unit cameras."""
    be = backend_of(basis)
    xp = be.xp
    basis = xp.take(basis, spaced(basis.shape[0], _UNIT_FRAMES, basis), axis=0)
    starts = 0.3 * rng.standard_normal((_UNIT_STARTS, basis.shape[2], 3))
    starts[0] = 0.8 * np.eye(basis.shape[2], 3)  # right for a nearly rigid object
    starts[1] = _linear_triplet(be.host(basis))
    basis, starts = xp.astype(basis, xp.float32), be.asarray(starts, xp.float32)
    fitted = be.kernels.descend_triplets(basis, starts, _UNIT_ROWS, Adam(400, 0.03))
    best = _best(basis, fitted, _UNIT_ROWS)[None, ...]
    return xp.astype(
        be.kernels.descend_triplets(basis, best, _UNIT_ROWS, Adam(200, 0.003))[0, ...], xp.float64
    )


def _best(motion: Array, triplets: Array, weights: LossWeights) -> Array:
    xp = backend_of(motion).xp
    index = xp.argmin(triplet_loss(motion, triplets, weights), keepdims=True)
    return xp.take(triplets, index, axis=0)[0, ...]


def _finish(
    motion: np.ndarray, triplet: np.ndarray, weights: LossWeights, steps: int
) -> np.ndarray:
    """The (n, 3) triplet after Levenberg–Marquardt steps on its loss, which never raise it.

    The problem is small and each step branches, so this runs on the host.
    """
    frames, damping = len(motion), _FIRST_DAMPING
    loss = triplet_loss(motion, triplet[None], weights)[0]
    for _ in range(steps):
        blocks = motion @ triplet
        gg, hh, gh, hg = (  # the derivative of each product of rows g and h, by its first factor
            (motion[:, i, :, None] * blocks[:, j, None, :]).reshape(frames, -1)
            for i, j in ((0, 0), (1, 1), (0, 1), (1, 0))
        )
        gap, skew, size = 2 * (gg - hh), gh + hg, np.mean(gg + hh, axis=0)
        curvature = (weights.length * (gap.T @ gap) + weights.skew * (skew.T @ skew)) / frames
        curvature += weights.scale * np.outer(size, size)
        curvature += (weights.trace + damping) * np.eye(triplet.size)
        slope = triplet_gradient(motion, triplet[None], weights).ravel() / 2
        trial = triplet - np.linalg.solve(curvature, slope).reshape(triplet.shape)
        tried = triplet_loss(motion, trial[None], weights)[0]
        if abs(loss - tried) <= _SETTLED * loss:
            break
        if tried < loss:
            triplet, loss, damping = trial, tried, max(damping / 5, _SETTLED * _FIRST_DAMPING)
        else:
            damping *= 10
    return triplet


def corrected_blocks(
    spectrum: Array,
    basis: Array,
    rank: int,
    options: CameraOptions,
    rng: np.random.Generator,
    most_frames: int | None = None,
    newton_steps: int = 0,
    unit: Array | None = None,
) -> Array:
    """The (F, 2, 3) blocks Ω of the triplet with the least orthonormality residual (Eq. 5 to 9).

    With `most_frames`, the triplets are fitted to that many frames, evenly spread. `unit` is the
    `unit_triplet` of the first `UNIT_MODES` modes, if that is at hand.
    """
    be = backend_of(basis)
    xp, columns = be.xp, min(3 * rank, spectrum.shape[0])
    gains = 3 * xp.sqrt(spectrum[:columns] / spectrum[0])
    motion = basis[..., :columns] * gains
    # From a random start the loss often settles on a flat shape, so all start near unit cameras.
    leading = min(UNIT_MODES, columns)
    starts = be.asarray(1e-3 * rng.standard_normal((rank, columns, 3)))
    if unit is None or unit.shape[0] != leading:
        unit = unit_triplet(basis[..., :leading], rng)
    starts[:, :leading, :] += unit / gains[:leading, None]
    weights = LossWeights(
        length=options.orthonormality_weight / rank,
        skew=options.orthonormality_weight / rank,
        scale=options.scale_weight / rank,
        target=options.scale_target,
        trace=options.trace_weight / rank,
    )
    steps = PUBLISHED_STEPS if options.steps is None else options.steps
    adam = Adam(steps, options.learning_rate, options.beta1, options.beta2, options.epsilon)
    fitted = xp.take(
        motion, spaced(motion.shape[0], most_frames or motion.shape[0], motion), axis=0
    )
    single = xp.astype(fitted, xp.float32), xp.astype(starts, xp.float32)
    triplets = xp.astype(be.kernels.descend_triplets(*single, weights, adam), xp.float64)
    best = _best(fitted, triplets, LossWeights(length=1.0, skew=1.0))
    if newton_steps:
        best = be.asarray(_finish(be.host(fitted), be.host(best), weights, newton_steps))
    return motion @ best


def rigid_shape(rotations: Array, tracks: Array) -> Array:
    """The (3, P) shape that fits all frames best. What no camera sees of it is zero."""
    be, rows = backend_of(tracks), 2 * tracks.shape[0]
    stacked = be.xp.reshape(rotations, (rows, 3))
    normal = stacked.T @ stacked + 1e-6 * rows * be.eye(3, stacked.dtype)
    inverse = be.kernels.invert_positive(normal[None, ...])[0][0, ...]
    return inverse @ (stacked.T @ be.xp.reshape(tracks, (rows, -1)))


def consistent_signs(rotations: Array, tracks: Array) -> Array:
    """The cameras, each negated if need be so that all see the same shape, in any frame order."""
    xp = backend_of(tracks).xp
    lifted = xp.reshape(rotations.mT @ tracks, (tracks.shape[0], -1))
    common = xp.take(lifted, xp.argmax(xp.vecdot(lifted, lifted), keepdims=True), axis=0)[0, :]
    for _ in range(8):  # power iteration, to the first left singular vector
        common = (lifted @ common) @ lifted
        common = common / xp.linalg.vector_norm(common)
    for _ in range(2):
        signed = xp.where((lifted @ common < 0)[:, None, None], -rotations, rotations)
        common = xp.reshape(rigid_shape(signed, tracks), (-1,))
    return signed


def project(blocks: Array, tracks: Array) -> Array:
    """Cameras from (F, 2, 3) blocks: the row-polar projection of Eq. 10, with consistent signs."""
    be = backend_of(tracks)
    rotations = be.kernels.project_rows(be.xp.astype(blocks, tracks.dtype, copy=False))
    return consistent_signs(rotations, tracks)


def estimate_cameras(
    tracks: Array,
    rank: int | None = None,
    options: CameraOptions | None = None,
    seed: int = 0,
    *,
    newton_steps: int = NEWTON_STEPS,
) -> Array:
    """(F, 2, 3) cameras R for complete, centred (F, 2, P) tracks W and shape rank K.

    The paper's 3500 steps of Adam stop short of the loss's minimum, so `newton_steps` take the
    chosen triplet the rest of the way. With 0, the cameras are Adam's alone.
    """
    tracks = shaped("tracks", tracks, ("F", 2, "P"))
    with backend_of(tracks).running():
        spectrum, basis = factorise(tracks)
        rank, rng = rank or choose_rank(spectrum), np.random.default_rng(seed)
        options = options or CameraOptions()
        blocks = corrected_blocks(spectrum, basis, rank, options, rng, newton_steps=newton_steps)
        return project(blocks, tracks)


def view_spread(rotations: Array) -> float:
    """How far the viewing direction turns, in degrees: the width of an even sweep like it."""
    xp, stacked = backend_of(rotations).xp, rotations
    stacked = xp.reshape(stacked, (-1, 3))
    least = float(xp.linalg.eigvalsh(stacked.T @ stacked)[0]) / rotations.shape[0]
    return math.degrees(math.sqrt(12) * math.asin(math.sqrt(min(max(least, 0.0), 1.0))))
