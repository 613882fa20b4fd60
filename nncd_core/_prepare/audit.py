"""The evidence that lies in the caller's input, and in how a fit meets it."""

import math

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import quantile, with_third_row
from .expansion import Expansion
from .frames import Frames, Sample

_INSIDE = 0.9  # of the coordinates; a detector puts a few beyond the image's edge
_BRISK = math.radians(30)  # a subject does not turn further than this from frame to frame
_STILL = math.radians(1)  # turns below this are estimation error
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


def slips(frames: Frames, sample: Sample) -> dict[str, float]:
    """Signs of mistakes that no geometry can show, as 0 or 1."""
    lens, (values, weights) = frames.lens, sample.reading
    xp = backend_of(values).xp

    def within(low: float, high: float) -> bool:
        if not bool(xp.any((frames.origins > low) & (frames.origins < high))):
            return False
        low, high = ((bound - frames.origins) / frames.unit for bound in (low, high))
        inside = xp.all((values >= low) & (values <= high), axis=1)
        inside = inside if weights is None else inside[weights > 0]
        return int(xp.count_nonzero(inside)) >= _INSIDE * math.prod(inside.shape)

    if lens.focal is None:
        return {"fractions": float(not lens.is_known and within(0, 1))}
    return {"corner_centre": float(not bool(xp.any(lens.centre != 0)) and within(1, math.inf))}


def _typical_turn(rotations: Array) -> float:
    """The median angle between successive (F, 3, 3) rotations."""
    xp = backend_of(rotations).xp
    traces = xp.sum(rotations[1:, ...] * rotations[:-1, ...], axis=(1, 2))
    return math.acos(min(max((float(quantile(traces, 0.5)) - 1) / 2, -1), 1))


def against_rotations(found: Array, given: Array) -> dict[str, float]:
    """How fast the subject must turn on its own for the given cameras to be right.

    It is 1 at the most that is plausible. Either mirror image may be meant.
    """
    be, full, given = backend_of(found), with_third_row(found), with_third_row(given)
    mirrored = with_third_row(found * be.asarray([1.0, 1.0, -1.0], found.dtype))
    own = min(_typical_turn(given.mT @ side) for side in (full, mirrored))
    return {"own_turn": own / min(_BRISK, _ROUGHER * _typical_turn(full) + _STILL)}
