"""From the caller's points to a scene of few columns, and back.

Keypoints are the scene's columns themselves. Dense tracks are compressed: with W = L Qᵀ and Q
orthonormal, every stage commutes with Q, so the scene is L and each point is a mixture of its
columns. Only one Gram product and one expansion then touch all the points.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._errors import DegenerateInputError
from .._linalg import centred, eigen, leading_left, singular_values
from .._scene import Edges, Fit, Lens, Scene
from . import cleaning
from .frames import Frames, Reading, Sample, read
from .source import Block, Source

MOST_COLUMNS = 56  # of the default method, on dense tracks


class Expansion(NamedTuple):
    """A fit at some points, over the kept frames and in the solver's coordinates."""

    points: Array  # (F, 3, n)
    depth_variances: Array | None  # (F, n)
    outliers: Array | None  # (F, n)
    usable: Array | None  # (n,); None if all are


Expander: TypeAlias = Callable[[Reading, int], Expansion]  # of a block and its first index


def _check_depth(spectrum: Array, rounding: float, filled: bool) -> None:
    """Tracks of rank two hold no depth."""
    least = max(1e-5 if filled else 2e-7, 4 * rounding)
    if spectrum.shape[0] < 3 or float(spectrum[2]) <= least * float(spectrum[0]):
        raise DegenerateInputError(
            "the tracks hold no depth: every frame is a linear map of one flat image, as for "
            "a rigid object that only slides or rolls in the image, or a planar rigid scene"
        )


@dataclass(frozen=True)
class Keypoints:
    """All the points, as the columns of the scene."""

    scene: Scene
    scale: float  # the scene's unit in the solver's coordinates
    centroids: Array  # (F, 2, 1)
    indices: Array  # of the usable points
    count: int  # of all points

    @classmethod
    def build(
        cls, frames: Frames, sample: Sample, count: int, robust: bool, seed: int
    ) -> "Keypoints":
        (values, weights), be = sample.reading, backend_of(sample.indices)
        xp, (length, _, points) = be.xp, values.shape
        filled = weights is not None
        if robust and not filled:
            tracks = centred(values)
            residuals = cleaning.left_out_residuals(tracks)
            filled = cleaning.shows_outliers(residuals, cleaning.least_squared_jump(tracks))
        outliers, seen, jumps = None, None, 0.0
        if filled:
            filler = cleaning.Filler.learn(values, weights, points > 2 * length, robust, seed)
            values, outliers = filler.fill(values, weights)
            seen = ~outliers if weights is None else ~outliers & (weights > 0)
            given = xp.ones_like(seen) if weights is None else weights > 0
            jumps = xp.where(given[:, None, :], sample.reading.values - values, 0.0)
        centroids = xp.mean(values, axis=2, keepdims=True)
        tracks = values - centroids
        spectrum = singular_values(xp.reshape(tracks, (-1, points)))
        _check_depth(spectrum, frames.rounding, filled)
        energy = xp.sum(spectrum**2)
        # A fit of high rank absorbs noise, so the tracks as they were seen get a say too.
        seen_tracks = (
            tracks if seen is None else centred(xp.where(seen[:, None, :], tracks + jumps, tracks))
        )
        if filled:
            spectrum = singular_values(xp.reshape(seen_tracks, (-1, points)))
        noise = cleaning.spectral_noise(spectrum, xp.sum(spectrum**2), 2 * length, points)
        noise = min(
            max(noise, filler.model.noise if filled else 0),
            cleaning.temporal_noise(seen_tracks, seen),
        )
        scale = math.sqrt(float(energy) / length)
        lens = Lens(values / scale, scale * frames.unit) if frames.pinhole else None
        scene = Scene(
            tracks / scale,
            noise / scale**2,
            True,
            weights,
            outliers,
            jumps / scale,
            lens,
            doubt=filler.doubt if filled else None,
        )
        return cls(scene, scale, centroids, sample.indices, count)

    @property
    def lost(self) -> tuple[int, ...]:
        return tuple(
            np.setdiff1d(
                np.arange(self.count), backend_of(self.indices).host(self.indices)
            ).tolist()
        )

    def among_columns(self, edges: Edges) -> Edges:
        """Pairs of points as pairs of columns, without those of unusable points."""
        points = backend_of(self.indices).host(self.indices).tolist() if edges else []
        column = {point: index for index, point in enumerate(points)}
        return tuple((column[i], column[j]) for i, j in edges if i in column and j in column)

    def among_points(self, edges: Edges) -> Edges:
        points = backend_of(self.indices).host(self.indices).tolist() if edges else []
        return tuple((points[i], points[j]) for i, j in edges)

    def outliers(self, fit: Fit) -> Array | None:
        return self.scene.outliers if fit.outliers is None else fit.outliers

    def at_sample(self, fit: Fit) -> Array:
        """The (F, 3, n) fit at the sample's points."""
        points = self.scale * fit.points
        points[:, :2, :] += self.centroids
        return points

    def expander(self, fit: Fit) -> Expander:
        return partial(self._expand, fit)

    def _expand(self, fit: Fit, reading: Reading, start: int) -> Expansion:
        be, stop = backend_of(fit.points), start + reading.values.shape[2]
        xp = be.xp
        nearest = xp.minimum(
            xp.searchsorted(self.indices, be.arange(start, stop)), self.indices.shape[0] - 1
        )
        usable = xp.take(self.indices, nearest) == be.arange(start, stop)
        points = self.scale * xp.take(fit.points, nearest, axis=2)
        points[:, :2, :] += self.centroids
        variances, outliers = fit.depth_variances, self.outliers(fit)
        return Expansion(
            points,
            None if variances is None else self.scale**2 * xp.take(variances, nearest, axis=1),
            None if outliers is None else xp.take(outliers, nearest, axis=1),
            None if bool(xp.all(usable)) else usable,
        )


