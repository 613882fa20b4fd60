"""The only place that doubts: from evidence to an expected error, and all that follows from it."""

import json
import math
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from .reasons import Evidence, flaw

OFFSET = 0.01  # the fit is of log(error + OFFSET), so that it spends little on tiny errors
_LEAST_SHARE = 0.05  # of error + OFFSET that is the error; it keeps that positive
FLAWED_ERROR = 0.2  # the least that is expected of tracks with a flaw: about the flat answer's
# Doubtful depths keep their size until the expected error is the first share of the relief, and
# have the least at the second. bench/fit_verdict.py prints the errors that these were read from.
HOLDING = (0.25, 0.7)
LEAST_DEPTH = 0.3  # even the most doubtful depths are better than none, at this scale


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

    def expected_error(self, evidence: Evidence) -> float:
        effects = (factor.effect(evidence[name]) for name, factor in self.factors.items())
        shifted = math.exp(self.intercept + sum(effects))
        return min(max(shifted - OFFSET, _LEAST_SHARE * shifted), 1.0)


@cache
def calibration(name: str, explain: Callable[[Evidence, bool], str]) -> Calibration:
    """The one that a script in bench/ wrote to calibrations/NAME.json."""
    saved = json.loads((files(__package__) / "calibrations" / f"{name}.json").read_bytes())
    factors = {key: Factor(**factor) for key, factor in saved["factors"].items()}
    return Calibration(saved["intercept"], factors, saved["limit"], explain)


class Verdict(NamedTuple):
    expected_error: float
    reliable: bool
    reason: str
    depth_scale: float  # by how much to hold the depths back


def depth_scale(expected_error: float, relief: float) -> float:
    first, last = HOLDING
    doubt = (expected_error / max(relief, OFFSET) - first) / (last - first)
    return 1 - (1 - LEAST_DEPTH) * min(max(doubt, 0.0), 1.0)


def judge(evidence: Evidence, calibration: Calibration) -> Verdict:
    expected = calibration.expected_error(evidence)
    reliable = expected <= calibration.limit
    scale = 1.0 if reliable else depth_scale(expected, evidence["relief"])
    if reason := flaw(evidence):
        return Verdict(max(expected, FLAWED_ERROR), False, reason, scale)
    return Verdict(expected, reliable, calibration.explain(evidence, reliable), scale)
