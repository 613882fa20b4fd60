"""The pairs of points that keep their distance in a kind of subject, whatever its size."""

from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._graphs import spanning_forest
from .._linalg import spaced
from .._refine.lengths import moments
from .._refine.state import State
from .._refine.terms.pairs import Pairs
from .._scene import Edges
from . import tuning

_MEASURED = 2**21  # frames times pairs, when all pairs are ranked
_ALONG_VIEW = 0.02  # the weight left to a length that is mostly inferred
_SWEEPS = 3  # between lengths and sizes, which settle within these
_TINY = 1e-30


class Skeleton(NamedTuple):
    edges: np.ndarray  # (E, 2)
    lengths: np.ndarray  # (E,)
    tolerances: np.ndarray  # (E,)
    strengths: np.ndarray  # (E,), within [0, 1]


def _measure(points: Array, edges: Array) -> tuple[Array, Array]:
    """(F, E) lengths, and weights that favour those which are seen and not inferred."""
    directions, lengths = backend_of(points).kernels.measure_pairs(points, edges)
    tilts = directions[:, 2, :] / tuning.ACROSS
    return lengths, backend_of(points).xp.exp(-(tilts**2) / 2) + _ALONG_VIEW


def against_skeleton(skeleton: Skeleton, points: Array) -> dict[str, Array]:
    """(F,) evidence in (F, 3, P) points: how unlike the skeleton's their proportions are, as half
    the mean absolute log of the ratio; and how far its pairs point along the view.
    """
    be, pairs = backend_of(points), len(skeleton.edges)
    directions, lengths = be.kernels.measure_pairs(points, be.asarray(skeleton.edges))
    xp, logs = be.xp, be.xp.log((lengths + _TINY) / be.asarray(skeleton.lengths + _TINY))
    shortfalls = xp.abs(logs - xp.sum(logs, axis=1, keepdims=True) / pairs) / 2
    return {
        "shortfall": xp.sum(shortfalls, axis=1) / pairs,
        "tilt": xp.sum(xp.abs(directions[:, 2, :]), axis=1) / pairs,
    }


def clip_means(values: Array, clips: np.ndarray) -> Array:
    """For each frame, the mean of (F,) values over its clip. `clips` numbers the frames' clips."""
    be, (_, places, counts) = (
        backend_of(values),
        np.unique(clips, return_inverse=True, return_counts=True),
    )
    return be.asarray((np.bincount(places, be.host(values)) / counts)[places])


def _zoom(
    lengths: Array, weights: Array, usual: Array, tolerances: Array, clips: np.ndarray
) -> Array:
    """(F,): each frame's size against the usual lengths. It varies only where it clearly does."""
    xp, shares = backend_of(lengths).xp, weights * (usual / tolerances) ** 2
    totals = xp.sum(shares, axis=1)
    logs = xp.vecdot(shares, xp.log(lengths / usual)) / totals
    level = clip_means(totals * logs, clips) / clip_means(totals, clips)
    common, steady = xp.mean(level), tuning.STEADY_ZOOM**2
    within = xp.maximum(clip_means((logs - level) ** 2, clips), steady)
    between = xp.maximum(xp.mean((level - common) ** 2), steady)
    return xp.exp(
        common + (level - common) * (1 - steady / between) + (logs - level) * (1 - steady / within)
    )


def _gaussian_spreads(shapes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(E,): the variance of each pair's relative length, if (F, 3, P) shapes were Gaussian."""
    vectors = (shapes[..., edges[:, 0]] - shapes[..., edges[:, 1]]).T
    offsets = vectors - (means := vectors.mean(axis=2, keepdims=True))
    covariances = offsets @ offsets.mT / len(shapes)
    squares = np.sum(means**2, axis=(1, 2)) + np.linalg.trace(covariances)
    spreads = 4 * (means.mT @ covariances @ means)[:, 0, 0] + 2 * np.sum(
        covariances**2, axis=(1, 2)
    )
    return spreads / (2 * squares + _TINY) ** 2


def find_skeleton(state: State, clips: np.ndarray, known: Edges) -> Skeleton:
    """The known pairs, the steadiest, and a tree that joins all points; on the host."""
    frames, _, count = state.points.shape
    edges = np.argwhere(np.triu(np.ones((count, count)), 1))
    chosen = spaced(frames, _MEASURED // len(edges), state.points)
    lengths, weights = _measure(state.points[chosen], edges)
    zoom = clip_means(state.sizes[chosen] * np.linalg.norm(state.mean), clips[chosen])
    for _ in range(_SWEEPS):
        usual, tolerances = moments(lengths / zoom[:, None], weights)
        few = np.argsort(tolerances / usual)[: 2 * count]
        zoom = _zoom(lengths[:, few], weights[:, few], usual[few], tolerances[few], clips[chosen])
    usual, tolerances = moments(lengths / zoom[:, None], weights)
    kept = spanning_forest(edges, tolerances) | np.array(
        [(i, j) in known for i, j in edges.tolist()]
    )
    kept[np.argsort(tolerances)[: round(tuning.EXTRA_PAIRS * count)]] = True
    edges, usual, tolerances = edges[kept], usual[kept], tolerances[kept]
    # The mixture already holds a pair that does not swing, and it must not count twice.
    spreads = _gaussian_spreads(state.shapes[chosen], edges) + tuning.SIZE_DOUBT**2
    told = (tolerances / usual) ** 2 / spreads
    return Skeleton(edges, usual, tolerances, np.maximum(1 - told, tuning.LEAST_STRENGTH))


def fit_pairs(
    skeleton: Skeleton, state: State, clips: np.ndarray, noise: float, strength: float
) -> tuple[Pairs, Array]:
    """The skeleton as a term, and each frame's zoom. A single clip brings its own proportions."""
    be, frames = backend_of(state.points), state.points.shape[0]
    xp, (edges, usual, tolerances, strengths) = be.xp, map(be.asarray, skeleton)
    lengths, weights = _measure(state.points, edges)
    blur = tuning.NOISE_TOLERANCE * noise / xp.mean(state.sizes) ** 2
    tolerances = xp.sqrt(tolerances**2 + blur)
    zoom = _zoom(lengths, weights, usual, tolerances, clips)
    if clips[0] == clips[-1]:
        total = tuning.LENGTH_FRAMES * usual + xp.sum(weights * lengths / zoom[:, None], axis=0)
        usual = total / (tuning.LENGTH_FRAMES + xp.sum(weights, axis=0))
    return Pairs.soft(edges, usual, tolerances, strength * strengths, frames), zoom
