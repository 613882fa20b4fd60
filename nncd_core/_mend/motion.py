"""The paths of one object, as a mean and a few modes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nncd_kernels.definitions import packing

from .._backend import NUMPY, loops
from .paths import as_rows, usual

_MOST_MODES = 16
_CORE = 0.7  # the share of an object's paths, the most ordinary, that give its modes
_TRIMS = 5
_NOISE_EDGE = 1.5  # times the largest variance that noise alone would give a mode
_FORGIVEN = 0.06  # of a path's frames, in each of three rounds


@dataclass(frozen=True)
class Motion:
    mean: np.ndarray  # (2F, 1)
    modes: np.ndarray  # (2F, r), each times its standard deviation
    noise: float  # a variance

    @classmethod
    def of(cls, paths: np.ndarray, most: int = _MOST_MODES) -> "Motion":
        """From complete paths, with the modes that stand above their noise."""
        rows, count = as_rows(paths), paths.shape[1]
        mean = rows.mean(axis=1, keepdims=True)
        own, few = (rows - mean) / np.sqrt(count), count < len(rows)
        variances, axes = np.linalg.eigh(own.T @ own if few else own @ own.T)
        most = min(most, max(3, len(rows) // 3), max(2, count // 2))
        noise = variances[:-most].sum() / (len(rows) - most) * count / max(count - most - 1, 1)
        noise = max(noise, 1e-10 * variances[-1], 1e-300)
        edge = _NOISE_EDGE * noise * (1 + np.sqrt(len(rows) / count)) ** 2
        rank = min(max(int(np.count_nonzero(variances > edge)), 1), most)
        axes = axes[:, -rank:]
        return cls(mean, own @ axes if few else axes * np.sqrt(variances[-rank:].clip(0)), noise)

    @classmethod
    def of_most(cls, paths: np.ndarray) -> "Motion":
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
    def _coder(self) -> np.ndarray:
        """From a whole path's products with the modes to its codes."""
        return np.linalg.inv(self.modes.T @ self.modes + self.noise * np.eye(self.modes.shape[1]))

    @cached_property
    def _moments(self) -> np.ndarray:
        """(packed, F): each frame's part of the modes' Gram matrix."""
        x, y = self.modes.reshape(2, len(self.modes) // 2, -1, 1)
        return (x * x.mT + y * y.mT).reshape(len(x), -1).T[packing(x.shape[1])[0]]

    def _fit(self, paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(F, n) squared distances from the best fit, NaN where unseen; and their RMS."""
        rows, seen = np.empty((2 * len(paths), paths.shape[1])), np.empty(paths.shape)
        parts, rms = np.ascontiguousarray(paths).view(float), np.empty(paths.shape[1])
        whole = loops().centred_rows(parts, self.mean, rows, seen)
        products = self.modes.T @ rows
        if whole:
            codes = self._coder @ products
        else:
            ridge = np.full(len(products), self.noise)
            codes = NUMPY.kernels.solve_packed(self._moments @ seen, ridge, products, 0.0)[0]
        loops().squared_misses(rows, self.modes @ codes, seen, rms)
        return seen, rms

    def misses(self, paths: np.ndarray, forgiving: bool = False) -> np.ndarray:
        """(n,) RMS distances from the best fit. `forgiving` leaves out each path's outliers."""
        squares, rms = self._fit(paths)
        for _ in range(3 * forgiving):
            paths = np.where(squares > usual(squares, 0, 1 - _FORGIVEN), np.nan, paths)
            squares, rms = self._fit(paths)
        return rms