class _Moments(NamedTuple):
    """What the Gram pass sums over points. Tracks are columns of length 2F."""

    points: int
    total: Array  # of the tracks
    gram: Array  # of their coefficients in the basis
    energy: Array
    surprises: int  # blocks with gaps or outliers, when there is no filler
    lost: tuple[int, ...]


@dataclass(frozen=True)
class _Projector:
    """Reads blocks of tracks as complete (2F, n) matrices, and sums their moments."""

    frames: Frames
    filler: cleaning.Filler | None
    basis: Array | None  # (2F, m), orthonormal; None keeps every direction
    limit: float  # a track with more energy than this outside the basis holds an outlier

    def matrix(self, reading: Reading) -> tuple[Array, Array | None]:
        """The filled tracks, and their outliers."""
        values, outliers = reading.values, None
        if self.filler:
            values, outliers = self.filler.fill(*reading)
        return backend_of(values).xp.reshape(values, (-1, values.shape[2])), outliers

    def __call__(self, block: Block, start: int) -> _Moments:
        be = backend_of(block.tracks)
        xp, reading, lost = be.xp, self.frames.normalise(read(block)), []
        matrix, _ = self.matrix(reading)
        gaps = reading.weights is not None and not bool(xp.all(reading.weights > 0))
        if gaps:
            usable = reading.usable
            lost = (start + np.flatnonzero(~be.host(usable))).tolist()
            matrix *= xp.astype(usable, xp.float64)
        coefficients = matrix if self.basis is None else self.basis.T @ matrix
        gram, total = coefficients @ coefficients.T, matrix @ (be.zeros(matrix.shape[1]) + 1)
        energy, wild = xp.linalg.trace(gram), False
        if self.basis is not None:
            energies = (be.zeros(matrix.shape[0]) + 1) @ (matrix * matrix)
            energy = xp.sum(energies)
            wild = bool(xp.any(energies - xp.sum(coefficients**2, axis=0) > self.limit))
        surprises = int(not self.filler and (gaps or wild))
        return _Moments(matrix.shape[1] - len(lost), total, gram, energy, surprises, (*lost,))


