"""A few points that stand for many, and the linear map that gives the many from the few."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of, loops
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
    host, chosen = backend_of(places).host, np.full(count, -1)
    chosen[: len(first)] = first
    inputs = (np.array(host(array), float, order="C") for array in (places, merits))
    loops().choose_farthest(*inputs, FAR_ENOUGH, chosen)
    return np.sort(chosen)


class Regression(NamedTuple):
    """The map from a track to its weights on L landmarks, in two factors; and how a sample fits."""

    weights: Array  # (L, r): from a track's coefficients
    basis: Array  # (r, 2F), orthonormal: from a track to those
    coefficients: Array  # (r, n): the sample's
    energy: Array  # the mean squared length of the sample's weights
    rest: float  # the variance of a coordinate that they leave


def regression(landmarks: Array, tracks: Array, noise: float) -> Regression:
    """Ridge regression of any track on the landmarks' tracks.

    `landmarks` is (2F, L) and centred, and `tracks` is a sample about their centroid. The ridge is
    that of weights whose squares sum to about 1. Modes in which the sample shows only noise are
    left out.
    """
    xp, (spectrum, left) = backend_of(landmarks).xp, left_singular(landmarks)
    ridge = max(noise * landmarks.shape[1], _LEAST_RIDGE * float(spectrum[0]) ** 2)
    kept = max(1, int(xp.count_nonzero(spectrum**2 > ridge)))
    along = left[:, :kept].T @ tracks
    shown = xp.var(along, axis=1) > _SIGNAL * noise
    kept = int(xp.max(xp.where(shown, backend_of(left).arange(kept), 0))) + 1
    spectrum, left, squares = spectrum[:kept], left[:, :kept], xp.vecdot(along, along)[:kept]
    gains = spectrum / (spectrum**2 + ridge)
    explained = squares @ (1 - (1 - gains * spectrum) ** 2)
    rest = float(xp.linalg.vector_norm(tracks) ** 2 - explained) / math.prod(tracks.shape)
    energy = squares @ gains**2 / tracks.shape[1]
    weights = landmarks.T @ left * (gains / spectrum)
    return Regression(weights, left.T, along[:kept, :], energy, rest)
