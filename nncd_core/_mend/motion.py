"""The paths of one object, as a mean and a few modes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nncd_kernels import Array
from nncd_kernels.definitions import packing

from .._backend import NUMPY, backend_of
from .._linalg import double
from .._prepare.frames import projected, read
from .._prepare.source import Block
from .paths import as_block, as_rows, usual

_MOST_MODES = 16
_CORE = 0.7  # the share of an object's paths, the most ordinary, that give its modes
_TRIMS = 5
_NOISE_EDGE = 1.5  # times the largest variance that noise alone would give a mode
_RESOLUTION = 1e-6  # paths are of order one, and a difference of their squares resolves no less
_FORGIVEN = 0.06  # of a path's frames, in each of three rounds


@dataclass(frozen=True)
class Motion:
    mean: Array  # (2F, 1)
    modes: Array  # (2F, r), each times its standard deviation
    noise: float  # a variance

    @classmethod
    def of(cls, paths: np.ndarray, most: int = _MOST_MODES) -> Motion:
        """From complete paths, with the modes that stand above their noise."""
        rows, count = as_rows(paths), paths.shape[1]
        mean = rows.mean(axis=1, keepdims=True)
        own, few = (rows - mean) / np.sqrt(count), count < len(rows)
        variances, axes = np.linalg.eigh(own.T @ own if few else own @ own.T)
        most = min(most, max(3, len(rows) // 3), max(2, count // 2))
        noise = variances[:-most].sum() / (len(rows) - most) * count / max(count - most - 1, 1)
        noise = float(max(noise, 1e-10 * variances[-1], 1e-300))
        edge = _NOISE_EDGE * noise * (1 + np.sqrt(len(rows) / count)) ** 2
        rank = min(max(int(np.count_nonzero(variances > edge)), 1), most)
        axes = axes[:, -rank:]
        return cls(mean, own @ axes if few else axes * np.sqrt(variances[-rank:].clip(0)), noise)

    @classmethod
    def of_most(cls, paths: np.ndarray) -> Motion:
        """Odd paths get no modes of their own."""
        rows, kept = as_rows(paths), np.ones(paths.shape[1], bool)
        for _ in range(_TRIMS * (paths.shape[1] >= 2 * len(rows))):
            own = rows - (rows @ kept / kept.sum())[:, None]
            core = own.compress(kept, axis=1)
            gram = core @ core.T
            gram += (1e-6 * gram.trace() + 1e-300) * np.eye(len(gram))
            oddities = np.einsum(
                "ij,ij->j", own, NUMPY.kernels.invert_positive(gram[None])[0][0] @ own
            )
            kept = oddities <= usual(oddities, share=_CORE)
        return cls.of(paths[:, kept])

    @cached_property
    def _coder(self) -> Array:
        """From a whole path's products with the modes to its codes."""
        be = backend_of(self.modes)
        gram = self.modes.T @ self.modes + self.noise * be.eye(self.modes.shape[1])
        return be.kernels.invert_positive(gram[None, ...])[0][0, ...]

    @cached_property
    def _by_frame(self) -> tuple[Array, Array]:
        """The mean as (F, 2, 1) origins, and the modes with each frame's two rows together."""
        xp, frames = backend_of(self.mean).xp, self.mean.shape[0] // 2
        mean, modes = (
            xp.stack([a[:frames, :], a[frames:, :]], axis=1) for a in (self.mean, self.modes)
        )
        return mean, xp.reshape(modes, self.modes.shape)

    @cached_property
    def _moments(self) -> Array:
        """(packed, F): each frame's part of the modes' Gram matrix."""
        be, (rows, rank) = backend_of(self.modes), self.modes.shape
        x, y = self.modes[: rows // 2, :, None], self.modes[rows // 2 :, :, None]
        return be.take(be.xp.reshape(x * x.mT + y * y.mT, (rows // 2, -1)).T, packing(rank)[0], 0)

    def _codes(self, products: Array, seen: Array | None) -> Array:
        """Those of the best fits to some rows about the mean, from the modes times the rows."""
        if seen is None:
            return self._coder @ products
        be = backend_of(products)
        ridge = be.zeros(products.shape[0]) + self.noise
        return be.kernels.solve_packed(self._moments @ seen, ridge, products, 0.0)[0]

    def _read(self, block: Block, unit: float) -> tuple[Array, Array | None]:
        """(2F, n) rows about the mean, and which of their points are seen unless all are."""
        values, weights = read(block, unit * self._by_frame[0], unit)
        rows = backend_of(values).xp.reshape(values, (self.mean.shape[0], values.shape[2]))
        return rows, None if weights is None else double(weights > 0)

    def _misses(self, block: Block, unit: float) -> Array:
        be, (mean, modes), seen = backend_of(block.tracks), self._by_frame, None
        if own := projected(block, unit * mean, unit, modes.T):
            products, energies = own
        else:
            rows, seen = self._read(block, unit)
            products, energies = modes.T @ rows, be.squares(rows)
        xp, codes = be.xp, self._codes(products, seen)
        # By the fit's normal equations, which saves forming it.
        squares = energies - xp.sum(codes * (products + self.noise * codes), axis=0)
        counts = mean.shape[0] if seen is None else xp.maximum(xp.sum(seen, axis=0), 1.0)
        return xp.sqrt(xp.maximum(squares / counts, _RESOLUTION**2))

    def misses_in(self, block: Block, unit: float = 1.0) -> np.ndarray:
        """(n,) RMS distances of tracks in this unit from their best fits, on their backend."""
        be = backend_of(block.tracks)
        return be.host(be.send(self)._misses(block, unit))

    def misses(self, paths: np.ndarray, forgiving: bool = False) -> np.ndarray:
        """The same for paths. `forgiving` leaves out each one's outliers."""
        for _ in range(3 * forgiving):
            rows, seen = self._read(as_block(paths), 1.0)
            rows -= self._by_frame[1] @ self._codes(self._by_frame[1].T @ rows, seen)
            squares = np.where(np.isfinite(paths), rows[::2] ** 2 + rows[1::2] ** 2, np.nan)
            paths = np.where(squares > usual(squares, 0, 1 - _FORGIVEN), np.nan, paths)
        return self.misses_in(as_block(paths))
