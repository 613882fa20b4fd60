"""What the 2D tracks alone say: the missing points, the outliers and the noise.

Values are (F, 2, n), of order one and zero where unseen; weights are (F, n).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, leading_left, quantile, singular_values, spaced
from .._lowrank.factors import Factors, fit_factors
from .._scene import OUTLIER_JUMP, OUTLIER_SCORE
from .anchor import Anchor, find_anchor, is_short_lived
from .frames import Reading

_MOST_REGRESSED = 256  # points, each of which is predicted from all the others
KNOWN_MODES = 96  # of a sample: as many as the most landmarks could follow
_MOST_MODES = 48  # of a model that is to be too small to absorb outliers
_LEAST_FRAMES = 8  # with fewer, there are too few third differences to read the noise from
_JERK_POINTS, _JERKS, _LEAST_JERKS = 128, 8192, 20  # how many of those are read
_JERK_GAIN = 20  # the sum of the squares of a third difference's weights
_EDGE_MARGIN = 1.3  # over the largest singular value of white noise, for noise that is not quite
_USUAL_FRAMES = 512  # from which a point's usual residual is read
_MOST_RANK = 36  # of a filler; the refinement improves on what it fills in
_GROWTH = 6  # of its rank, at least, between two settlings
_MOST_ROWS = 1023  # that a filler learns from; an odd number takes x rows and y rows alike
_SIGHTINGS = 320  # points in each frame, nine for each unknown of the highest rank, are plenty
_LEAST_LIFE, _LEAST_COLUMNS = 96, 384  # coordinates of a track, and of all, that show the rank
_REFITS = 4  # in which an outlier loses its pull on its own estimate
# A filler is a start, so it settles early: at this change of its noise, after so many sweeps, or
# once its noise is this share of the tracks' variance.
_TOLERANCE, _SWEEPS, _ENOUGH = 5e-2, 6, 1e-6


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


@dataclass(frozen=True)
class Filler:
    """A low-rank model of the tracks, with a free translation in each frame."""

    model: Factors
    by_point: bool  # whether its samples are points, which lets it fill points it has not met
    least: float | None  # the least squared miss of an outlier; None looks for none
    anchor: Anchor | None  # if given, the model is of what this leaves
    misfit: float = 0.0  # the anchor's; 1 if one is needed and none was found

    @classmethod
    def learn(
        cls, values: Array, weights: Array | None, by_point: bool, robust: bool, seed: int
    ) -> "Filler":
        xp, rng, anchor = backend_of(values).xp, np.random.default_rng(seed), None
        misfit = 0.0
        if weights is not None and is_short_lived(weights):
            anchor = find_anchor(values, weights, rng)
            misfit = anchor.misfit if anchor else 1.0
        by_point = by_point or bool(anchor)
        entries, given = _matrices(_less(anchor, values, weights)[0], weights, by_point)
        rows = spaced(entries.shape[0], _enough(given) if by_point else _MOST_ROWS, values)
        entries, given = xp.take(entries, rows, axis=0), xp.take(given, rows, axis=0)
        model = fit_factors(
            entries,
            given,
            rng,
            max_rank=_MOST_RANK,
            offset="feature" if by_point else "sample",
            robust=robust,
            tolerance=_TOLERANCE,
            sweeps=_SWEEPS,
            growth=_GROWTH,
            enough=_ENOUGH,
            first=_few_frames(given) if by_point else None,
        )
        share = 1 if weights is None else int(xp.count_nonzero(weights)) / math.prod(weights.shape)
        return cls(
            model, by_point, least_squared_jump(values) / share if robust else None, anchor, misfit
        )

    def _estimate(self, values: Array, weights: Array) -> Array:
        xp, (rest, rigid) = backend_of(values).xp, _less(self.anchor, values, weights)
        if self.by_point:
            rows = xp.reshape(rest * weights[:, None, :], (-1, values.shape[2]))
            estimate = self.model.predict_in_pairs(rows, weights)
        else:
            estimate = self.model.predict(*_matrices(rest, weights, False))
        estimate = xp.reshape(estimate, values.shape)
        return estimate + rigid if self.anchor else estimate

    def fill(self, values: Array, weights: Array | None) -> tuple[Array, Array]:
        """The values, each moved to its estimate as far as it is not trusted; and the outliers."""
        be = backend_of(values)
        xp, fill_gaps = be.xp, be.kernels.fill_gaps
        weights = xp.ones_like(values[:, 0, :]) if weights is None else weights
        filled, misses = fill_gaps(values, self._estimate(values, weights), weights)
        limit = (
            math.inf if self.least is None else max(self.least, OUTLIER_SCORE * self.model.noise)
        )
        # A fit leans towards an outlier, so a smaller miss is reason to fit again without it.
        if self.least is None or float(xp.max(misses)) <= limit / 4:
            return filled, xp.zeros_like(misses, dtype=xp.bool)
        for _ in range(_REFITS):
            estimate = self._estimate(values, weights * self.model.trust(misses / 2))
            misses = fill_gaps(values, estimate, weights)[1]
        outliers = misses > limit
        return fill_gaps(values, estimate, xp.where(outliers, 0.0, weights))[0], outliers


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
    frames = spaced(columns // 2, wanted // 2, weights)
    return xp.reshape(xp.stack([2 * frames, 2 * frames + 1], axis=1), (-1,))


def _less(anchor: Anchor | None, values: Array, weights: Array) -> tuple[Array, Array | float]:
    """What the anchor leaves of the values, and what it predicts."""
    if not anchor:
        return values, 0.0
    rigid = anchor.predict(values, weights)
    return (values - rigid) * backend_of(values).xp.sign(weights)[:, None, :], rigid


def _matrices(values: Array, weights: Array | None, by_point: bool) -> tuple[Array, Array]:
    xp, points = backend_of(values).xp, values.shape[2]
    weights = xp.ones_like(values) if weights is None else xp.stack([weights, weights], axis=1)
    entries, weights = xp.reshape(values, (-1, points)), xp.reshape(weights, (-1, points))
    return (entries.T, weights.T) if by_point else (entries, weights)


@dataclass(frozen=True)
class Guard:
    """For tracks outside a clean sample: finds those that need a filler after all."""

    basis: Array  # (2F, r), orthonormal: the sample's modes and its centroid's track
    limit: float  # a track with more energy than this outside them holds an outlier
    filler: Filler

    def fill(self, values: Array, weights: Array | None) -> tuple[Array, Array | None]:
        xp = backend_of(values).xp
        if weights is None and not bool(xp.any(_outside(self.basis, values) > self.limit)):
            return values, None
        return self.filler.fill(values, weights)


def _outside(basis: Array, values: Array) -> Array:
    be = backend_of(values)
    matrix = be.xp.reshape(values, (-1, values.shape[2]))
    energies = be.xp.ones_like(basis[:, 0]) @ (matrix * matrix)
    return energies - be.xp.sum((basis.T @ matrix) ** 2, axis=0)


@dataclass(frozen=True)
class Cleaned:
    """A sample's tracks, complete and without outliers; and the means to clean other points."""

    given: Reading
    values: Array
    is_whole: bool  # whether there are no other points
    outliers: Array | None = None
    filler: Filler | None = None
    guard: Guard | None = None

    @classmethod
    def of(cls, reading: Reading, robust: bool, partial: bool, seed: int) -> "Cleaned":
        """Outliers are sought if `robust`. A `partial` sample has to serve for other points too."""
        given = cls(reading, reading.values, not partial)
        if reading.weights is not None or (robust and given._has_outliers()):
            return cls.filled(reading, robust, partial, seed)
        return given

    @classmethod
    def filled(cls, reading: Reading, robust: bool, partial: bool, seed: int) -> "Cleaned":
        frames, _, points = reading.values.shape
        filler = Filler.learn(*reading, partial or points > 2 * frames, robust, seed)
        values, outliers = filler.fill(*reading)
        return cls(reading, values, not partial, outliers, filler)

    @cached_property
    def tracks(self) -> Array:
        """The values about each frame's centroid."""
        return centred(self.values)

    @cached_property
    def modes(self) -> tuple[Array, Array]:
        """The leading singular values of those, and their (2F, r) vectors."""
        xp = backend_of(self.values).xp
        return leading_left(xp.reshape(self.tracks, (-1, self.values.shape[2])), KNOWN_MODES)

    def _has_outliers(self) -> bool:
        """Whether the values show any, under a model that is too small to absorb them."""
        xp, (frames, _, points), tracks = backend_of(self.values).xp, self.values.shape, self.tracks
        if points <= min(2 * frames, _MOST_REGRESSED):
            residuals = left_out_residuals(tracks)
        else:
            rows = xp.reshape(tracks, (2 * frames, points))
            few = self.modes[1][:, : min(_MOST_MODES, max(3, min(2 * frames, points) // 3))]
            residuals = xp.reshape(rows - few @ (few.T @ rows), tracks.shape)
        return shows_outliers(residuals, least_squared_jump(tracks))

    @property
    def weights(self) -> Array | None:
        return self.given.weights

    @cached_property
    def trust(self) -> Array | None:
        """The weights, and zero for outliers."""
        if self.outliers is None:
            return None
        xp = backend_of(self.values).xp
        return xp.where(
            self.outliers,
            0.0,
            xp.ones_like(self.values[:, 0, :]) if self.weights is None else self.weights,
        )

    @property
    def jumps(self) -> Array:
        """From the values to what was seen."""
        jumps = self.given.values - self.values
        return (
            jumps
            if self.weights is None
            else backend_of(jumps).xp.where(self.weights[:, None, :] > 0, jumps, 0.0)
        )

    def noise(self, spectrum: Array) -> float:
        """An upper bound on a coordinate's variance, given the leading spectrum of the values."""
        xp, (frames, _, points) = backend_of(self.values).xp, self.values.shape
        seen = None if self.trust is None else self.trust > 0
        # A fit of high rank absorbs noise, so the tracks as they were seen get a say too.
        tracks = self.tracks
        if seen is not None:
            tracks = centred(xp.where(seen[:, None, :], self.given.values, self.values))
        if self.filler and points <= _MOST_REGRESSED:
            spectrum = singular_values(xp.reshape(tracks, (-1, points)))
        noise = spectral_noise(spectrum, xp.linalg.vector_norm(tracks) ** 2, 2 * frames, points)
        if self.filler:
            noise = max(noise * (points <= _MOST_REGRESSED), self.filler.model.noise)
        return min(noise, temporal_noise(tracks, seen))

    def with_guard(self, modes: Array, noise: float) -> "Cleaned":
        """Able to clean other points even if the sample needed no cleaning."""
        if self.filler:
            return self
        be, points = backend_of(modes), self.values.shape[2]
        xp, matrix = be.xp, be.xp.reshape(self.values, (-1, points))
        mean = xp.mean(matrix, axis=1, keepdims=True)
        basis = xp.linalg.qr(xp.concat([modes, mean], axis=1))[0]
        outside, least = _outside(basis, self.values), least_squared_jump(self.tracks)
        deviations = xp.std(modes.T @ matrix, axis=1)
        model = Factors.certain(
            modes * deviations, mean, max(noise, float(xp.mean(outside)) / matrix.shape[0])
        )
        return replace(
            self,
            guard=Guard(
                basis, 3 * float(xp.max(outside)) + least, Filler(model, True, least, None)
            ),
        )

    def fill(self, reading: Reading) -> tuple[Array, Array | None]:
        """Other points' complete values, and their outliers."""
        cleaner = self.filler or self.guard
        return cleaner.fill(*reading) if cleaner else (reading.values, None)
