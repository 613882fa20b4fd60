"""The evidence that lies in the caller's input, and in how a fit meets it."""

import math

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._graphs import connected_parts
from .._linalg import quantile, spaced, with_third_row
from .._verdict.judge import lost_shares
from .expansion import Expansion
from .frames import Frames, Sample
from .source import MOST_KEYPOINTS

_INSIDE = 0.9  # of the coordinates; a detector puts a few beyond the image's edge
_LARGEST_FRACTION = 2.0  # a subject that leaves the image is still followed for a while
_LEAST_PIXEL = 1.0
# Along a path in time, a step is below this share of a stride of some steps, and within so many
# times the mean step. Points that are listed as frames jump by more than so many longest steps.
_SMOOTH, _STRIDE, _EVEN, _JUMPY = 0.7, 4, 4.0, 1.5
_SOME = 64  # points that are searched for slips, and frames whose breadth is measured
_FIRST = 64  # frames that are searched for a transposition
_BRISK = math.radians(30)  # a subject does not turn further than this from frame to frame
_STILL = math.radians(1)  # turns below this are estimation error
_STEADIER = 0.01  # in the norm of the mean rotation; less is no reason to choose a hand
_RARITY = 4  # a point that is lost for half the frames hardly counts, as the other half tells much
GUESSING = 1.5  # such a point's error, over the subject's deformation; see bench/quirks.py
_ROUGHER = 1.4  # wrong rotations leave the subject turning about twice as fast as the view


def fit_of_tracks(
    fitted: Expansion, sample: Sample, noise: float
) -> tuple[dict[str, float], float]:
    """Evidence, with lengths as shares of the tracks' RMS radius; and that radius."""
    xp, (values, weights), points = backend_of(fitted.points).xp, sample.reading, fitted.points
    misses = (points[:, 0, :] - values[:, 0, :]) ** 2 + (points[:, 1, :] - values[:, 1, :]) ** 2
    given = xp.ones_like(misses) if weights is None else xp.sign(weights)
    kept = given if fitted.outliers is None else xp.where(fitted.outliers, 0.0, given)
    squares = values[:, 0, :] ** 2 + values[:, 1, :] ** 2
    sums = xp.stack([xp.sum(a) for a in (given, kept, kept * misses, kept * squares)])
    seen, accepted, missed, energy = backend_of(sums).host(sums).tolist()
    radius = math.sqrt(energy / accepted) if energy else 1.0
    return {
        "miss": math.sqrt(missed / max(accepted, 1)) / radius,
        "noise": math.sqrt(noise) / radius,
        "missing": 1 - seen / math.prod(misses.shape),
        "outliers": 1 - accepted / seen,
    }, radius


def rarely_seen(sample: Sample, deformation: float) -> dict[str, float]:
    """Keypoints that are seldom seen are held nearly rigid, whatever they do."""
    if sample.reading.weights is None or len(sample.indices) > MOST_KEYPOINTS:
        return {}
    share = float(np.mean(lost_shares(sample.reading.weights > 0) ** _RARITY))
    return {"invented": share, "guessed": GUESSING * deformation * math.sqrt(share)}


def _rows_alike(values: np.ndarray, weights: np.ndarray | None) -> float:
    """How much further a frame's x row lies from the next frame's than from its own y row.

    If all the x rows came before all the y rows, it is about 2. In a film it is near 0, and in
    photographs near 1.
    """
    seen = np.ones_like(values[:, 0]) if weights is None else np.sign(weights)
    seen = seen[:-1] * seen[1:]
    counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)

    def apart(gaps: np.ndarray) -> float:
        gaps = seen * (gaps - np.vecdot(seen, gaps)[:, None] / counts)
        return float(np.median(np.linalg.norm(gaps, axis=1))) + 1e-12

    return apart(values[:-1, 0] - values[1:, 0]) / apart(values[:-1, 0] - values[:-1, 1])


