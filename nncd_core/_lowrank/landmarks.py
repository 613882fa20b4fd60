"""A few points that stand for many, and the linear map that gives the many from the few."""

from collections.abc import Sequence

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import left_singular

# The first point with this share of the greatest squared distance is taken, so that adding points
# changes few of the choices.
FAR_ENOUGH = 0.5
_SIGNAL = 3.0  # times the noise; modes of the landmarks' own noise show up to twice it in a sample
_LEAST_RIDGE = 1e-10  # as a share of the largest squared singular value


def farthest_points(
    places: Array, merits: Array, count: int, first: Sequence[int] = ()
) -> np.ndarray:
    """Sorted indices of `count` columns of `places`: `first`, then each farthest from those chosen.

    Distances are multiplied by `merits`, so that a point that is seldom seen is seldom chosen.
    """
    host = backend_of(places).host
    places, merits = host(places), host(merits)
    squares, chosen = np.einsum("ap,ap->p", places, places), list(first)
    nearest = np.full_like(squares, np.inf)
    for index in range(count):
        if index == len(chosen):
            claims = np.where(nearest < 0, -1, merits * (nearest if index else squares))
            chosen.append(int(np.argmax(claims >= FAR_ENOUGH * claims.max())))
        point = chosen[index]
        distances = np.abs(squares + squares[point] - 2 * places[:, point] @ places)
        np.minimum(nearest, distances, out=nearest)
        nearest[point] = -1
    return np.sort(chosen)


def regression(landmarks: Array, tracks: Array, noise: float) -> tuple[Array, Array]:
    """The (L, r) and (r, 2F) factors of the map from a track to its weight on each landmark.

    `landmarks` is (2F, L) and centred, and `tracks` is a sample about their centroid. The ridge is
    that of weights whose squares sum to about 1. Modes in which the sample shows only noise are
    left out.
    """
    xp, (spectrum, left) = backend_of(landmarks).xp, left_singular(landmarks)
    ridge = max(noise * landmarks.shape[1], _LEAST_RIDGE * float(spectrum[0]) ** 2)
    kept = max(1, int(xp.count_nonzero(spectrum**2 > ridge)))
    shown = xp.var(left[:, :kept].T @ tracks, axis=1) > _SIGNAL * noise
    kept = int(xp.max(xp.where(shown, backend_of(left).arange(kept), 0))) + 1
    spectrum, left = spectrum[:kept], left[:, :kept]
    return landmarks.T @ left / spectrum, (left * (spectrum / (spectrum**2 + ridge))).T
