"""A low-rank model of a matrix with missing entries.

The matrix is held with one sample a row and at most as many features (columns) as samples:

    entry[i, j] = codes[i] · loadings[j] + offset + noise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from nncd_kernels import Array
from nncd_kernels.definitions import packing

from .._backend import backend_of
from .._linalg import double, joined

type Offset = Literal["none", "sample", "feature"]

LEAST_NOISE = 1e-13  # as a share of the data's variance
OFFSET_PRECISION = 1e-6  # an offset is as good as free
_FREEDOM = 4.0  # of the Student-t noise, when the fit is robust


@dataclass(frozen=True)
class Factors:
    """The features' side of the model. With an offset, the last column belongs to it."""

    loadings: Array  # (features, k)
    covariances: Array  # (features, k, k)
    variances: Array  # (rank,): each component's prior variance in the loadings
    noise: float  # a variance
    offset: Offset
    units: Array | None = None  # (features,): if given, the model is of the entries over these

    @classmethod
    def certain(cls, loadings: Array, offsets: Array, noise: float) -> Factors:
        """The model with known (features, rank) loadings and (features, 1) offsets."""
        be, (features, rank) = backend_of(loadings), loadings.shape
        none = be.xp.broadcast_to(be.zeros(1), (features, rank + 1, rank + 1))
        variances, noise = be.xp.mean(loadings**2, axis=0), max(noise, LEAST_NOISE)
        return cls(be.xp.concat([loadings, offsets], axis=1), none, variances, noise, "feature")

    @property
    def rank(self) -> int:
        return self.variances.shape[0]

    @cached_property
    def moments(self) -> Array:
        """(packed, features): the loadings' second moments."""
        be, size = backend_of(self.loadings), self.loadings.shape[1]
        return be.take(flat_second(self.loadings, self.covariances).T, packing(size)[0], 0)

    @cached_property
    def _paired_moments(self) -> Array:
        return self.moments[:, ::2] + self.moments[:, 1::2]

    @cached_property
    def _ridge(self) -> Array:
        """Of the codes that are unknown."""
        own = [1.0] * self.rank + [OFFSET_PRECISION] * (self.offset == "sample")
        return backend_of(self.loadings).asarray(self.noise * np.array(own))

    def encode(self, weighted: Array, sums: Array, spread: bool = False) -> tuple[Array, Array]:
        """Some samples' (k, n) mean codes; and if `spread`, their packed second moments.

        `weighted` is (features, n), the entries times their weights. `sums` are the loadings'
        moments, summed with those weights.
        """
        be, free = backend_of(weighted), self._ridge.shape[0]
        xp, right, own = be.xp, self.loadings[:, :free].T @ weighted, free * (free + 1) // 2
        if self.offset == "feature":  # its code is 1, and the last row of a triangle is its own
            right -= sums[own:-1, :]
        codes, seconds = be.kernels.solve_packed(
            sums[:own, :], self._ridge, right, self.noise * spread
        )
        if self.offset != "feature":
            return codes, seconds
        codes = xp.concat([codes, xp.ones_like(sums[:1, :])])
        return codes, xp.concat([seconds, codes]) if spread else seconds

    def blocks(self, samples: int) -> list[slice]:
        features, size = self.loadings.shape
        return backend_of(self.loadings).slices(samples, 4 * (features + size * size), least=128)

    def codes(self, entries: Array, weights: Array) -> Array:
        """The mean codes of any number of samples."""
        be = backend_of(entries)

        def code(rows: slice) -> Array:
            own = double(weights[rows, :]).T
            return self.encode(own * entries[rows, :].T, self.moments @ own)[0].T

        return joined(be.map(code, self.blocks(entries.shape[0])))

    def predict(self, entries: Array, weights: Array) -> Array:
        """The model's estimate of every entry of some samples."""
        return self.codes(entries, weights) @ self.loadings.T

    def predict_in_pairs(self, weighted: Array, weights: Array) -> Array:
        """`predict`, transposed, where the features share weights in twos.

        `weighted` is (features, samples), the entries times their (features / 2, samples) weights.
        """
        be, moments = backend_of(weights), self._paired_moments

        def code(some: slice) -> Array:
            return self.encode(weighted[:, some], moments @ weights[:, some])[0]

        return self.loadings @ joined(be.map(code, self.blocks(weights.shape[1])), axis=1)

    def trust(self, squares: Array) -> Array:
        """Student-t weights, at most 1, for squared residuals."""
        xp, width = backend_of(squares).xp, 2 * self.noise
        return (_FREEDOM + 1) * width / (xp.maximum(squares, width) + _FREEDOM * width)


def flat_second(means: Array, covariances: Array) -> Array:
    second = means[:, :, None] * means[:, None, :]
    second += covariances
    return backend_of(means).xp.reshape(second, (means.shape[0], -1))
