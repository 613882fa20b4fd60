"""Dense tracks as a scene of few columns, for the published methods.

With W = L Qᵀ and Q orthonormal, both published stages commute with Q, so the scene is L and each
point is a mixture of its columns. Only one Gram product and one expansion touch all the points.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import eigen
from .._scene import Edges, Fit, Scene
from .cleaning import Cleaned
from .expansion import Expander, Expansion, check_depth, sum_points
from .frames import Frames, Reading, Sample
from .noise import spectral_noise
from .source import Source

_ROUNDING = 1e-7  # a Gram matrix resolves no singular value below this share of the largest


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
        sums = sum_points(source, frames, cleaned, True)
        if sums.gaps and not cleaned.filler:  # there were none in the sample
            cleaned = Cleaned.filled(sample.reading, False, True, seed)
            sums = sum_points(source, frames, cleaned, True)
        filler, mean, height = (
            cleaned.filler,
            sums.total[:, None] / sums.points,
            sums.total.shape[0],
        )
        spectrum, modes = eigen(sums.gram - sums.points * mean * mean.T)
        check_depth(spectrum, frames.rounding, filler is not None)
        energy = xp.sum(spectrum**2)
        noise = (
            filler.model.noise if filler else spectral_noise(spectrum, energy, height, sums.points)
        )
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
        return _Mixing(self, fit)


@dataclass(frozen=True)
class _Mixing:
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
        points = self._mixed(self.columns.cleaned.fill(reading)[0])
        return Expansion(points, None, None, reading.usable if self.columns.lost else None)
