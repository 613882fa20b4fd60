"""Filling in missing points, and replacing outliers, with a low-rank model of the tracks.

Values are (F, 2, n), of order one and zero where unseen; weights are (F, n).
"""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import double, quantile, scattered
from .._lowrank.factors import Factors
from .._lowrank.fitting import fit_factors
from .._scene import OUTLIER_SCORE
from .anchor import Anchor, find_anchor
from .noise import least_squared_jump

_MOST_RANK = 36  # of a filler; the refinement improves on what it fills in
_GROWTH = 6  # of its rank, at least, between two settlings
_MOST_ROWS = 1024  # of x or of y, that a filler of keypoints learns from
# Dense tracks of a low rank need only so many points in each frame: twenty for each unknown. That
# is tried first where it takes less than this share of the sample.
_LOW_RANK, _SIGHTINGS, _FEW = 16, 320, 0.6
# The rank is found on so many coordinates of most tracks, and on at least so many rows of W.
_LEAST_LIFE, _LEAST_COLUMNS = 96, 384
_REFITS = 4  # in which an outlier loses its pull on its own estimate
# A filler is a start, so it settles early: at this change of its noise, after so many sweeps, or
# once its noise is this share of the tracks' variance.
_TOLERANCE, _SWEEPS, _ENOUGH = 5e-2, 6, 1e-6


@dataclass(frozen=True)
class Filler:
    """A low-rank model of the tracks, with a free translation in each frame."""

    model: Factors
    by_point: bool  # whether its samples are points, which lets it fill points it has not met
    least: float | None  # the least squared miss of an outlier; None looks for none
    anchor: Anchor | None  # if given, the model is of what this leaves
    anchoring: dict[str, float] = field(default_factory=dict)  # evidence, if tracks are short-lived

    @classmethod
    def learn(
        cls, values: Array, weights: Array | None, by_point: bool, robust: bool, seed: int
    ) -> Filler:
        xp, rng = backend_of(values).xp, np.random.default_rng(seed)
        anchor, anchoring = (None, {}) if weights is None else find_anchor(values, weights, rng)
        by_point = by_point or bool(anchor)
        entries, given = _matrices(_less(anchor, values, weights)[0], weights, by_point)
        fit = partial(_fitted, entries, given, by_point, robust, rng)
        model = None
        if by_point and (few := _enough(given)) < _FEW * entries.shape[0]:
            model = fit(few, _LOW_RANK + _GROWTH)
        if model is None or model.rank > _LOW_RANK:
            model = fit(entries.shape[0] if by_point else _MOST_ROWS, _MOST_RANK)
        share = 1 if weights is None else int(xp.count_nonzero(weights)) / math.prod(weights.shape)
        least = least_squared_jump(values) / share if robust else None
        return cls(model, by_point, least, anchor, anchoring)

    def _estimate(self, rest: Array, rigid: Array | float, weights: Array) -> Array:
        """From what `_less` gives."""
        xp = backend_of(rest).xp
        if self.by_point:
            rows = xp.reshape(rest * weights[:, None, :], (-1, rest.shape[2]))
            estimate = self.model.predict_in_pairs(rows, weights)
        else:
            estimate = self.model.predict(*_matrices(rest, weights, False))
        estimate = xp.reshape(estimate, rest.shape)
        return estimate + rigid if self.anchor else estimate

    def fill(self, values: Array, weights: Array | None) -> tuple[Array, Array]:
        """The values, each moved to its estimate as far as it is not trusted; and the outliers."""
        be = backend_of(values)
        xp, fill_gaps = be.xp, be.kernels.fill_gaps
        weights = xp.ones_like(values[:, 0, :]) if weights is None else weights
        estimate_by = partial(self._estimate, *_less(self.anchor, values, weights))
        filled, misses = fill_gaps(values, estimate_by(weights), weights)
        limit = (
            math.inf if self.least is None else max(self.least, OUTLIER_SCORE * self.model.noise)
        )
        # A fit leans towards an outlier, so a smaller miss is reason to fit again without it.
        if self.least is None or float(xp.max(misses)) <= limit / 4:
            return filled, xp.zeros_like(misses, dtype=xp.bool)
        for _ in range(_REFITS):
            estimate = estimate_by(weights * self.model.trust(misses / 2))
            misses = fill_gaps(values, estimate, weights)[1]
        outliers = misses > limit
        return fill_gaps(values, estimate, xp.where(outliers, 0.0, weights))[0], outliers


def _fitted(
    entries: Array,
    weights: Array,
    by_point: bool,
    robust: bool,
    rng: np.random.Generator,
    samples: int,
    most_rank: int,
) -> Factors:
    """The model of so many of the samples, which are rows."""
    xp, rows = backend_of(entries).xp, scattered(entries.shape[0], samples, entries)
    entries, weights = xp.take(entries, rows, axis=0), xp.take(weights, rows, axis=0)
    return fit_factors(
        entries,
        weights,
        rng,
        max_rank=most_rank,
        offset="feature" if by_point else "sample",
        robust=robust,
        tolerance=_TOLERANCE,
        sweeps=_SWEEPS,
        growth=_GROWTH,
        enough=_ENOUGH,
        first=_few_frames(weights) if by_point else None,
    )


def _enough(weights: Array) -> int:
    """How many of these samples, one a row, show even the rarest feature often enough."""
    xp = backend_of(weights).xp
    return weights.shape[0] * _SIGHTINGS // max(int(xp.min(xp.count_nonzero(weights, axis=0))), 1)


def _few_frames(weights: Array) -> Array | None:
    """Of (n, 2F) weights, enough columns to tell the points' codes; None if most are needed."""
    xp, columns = backend_of(weights).xp, weights.shape[1]
    wanted = columns * _LEAST_LIFE // max(int(quantile(xp.count_nonzero(weights, axis=1), 0.25)), 1)
    wanted = max(wanted, _LEAST_COLUMNS)
    if 2 * wanted > columns:
        return None
    frames = scattered(columns // 2, wanted // 2, weights)
    return xp.reshape(xp.stack([2 * frames, 2 * frames + 1], axis=1), (-1,))


def _less(anchor: Anchor | None, values: Array, weights: Array) -> tuple[Array, Array | float]:
    """What the anchor leaves of the values, and what it predicts."""
    if not anchor:
        return values, 0.0
    rigid = anchor.predict(values, weights)
    return (values - rigid) * double(weights > 0)[:, None, :], rigid


def _matrices(values: Array, weights: Array | None, by_point: bool) -> tuple[Array, Array]:
    xp, points = backend_of(values).xp, values.shape[2]
    weights = xp.ones_like(values) if weights is None else xp.stack([weights, weights], axis=1)
    entries, weights = xp.reshape(values, (-1, points)), xp.reshape(weights, (-1, points))
    return (entries.T, weights.T) if by_point else (entries, weights)