def _is_transposed(frames: Frames, sample: Sample) -> bool:
    """Whether the tracks run smoothly from point to point, and jump from frame to frame."""
    values, weights = sample.reading
    images = (values[:_FIRST] + frames.origins[:_FIRST] / frames.unit).mT
    if weights is not None:
        images = np.where(weights[:_FIRST, :, None], images, np.nan)

    def sizes(moves: np.ndarray, axis: int) -> np.ndarray:
        return np.ma.masked_invalid(np.abs(moves).max(axis=2)).mean(axis=axis).compressed()

    steps, strides = (sizes(images[:, lag:] - images[:, :-lag], 0) for lag in (1, _STRIDE))
    jolts = sizes(np.diff(images, 2, axis=0), 1)
    if not (len(steps) and len(strides) and len(jolts)):
        return False
    smooth = np.median(steps) < _SMOOTH * np.median(strides) and steps.max() < _EVEN * steps.mean()
    return bool(smooth and np.median(jolts) > _JUMPY * steps.max())


def slips(frames: Frames, sample: Sample) -> dict[str, float]:
    """Signs of mistakes that the geometry may not show. All but `rows_alike` are 0 or 1."""
    lens, (length, _, count) = frames.lens, sample.reading.values.shape
    values, weights = sample.reading.take(spaced(count, _SOME, frames.origins), -1)
    given = (frames.unit * values + frames.origins).mT
    images = given.reshape(-1, 2) if weights is None else given[weights > 0]

    def within(low: float, high: float) -> bool:
        return bool(np.mean(np.all((images >= low) & (images <= high), axis=1)) >= _INSIDE)

    evidence = {"rows_alike": _rows_alike(values, weights)} if length > 1 else {}
    evidence["transposed"] = float(sample.whole and _is_transposed(frames, sample))
    if lens.focal is None:
        return evidence | {"fractions": float(not lens.is_known and within(0, _LARGEST_FRACTION))}
    cornered = not lens.centre.any() and within(_LEAST_PIXEL, math.inf)
    return evidence | {"corner_centre": float(cornered)}


def breadth(sample: Sample) -> float:
    """The pictures' narrow extent over their wide one."""
    values = sample.reading.values  # about each frame's centroid, and zero where unseen
    values = values[spaced(len(values), _SOME, values)]
    narrow, wide = np.linalg.eigvalsh(values @ values.mT).sum(axis=0)
    return math.sqrt(max(narrow, 0) / wide)


def untied(sample: Sample) -> float:
    """The share of the points that no chain of shared frames ties to the largest part."""
    weights = sample.reading.weights
    parts = () if weights is None else connected_parts(weights > 0)
    return sum(len(part.columns) for part in parts[1:]) / len(sample.indices)


def _typical_turn(rotations: Array) -> float:
    """The median angle between successive (F, 3, 3) rotations."""
    xp = backend_of(rotations).xp
    traces = xp.sum(rotations[1:, ...] * rotations[:-1, ...], axis=(1, 2))
    return math.acos(min(max((float(quantile(traces, 0.5)) - 1) / 2, -1), 1))


def against_rotations(found: Array, given: Array) -> dict[str, float]:
    """How fast the subject must turn on its own for the given cameras to be right.

    It is 1 at the most that is plausible. Either mirror image may be meant, and `other_hand` is 1
    if the given cameras are those of the fit's mirror image.
    """
    be, full, given = backend_of(found), with_third_row(found), with_third_row(given)
    mirrored = with_third_row(found * be.asarray([1.0, 1.0, -1.0], found.dtype))
    own = min(_typical_turn(given.mT @ side) for side in (full, mirrored))
    same, other = (np.linalg.norm(np.mean(given.mT @ side, axis=0)) for side in (full, mirrored))
    return {
        "own_turn": own / min(_BRISK, _ROUGHER * _typical_turn(full) + _STILL),
        "other_hand": float(other > same + _STEADIER),
    }
