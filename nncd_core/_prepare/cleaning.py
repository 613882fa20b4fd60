"""A sample of the tracks without gaps or outliers."""

from dataclasses import dataclass
from functools import cached_property

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, leading_left, singular_values
from .filler import Filler
from .frames import Reading
from .noise import (
    least_squared_jump,
    left_out_residuals,
    shows_outliers,
    spectral_noise,
    temporal_noise,
)

_MOST_REGRESSED = 256  # points, each of which is predicted from all the others
KNOWN_MODES = 96  # of a sample. Each takes a landmark, and a round costs the cube of their number.
_MOST_MODES = 48  # of a model that is to be too small to absorb outliers


@dataclass(frozen=True)
class Cleaned:
    """A sample's tracks, complete and without outliers."""

    given: Reading
    values: Array
    is_whole: bool  # whether every point was drawn
    outliers: Array | None = None
    filler: Filler | None = None

    @classmethod
    def of(cls, reading: Reading, robust: bool, partial: bool, seed: int) -> Cleaned:
        """Outliers are sought if `robust`. A `partial` sample has to serve for other points too."""
        given = cls(reading, reading.values, not partial)
        if reading.weights is not None or (robust and given._has_outliers()):
            return cls.filled(reading, robust, partial, seed)
        return given

    @classmethod
    def filled(cls, reading: Reading, robust: bool, partial: bool, seed: int) -> Cleaned:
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
