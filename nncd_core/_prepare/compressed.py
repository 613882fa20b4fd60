"""Dense tracks as a scene of few columns, for the published methods.

With W = L Qᵀ and Q orthonormal, both published stages commute with Q, so the scene is L and each
point is a mixture of its columns. Only one Gram product and one expansion touch all the points.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import eigen
from .._scene import Edges, Fit, Scene
from .cleaning import Cleaned
from .expansion import Expander, Expansion, check_depth
from .filler import Filler
from .frames import Frames, Reading, Sample
from .noise import spectral_noise
from .source import Block, Source

_ROUNDING = 1e-7  # a Gram matrix resolves no singular value below this share of the largest


class _Sums(NamedTuple):
    """Over the usable points, whose tracks are columns of length 2F."""

    total: Array
    gram: Array
    gaps: int  # blocks that have any
    lost: tuple[int, ...]  # the other points


def _filled(filler: Filler | None, reading: Reading) -> Array:
    return filler.fill(*reading)[0] if filler else reading.values


def _block_sums(frames: Frames, filler: Filler | None, block: Block, start: int) -> _Sums:
    be, reading, lost = backend_of(block.tracks), frames.read(block)[0], []
    xp, matrix = be.xp, be.xp.reshape(_filled(filler, reading), (-1, block.tracks.shape[1]))
    gaps = reading.weights is not None and not bool(xp.all(reading.weights > 0))
    if gaps:
        usable = reading.usable
        if lost := (start + np.flatnonzero(~be.host(usable))).tolist():
            matrix = matrix * xp.astype(usable, xp.float64)
    return _Sums(matrix @ (be.zeros(matrix.shape[1]) + 1), matrix @ matrix.T, int(gaps), (*lost,))


def _sums(source: Source, frames: Frames, filler: Filler | None) -> _Sums:
    """They are on the backend of the `frames`."""
    sums = source.be.fetch(source.total(source.be.send(partial(_block_sums, frames, filler))))
    return backend_of(frames.origins).send(_Sums(*sums))


@dataclass(frozen=True)
class Compressed:
    scene: Scene
    scale: float  # the scene's unit in the solver's coordinates
    origins: Array  # (F, 2, 1): the centroids of all usable points, likewise
    noise: float  # the variance of a tracked coordinate, likewise
    cleaned: Cleaned  # the sample
    unmixing: Array  # (columns, 2F): from a centred track to its share of each column
    lost: tuple[int, ...]

    @classmethod
    def build(cls, source: Source, frames: Frames, sample: Sample, seed: int) -> Compressed:
        xp, cleaned = backend_of(frames.origins).xp, Cleaned.of(sample.reading, False, True, seed)
        sums = _sums(source, frames, cleaned.filler)
        if sums.gaps and not cleaned.filler:  # there were none in the sample
            cleaned = Cleaned.filled(sample.reading, False, True, seed)
            sums = _sums(source, frames, cleaned.filler)
        filler, count = cleaned.filler, source.shape[1] - len(sums.lost)
        mean, height = sums.total[:, None] / count, sums.total.shape[0]
        spectrum, modes = eigen(sums.gram - count * mean * mean.T)
        check_depth(spectrum, frames.rounding, filler is not None)
        energy = xp.sum(spectrum**2)
        noise = filler.model.noise if filler else spectral_noise(spectrum, energy, height, count)
        columns = int(xp.count_nonzero(spectrum > _ROUNDING * spectrum[0]))
        spectrum, modes = spectrum[:columns], modes[:, :columns]
        scale, origins = math.sqrt(float(energy) / (height // 2)), xp.reshape(mean, (-1, 2, 1))
        scene = Scene(
            xp.reshape(modes * (spectrum / scale), (-1, 2, columns)),
            noise / scale**2,
            frames.camera(origins, scale),
            pointwise=False,
        )
        return cls(scene, scale, origins, noise, cleaned, (modes / spectrum).T, sums.lost)

    def among_points(self, edges: Edges) -> Edges:
        """Columns are no points, so there are no pairs."""
        return ()

    def expander(self, fit: Fit) -> Expander:
        return Unfolding(self, fit)


@dataclass(frozen=True)
class Unfolding:
    """A fit of the columns, extended to any point."""

    columns: Compressed
    fit: Fit

    @cached_property
    def _factors(self) -> tuple[Array, ...]:
        """Of the map from a centred track to its point, the last to be applied first."""
        xp, unmixing = backend_of(self.fit.points).xp, self.columns.unmixing
        (count, height), points = unmixing.shape, self.columns.scale * self.fit.points
        mixing = xp.reshape(points, (-1, count))
        # Two products cost 5 · count operations a row, and one costs 3 · height.
        return (mixing @ unmixing,) if 5 * count > 3 * height else (unmixing, mixing)

    def _mixed(self, values: Array) -> Array:
        xp, origins = backend_of(values).xp, self.columns.origins
        rows = xp.reshape(values - origins, (-1, values.shape[2]))
        for factor in self._factors:
            rows = factor @ rows
        points = xp.reshape(rows, (values.shape[0], 3, -1))
        points[:, :2, :] += origins
        return points

    @cached_property
    def at_sample(self) -> Expansion:
        return Expansion(self._mixed(self.columns.cleaned.values))

    @cached_property
    def centroids(self) -> Array:
        return self._mixed(self.columns.origins)

    def __call__(self, reading: Reading, start: int) -> Expansion:
        points = self._mixed(_filled(self.columns.cleaned.filler, reading))
        return Expansion(points, None, None, reading.usable if self.columns.lost else None)
