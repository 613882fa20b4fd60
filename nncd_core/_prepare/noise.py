"""Reading the noise and the outliers from 2D tracks, which are (F, 2, n) and of order one."""

import math

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import quantile, spaced
from .._scene import OUTLIER_JUMP, OUTLIER_SCORE

_LEAST_FRAMES = 8  # with fewer, there are too few third differences to read the noise from
_JERK_POINTS, _JERKS, _LEAST_JERKS = 128, 8192, 20  # how many of those are read
_JERK_GAIN = 20  # the sum of the squares of a third difference's weights
_EDGE_MARGIN = 1.3  # over the largest singular value of white noise, for noise that is not quite
_USUAL_FRAMES = 512  # from which a point's usual residual is read


def least_squared_jump(tracks: Array) -> float:
    """The squared miss below which nothing is an outlier, for complete, centred tracks."""
    frames, _, points = tracks.shape
    return (OUTLIER_JUMP * float(backend_of(tracks).xp.linalg.vector_norm(tracks))) ** 2 / (
        frames * points
    )


def _squares(vectors: Array) -> Array:
    return vectors[:, 0, :] ** 2 + vectors[:, 1, :] ** 2


def shows_outliers(residuals: Array, least: float) -> bool:
    """Whether some (F, 2, n) residual is large, and far beyond what is usual for its point."""
    xp, misses = backend_of(residuals).xp, _squares(residuals)
    if not bool(xp.any(misses > 4 * least)):
        return False
    usual = quantile(
        xp.take(misses, spaced(misses.shape[0], _USUAL_FRAMES, misses), axis=0), 0.5, axis=0
    )
    rare = misses > xp.maximum(3 * OUTLIER_SCORE * usual, 4 * least)
    # Where outliers are common, they raise the usual residual too.
    return bool(xp.any(rare | (misses > xp.maximum(20 * usual, 50 * least))))


def left_out_residuals(tracks: Array) -> Array:
    """Each of a few points' miss when it is predicted from the others by linear regression."""
    be, (frames, _, points) = backend_of(tracks), tracks.shape
    rows = be.xp.reshape(tracks, (2 * frames, points))
    gram = rows.T @ rows
    # The constant stands for each frame's translation, which must not predict anything.
    size = be.xp.linalg.trace(gram) / points
    precision = be.xp.linalg.inv(gram + size * (1 + 1e-4 * be.eye(points))) - 1 / (size * points**2)
    return be.xp.reshape(rows @ (precision / be.xp.linalg.diagonal(precision)), tracks.shape)


def spectral_noise(spectrum: Array, energy: Array, rows: int, columns: int) -> float:
    """The variance left in the later part of a matrix's spectrum: at least that of its noise."""
    xp, rank = backend_of(spectrum).xp, min(spectrum.shape[0], max(3, min(rows, columns - 1) // 2))
    rest = float(energy - xp.sum(spectrum[:rank] ** 2))
    return max(rest, 0.0) / ((rows - rank) * (columns - 1 - rank))


def noise_edge(noise: float, rows: int, columns: int) -> float:
    """A singular value that noise of this variance stays safely below."""
    return _EDGE_MARGIN * math.sqrt(noise) * (math.sqrt(rows) + math.sqrt(columns))


def temporal_noise(tracks: Array, seen: Array | None) -> float:
    """The variance that third differences in time show: at least that of white noise."""
    xp, (frames, _, points) = backend_of(tracks).xp, tracks.shape
    if frames < _LEAST_FRAMES:
        return math.inf
    some = min(points, _JERK_POINTS)
    starts = spaced(frames - 3, _JERKS // some, tracks)
    a, b, c, d = (xp.take(tracks[..., :some], starts + lag, axis=0) for lag in range(4))
    jerks = _squares(a - d + 3 * (c - b))
    if seen is not None:
        runs = xp.stack([xp.take(seen[:, :some], starts + lag, axis=0) for lag in range(4)])
        jerks = jerks[xp.all(runs, axis=0)]
    if math.prod(jerks.shape) <= _LEAST_JERKS:
        return math.inf
    # The median of χ² with two degrees of freedom is log 4.
    return float(quantile(jerks, 0.5)) / (_JERK_GAIN * math.log(4))
