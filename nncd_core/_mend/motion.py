"""The paths of one object, as a mean and a few modes."""

from dataclasses import dataclass

import numpy as np

from .._backend import NUMPY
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
        variances, axes = np.linalg.eigh((rows - mean) @ (rows - mean).T / count)
        most = min(most, max(3, len(rows) // 3), max(2, count // 2))
        noise = variances[:-most].mean() * count / max(count - most - 1, 1)
        noise = max(noise, 1e-10 * variances[-1], 1e-300)
        edge = _NOISE_EDGE * noise * (1 + np.sqrt(len(rows) / count)) ** 2
        rank = np.clip(np.sum(variances > edge), 1, most)
        return cls(mean, axes[:, -rank:] * np.sqrt(variances[-rank:].clip(0)), noise)

    @classmethod
    def of_most(cls, paths: np.ndarray) -> "Motion":
        """Odd paths get no modes of their own."""
        rows, kept = as_rows(paths), np.ones(paths.shape[1], bool)
        for _ in range(_TRIMS * (paths.shape[1] >= 2 * len(rows))):
            own = rows - rows[:, kept].mean(axis=1, keepdims=True)
            gram = own[:, kept] @ own[:, kept].T
            gram += (1e-6 * gram.trace() + 1e-300) * np.eye(len(gram))
            oddities = np.einsum("ij,ij->j", own, np.linalg.inv(gram) @ own)
            kept = oddities <= usual(oddities, share=_CORE)
        return cls.of(paths[:, kept])

    def _squares(self, paths: np.ndarray) -> np.ndarray:
        """(F, n) squared distances from the best fit; NaN where unseen."""
        rows, rank = as_rows(paths) - self.mean, self.modes.shape[1]
        seen, prior = np.isfinite(rows), self.noise * np.eye(rank)
        products = self.modes.T @ (rows if seen.all() else np.where(seen, rows, 0))
        codes = np.linalg.inv(self.modes.T @ self.modes + prior) @ products
        if len(gaps := np.flatnonzero(~seen.all(axis=0))):
            outer = (self.modes[:, :, None] * self.modes[:, None]).reshape(len(rows), -1)
            grams = (seen[:, gaps].T @ outer).reshape(-1, rank, rank) + prior
            codes[:, gaps] = np.einsum(
                "nij,jn->in", NUMPY.kernels.invert_positive(grams)[0], products[:, gaps]
            )
        rows -= self.modes @ codes
        rows *= rows
        return rows[: len(paths)] + rows[len(paths) :]

    def misses(self, paths: np.ndarray, forgiving: bool = False) -> np.ndarray:
        """(n,) RMS distances from the best fit. `forgiving` leaves out each path's outliers."""
        squares = self._squares(paths)
        for _ in range(3 * forgiving):
            paths = np.where(squares > usual(squares, 0, 1 - _FORGIVEN), np.nan, paths)
            squares = self._squares(paths)
        seen = np.isfinite(squares)
        return np.sqrt(squares.sum(axis=0, where=seen) / seen.sum(axis=0).clip(1))
