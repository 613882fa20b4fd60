"""Tracks on the host as "paths": (F, n) complex numbers x + iy, NaN where unseen."""

from typing import NamedTuple

import numpy as np

from .._backend import NUMPY, backend_of, loops
from .._prepare.frames import read
from .._prepare.source import Block

LEAST_SHARED = 6  # frames; fewer say nothing about how points move
_FILL_ROUNDS, _FEW_GAPS = 16, 0.02  # a smaller share of gaps takes fewer rounds
_MOST_INNER_SLIP = 1.0  # times the slip on other paths; random drifts give about 1.4
_SPIKE = 5.0  # times the usual step


def paths_of(block: Block) -> tuple[np.ndarray, np.ndarray | None]:
    """A block's paths, and its (F, n) weights unless all are 1."""
    be, reading = backend_of(block.tracks), read(block)
    values = be.host(reading.values)
    paths = np.empty(values[:, 0].shape, complex)
    paths.real, paths.imag = values[:, 0], values[:, 1]
    if reading.weights is None:
        return paths, None
    weights = be.host(reading.weights)
    paths[weights == 0] = np.nan
    return paths, weights


def as_block(paths: np.ndarray) -> Block:
    return Block(np.ascontiguousarray(paths).view(float).reshape(*paths.shape, 2), None, None)


def hidden(paths: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.where(where, np.nan, paths) if where.any() else paths


def usual(values: np.ndarray, axis: int | None = None, share: float = 0.5) -> np.ndarray:
    """A quantile of the values that are not NaN, or NaN if none are. NumPy's is far slower."""
    moved = values.ravel() if axis is None else values.swapaxes(axis, -1)
    ordered, picked = np.array(moved, float, order="C"), np.empty(moved.shape[:-1])
    ordered.sort()
    loops().pick_quantiles(ordered.reshape(picked.size, moved.shape[-1]), share, picked.reshape(-1))
    return picked


def middles(paths: np.ndarray) -> np.ndarray:
    """(F, 1): each frame's median point."""
    both = usual(as_rows(paths), 1)[:, None]
    return both[: len(paths)] + 1j * both[len(paths) :]


def shifted(values: np.ndarray, frames: int) -> np.ndarray:
    """What each frame had so many frames earlier, or later if negative; NaN beyond the ends."""
    moved = np.full_like(values, np.nan)
    if frames > 0:
        moved[frames:] = values[:-frames]
    else:
        moved[:frames] = values[-frames:]
    return moved


def steady(paths: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """These frames, less the observations that stick out from the frames on either side."""
    before, own, after = (paths[(frames + lag).clip(0, len(paths) - 1)] for lag in (-1, 0, 1))
    before[frames == 0], after[frames == len(paths) - 1] = np.nan, np.nan
    spikes = np.fmin(np.abs(own - before), np.abs(own - after))
    return np.where(spikes > _SPIKE * usual(spikes, 0, 0.7), np.nan, own)


def as_rows(paths: np.ndarray) -> np.ndarray:
    """(2F, n) real numbers."""
    return np.concatenate([paths.real, paths.imag + 0 * paths.real])


def rms_distances(paths: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(n, m), between complete paths."""
    p, q = as_rows(paths), as_rows(others)
    squares = (-2 / len(paths) * p.T) @ q
    squares += np.vecdot(p.T, p.T)[:, None] / len(paths)
    squares += np.vecdot(q.T, q.T) / len(paths)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def slips(paths: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(n, m): the standard deviation of the offset between two points; infinite if unknown."""
    if len(paths) >= LEAST_SHARED and np.isfinite(paths).all() and np.isfinite(others).all():
        return rms_distances(paths - paths.mean(axis=0), others - others.mean(axis=0))
    a, b = np.isfinite(paths).astype(float), np.isfinite(others).astype(float)
    p, q = np.nan_to_num(paths), np.nan_to_num(others)
    shared = a.T @ b
    squares = np.concatenate([abs(p) ** 2, a, -2 * as_rows(p)]).T @ np.concatenate(
        [b, abs(q) ** 2, as_rows(q)]
    )
    for part in (np.real, np.imag):
        sums = np.concatenate([part(p), a]).T @ np.concatenate([b, -part(q)])
        squares -= sums**2 / shared.clip(1)
    return np.where(shared >= LEAST_SHARED, np.sqrt(squares.clip(0) / shared.clip(1)), np.inf)


def keep_together(paths: np.ndarray, others: np.ndarray) -> bool:
    """Whether complete paths could be one object: each slips less on the next than on any other.

    Tracks that drift off a rigid subject each go their own way.
    """
    beside = np.argsort(rms_distances(paths, paths))[:, 1]
    within = np.std(paths - paths[:, beside], axis=0)
    return bool(usual(within / slips(paths, others).min(axis=1)) < _MOST_INNER_SLIP)


def filled(paths: np.ndarray) -> np.ndarray:
    """Roughly complete paths: the gaps take the values of ever more of the leading modes."""
    if np.isfinite(paths).all():
        return paths
    gaps = np.isnan(given := as_rows(paths))
    middle = np.nan_to_num(usual(given, 1))[:, None]
    rows = np.where(gaps, 0, given - middle)
    unit = np.abs(rows).max() or 1
    # A rough answer needs no more than single precision, which halves the work.
    rows, free = (rows / unit).astype(np.float32), gaps.astype(np.float32)
    wide, shares = len(rows) < paths.shape[1], np.full_like(free[0], 1 / paths.shape[1])
    rounds, eye = _FILL_ROUNDS if gaps.mean() > _FEW_GAPS else 5, np.eye(min(rows.shape))
    for ridge in np.geomspace(0.3, 1e-4, rounds).repeat(2):
        own = rows - (rows @ shares)[:, None]
        gram = (own @ own.T if wide else own.T @ own).astype(float)
        gram = gram / (ridge * gram.trace() + 1e-300) + eye
        inverse = NUMPY.kernels.invert_positive(gram[None])[0][0].astype(np.float32)
        rows -= free * (inverse @ own if wide else own @ inverse)
    given = np.where(gaps, middle + unit * rows, given)
    return given[: len(paths)] + 1j * given[len(paths) :]


def radius_of(paths: np.ndarray) -> float:
    """The usual distance from a frame's middle."""
    return float(usual(np.abs(paths - middles(paths)), share=0.6))


class Runs(NamedTuple):
    """The stretches of frames in which an (F, n) condition holds for a point."""

    points: np.ndarray
    starts: np.ndarray
    stops: np.ndarray  # one past the last frame

    @classmethod
    def of(cls, condition: np.ndarray) -> Runs:
        points, frames = np.nonzero(np.diff(condition.T, prepend=False, append=False))
        return cls(points[::2], frames[::2], frames[1::2])

    def at(self, values: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Each run's point's value in one frame; NaN beyond the ends."""
        inside = frames.clip(0, len(values) - 1)
        return np.where(inside == frames, values[inside, self.points], np.nan)

    def cover(self, chosen: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """(F, n) booleans: within the chosen runs."""
        edges = np.zeros((shape[0] + 1, shape[1]), bool)
        edges[self.starts[chosen], self.points[chosen]] = True
        edges[self.stops[chosen], self.points[chosen]] = True
        return np.logical_xor.accumulate(edges)[:-1]