def _sketch(
    frames: Frames, sample: Sample, filler: cleaning.Filler | None
) -> tuple[_Projector, float, bool]:
    """A projector onto the sample's leading modes; the noise; and whether outliers show."""
    xp, weights = backend_of(sample.indices).xp, sample.reading.weights
    matrix, outliers = _Projector(frames, filler, None, math.inf).matrix(sample.reading)
    rows, (height, width) = centred(matrix), matrix.shape
    tracks = xp.reshape(rows, (-1, 2, width))
    spectrum, basis = leading_left(rows, MOST_COLUMNS + 8)
    _check_depth(spectrum, frames.rounding, bool(filler))
    seen = None if outliers is None else ~outliers if weights is None else ~outliers & (weights > 0)
    energy = xp.linalg.vector_norm(rows) ** 2
    noise = (
        filler.model.noise if filler else cleaning.spectral_noise(spectrum, energy, height, width)
    )
    noise = min(noise, cleaning.temporal_noise(tracks, seen))
    edge = max(
        1.3 * math.sqrt(noise) * (math.sqrt(height) + math.sqrt(width)), 1e-6 * float(spectrum[0])
    )
    basis = basis[
        :, : min(MOST_COLUMNS, spectrum.shape[0], max(int(xp.count_nonzero(spectrum > edge)), 6))
    ]
    if filler:
        return _Projector(frames, filler, basis, math.inf), noise, False
    # Outliers are sought with fewer modes than could absorb them.
    least, few = cleaning.least_squared_jump(tracks), basis[:, : max(3, height // 3)]
    wild = cleaning.shows_outliers(xp.reshape(rows - few @ (few.T @ rows), tracks.shape), least)
    outside = xp.sum(matrix * matrix, axis=0) - xp.sum((basis.T @ matrix) ** 2, axis=0)
    return _Projector(frames, None, basis, 3 * float(xp.max(outside)) + least), noise, wild


@dataclass(frozen=True)
class Compressed:
    """The tracks' leading modes, as the columns of the scene."""

    scene: Scene
    scale: float
    centroids: Array  # (2F, 1)
    projector: _Projector
    unmixing: Array  # (P, 2F): from a centred track to its share of each column
    keeps_rest: bool  # whether what the columns leave of the tracks is motion, not noise
    sample_mixing: Array  # (P, n)
    lost: tuple[int, ...]

    @classmethod
    def build(
        cls, source: Source, frames: Frames, sample: Sample, exact: bool, seed: int
    ) -> "Compressed":
        """`exact` keeps every mode and seeks no outliers, as the published methods need."""
        xp, (values, weights) = source.be.xp, sample.reading
        needs_filler = weights is not None
        while True:  # twice if gaps or outliers turn up unannounced
            filler = (
                cleaning.Filler.learn(values, weights, True, not exact, seed)
                if needs_filler
                else None
            )
            projector, noise, wild = _Projector(frames, filler, None, math.inf), 0.0, False
            if not exact:
                projector, noise, wild = _sketch(frames, sample, filler)
            if not wild and not (moments := _Moments(*source.total(projector))).surprises:
                break
            needs_filler = True
        basis, centroids = projector.basis, moments.total[:, None] / moments.points
        mean = centroids if basis is None else basis.T @ centroids
        spectrum, modes = eigen(moments.gram - moments.points * mean * mean.T)
        _check_depth(spectrum, frames.rounding, needs_filler)
        columns, height = int(xp.count_nonzero(spectrum > 1e-7 * spectrum[0])), centroids.shape[0]
        energy = moments.energy - moments.points * xp.sum(centroids**2)
        if exact:
            noise = (
                filler.model.noise
                if filler
                else cleaning.spectral_noise(spectrum, energy, height, moments.points)
            )
        spectrum = spectrum[:columns]
        modes = (modes if basis is None else basis @ modes)[:, :columns]
        rest = float(energy - xp.sum(spectrum**2))
        keeps_rest = not exact and rest > 2 * noise * (
            height - columns
        ) * moments.points + 1e-13 * float(energy)
        scale = math.sqrt(float(xp.sum(spectrum**2)) / (height // 2))
        unmixing, matrix = (modes / spectrum).T, projector.matrix(sample.reading)[0]
        mixing, lens = unmixing @ (matrix - centroids), None
        if frames.pinhole:
            rays = xp.reshape(matrix, values.shape) / scale
            lens = Lens(rays, scale * frames.unit, mixing.T, moments.points / values.shape[2])
        tracks = xp.reshape(modes * (spectrum / scale), (-1, 2, columns))
        scene = Scene(
            tracks, noise / scale**2, False, lens=lens, doubt=filler.doubt if filler else None
        )
        return cls(scene, scale, centroids, projector, unmixing, keeps_rest, mixing, moments.lost)

    def among_columns(self, edges: Edges) -> Edges:
        """Columns are no points, so there are no pairs."""
        return ()

    among_points = among_columns

    def at_sample(self, fit: Fit) -> Array:
        xp, (frames, _, count) = backend_of(fit.points).xp, fit.points.shape
        points = xp.reshape(self.scale * fit.points, (-1, count)) @ self.sample_mixing
        points = xp.reshape(points, (frames, 3, -1))
        points[:, :2, :] += xp.reshape(self.centroids, (frames, 2, 1))
        return points

    def expander(self, fit: Fit) -> Expander:
        xp, columns = backend_of(fit.points).xp, fit.points
        if self.keeps_rest:
            columns = xp.concat([columns[:, :2, :] - self.scene.tracks, columns[:, 2:, :]], axis=1)
        (frames, _, count), height = columns.shape, self.centroids.shape[0]
        first, second = self.unmixing, xp.reshape(self.scale * columns, (-1, count))
        if fit.depth_variances is None and 5 * count > 3 * height:
            first, second = None, second @ first  # with nearly all modes, one product costs less

        def expand(reading: Reading, start: int) -> Expansion:
            xp = backend_of(second).xp
            matrix, outliers = self.projector.matrix(reading)
            mixing = (
                matrix - self.centroids
                if first is None
                else first @ matrix - first @ self.centroids
            )
            points = xp.reshape(second @ mixing, (frames, 3, -1))
            base = matrix if self.keeps_rest else self.centroids
            points[:, :2, :] += xp.reshape(base, (frames, 2, -1))
            variances = fit.depth_variances
            variances = None if variances is None else self.scale**2 * variances @ mixing**2
            return Expansion(points, variances, outliers, reading.usable if self.lost else None)

        return expand
