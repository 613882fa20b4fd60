"""The only place that doubts: from evidence to an expected error, and all that follows from it."""

import json
import math
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .reasons import LEAST_CHANGE, Evidence, by_invention, by_lives, by_misfit, flaw

OFFSET = 0.01  # the fit is of log(error + OFFSET), so that it spends little on tiny errors
_LEAST_SHARE = 0.05  # of error + OFFSET that is the error; it keeps that positive
FLAWED_ERROR = 0.2  # the least that is expected of tracks with a flaw: about the flat answer's
_BRIDGED = 2  # frames; a point that is known so near in time is not lost
_MISSED = 0.85  # a result errs by at least this share of how far it misses its own tracks
# Calibrations are fitted on the points that are seen. The others add this error times their share,
# even under a good model, when whole limbs are lost. bench/fit_model_verdict.py compares values.
INVENTED = 0.2
RMS_OVER_TYPICAL = 1.15  # errors scatter round the expected one, and `depth_std` is their RMS


class Holding(NamedTuple):
    """How doubtful depths are held back. `bench/fit_verdict.py` compares other values."""

    first: float = 0.15  # the expected error from which they shrink,
    last: float = 0.27  # and that at which they have the least scale
    least: float = 0.3  # even the most doubtful depths are better than none, at this scale
    deepest: float = 0.45  # as a share of the image's size; great depth needs good evidence
    wide: float = 120.0  # degrees; a view that turns less shows less depth, in proportion
    untouched: float = 0.11  # up to this expected error, those two limits cost more than they save

    def scale(self, expected_error: float, relief: float, turn: float) -> float:
        """`relief` is the depths' share of the shape's norm."""
        if expected_error <= self.untouched:
            return 1.0
        doubt = max(expected_error - self.first, 0) / (self.last - self.first)
        capped = self.deepest * math.sqrt(max(1 - relief**2, 0)) / max(relief, OFFSET)
        capped *= turn / self.wide if turn < self.wide else 1.0
        return max(min(1 - (1 - self.least) * doubt, capped), self.least)


class Factor(NamedTuple):
    """How one measurement bears on the log of the error."""

    weight: float  # of log(measurement + floor)
    floor: float  # below this, a measurement says little more
    least: float  # measurements are clipped to the range that the fit saw
    most: float

    def effect(self, value: float) -> float:
        return self.weight * math.log(min(max(value, self.least), self.most) + self.floor)


class Calibration(NamedTuple):
    intercept: float
    factors: Mapping[str, Factor]
    limit: float  # the greatest expected error of a reliable result
    explain: Callable[[Evidence, bool], str]  # the reason, given whether the result is reliable
    holding: Holding = Holding()
    least_change: float = LEAST_CHANGE  # of a picture that can show depth

    def expected_error(self, evidence: Evidence) -> float:
        effects = (factor.effect(evidence[name]) for name, factor in self.factors.items())
        shifted = math.exp(self.intercept + sum(effects))
        missed = _MISSED * evidence.get("miss", 0)
        return min(max(shifted - OFFSET, _LEAST_SHARE * shifted, missed), 1.0)


@cache
def calibration(name: str, explain: Callable[[Evidence, bool], str]) -> Calibration:
    """The one that a script in bench/ wrote to calibrations/NAME.json."""
    saved = json.loads((files(__package__) / "calibrations" / f"{name}.json").read_bytes())
    factors = {key: Factor(**factor) for key, factor in saved["factors"].items()}
    return Calibration(saved["intercept"], factors, saved["limit"], explain)


def _of_drift() -> Calibration:
    return calibration("short_lived", by_lives)


class Verdict(NamedTuple):
    expected_error: float
    reliable: bool
    reason: str
    depth_scale: float  # by how much to hold the depths back


def lost_shares(known: np.ndarray) -> np.ndarray:
    """(P,) from (F, P) booleans: the share of the frames in which each point is lost."""
    padded = np.pad(known, [(_BRIDGED, _BRIDGED), (0, 0)])
    return 1 - sliding_window_view(padded, 2 * _BRIDGED + 1, axis=0).any(axis=2).mean(axis=0)


def invented_share(known: np.ndarray) -> float:
    return float(np.mean(lost_shares(known) ** 2))


def guessed_error(variances: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(F,) from a model's (F, P) depth variances: an unseen point's x and y are as doubtful."""
    return np.sqrt(3 * np.sum(variances, axis=1, where=~known))


def with_invented(expected_error: float, share: float, weight: float = INVENTED) -> float:
    """The error over all points, if so many rest on the model or the prior alone."""
    return math.hypot(expected_error, weight * share)


def judge(
    evidence: Evidence, calibration: Calibration, drift: Calibration | None = None
) -> Verdict:
    """Short-lived tracks get a second opinion, by a calibration of their `drift`.

    They are filled in along a rigid shape, so they agree with any result and with any other start.
    Holding back does not lessen that error, nor that of `invented` points, which are `guessed` to
    within some error. Frames that do not fit have an error of about 1.
    """
    expected, explain = calibration.expected_error(evidence), calibration.explain
    reliable, drift = expected <= calibration.limit, drift or _of_drift()
    relief, turn = evidence["relief"], evidence.get("turn", math.inf)
    scale = 1.0 if reliable else calibration.holding.scale(expected, relief, turn)
    expected = with_invented(expected, evidence.get("invented", 0.0))
    expected = math.hypot(expected, evidence.get("guessed", 0.0))
    if reliable and expected > calibration.limit:
        reliable, explain = False, by_invention
    expected = min(expected + evidence.get("misfit_frames", 0.0), 1.0)
    if reliable and expected > calibration.limit:
        reliable, explain = False, by_misfit
    if drift.factors.keys() <= evidence.keys():
        expected = max(expected, drifted := drift.expected_error(evidence))
        if reliable and drifted > drift.limit:
            reliable, explain = False, drift.explain
    if reason := flaw(evidence, calibration.least_change):
        return Verdict(max(expected, FLAWED_ERROR), False, reason, scale)
    return Verdict(expected, reliable, explain(evidence, reliable), scale)
