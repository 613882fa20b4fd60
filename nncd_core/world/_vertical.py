"""Which way is up.

Each cue is a 3 x 3 matrix W, such that u' W u is the squared number of standard deviations by
which a unit vector u disagrees with it. The vertical disagrees least with their sum.
"""

import math

import numpy as np

from ._person import unit

PICTURE_UP = np.array([0.0, -1.0, 0.0])
_OVERHEAD = np.array([0.0, -1.0, -0.5])  # tells up from down for cameras that look straight down

_LEAST_TURN = 0.15  # variance of a level direction: an even sweep of 80 degrees
_MOST_WOBBLE = 0.15  # of the axis, as a share of that variance; beyond it the subject tumbles
_LEAST_WOBBLE = 0.002  # that of a steady walk, so that no axis is trusted without limit
_TURN_SAMPLES = 4  # independent looks at the axis that a clip is worth
_LEAN = math.radians(6)  # of a body's mean axis: about 2 degrees in a walk, and 8 in a run
_PICTURE_TILT = math.radians(20)  # of a camera that nothing is known about
_BOB = 0.05  # how far the centre strays from a level, in the subject's radii
_LEAST_TRAVEL = 0.4  # the spread of a path that is more than sway, in radii
_AGREEMENT = math.radians(30)  # cues further apart are about different things, as in a somersault
_STANDING = math.radians(60)  # a body further from the picture's up is taken to be lying


def _along(axis: np.ndarray, deviation: float) -> np.ndarray:
    return (np.eye(3) - np.outer(axis, axis)) / deviation**2


def _turning(rotations: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The axis that stays fixed to both camera and subject, and its deviation in radians."""
    axes, steadiness, _ = np.linalg.svd(rotations.mean(axis=0))
    wobble, turn, _ = 1 - steadiness**2
    if turn < _LEAST_TURN or wobble > _MOST_WOBBLE * turn:
        return None
    axis = axes[:, 0] * math.copysign(1, axes[:, 0] @ _OVERHEAD)
    if np.abs(axis).argmax() == 0:  # across the picture: a roll or a flip
        return None
    return axis, math.sqrt(max(wobble, _LEAST_WOBBLE) / turn / _TURN_SAMPLES)


def _travel(path: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Directions of travel are level, unless they are so steep as to be jumps or climbs."""
    variances, directions = np.linalg.eigh(np.cov(path.T, bias=True))
    level = (variances > _LEAST_TRAVEL**2) & (np.abs(guess @ directions) < math.sin(_AGREEMENT))
    return directions * (level * variances) @ directions.T / max(variances[0], _BOB**2)


def vertical(
    rotations: np.ndarray, path: np.ndarray | None, body: np.ndarray | None
) -> tuple[np.ndarray, str]:
    """Up in the camera's axes, and a note of what showed it.

    Args:
        rotations: (F, 3, 3), from the subject to the camera.
        path: (F, 3), the subject's centre in its own radii, if its distance is known.
        body: from a person's ankles to their shoulders.
    """
    cues: dict[str, np.ndarray] = {}
    guess = PICTURE_UP
    if body is not None and unit(body) @ PICTURE_UP > math.cos(_STANDING):
        guess = unit(body)
        cues["the body's mean axis"] = _along(guess, _LEAN)
    if (turning := _turning(rotations)) and (not cues or turning[0] @ guess > math.cos(_AGREEMENT)):
        guess = turning[0]
        cues["the axis of turning"] = _along(*turning)
    if not cues:
        cues["the picture's up, as the motion does not show all of it"] = _along(
            guess, _PICTURE_TILT
        )
    if path is not None and (travel := _travel(path, guess)).any():
        cues["the direction of travel"] = travel
    up = np.linalg.eigh(np.sum(list(cues.values()), axis=0))[1][:, 0]
    return up * math.copysign(1, up @ guess), "vertical from " + " and ".join(reversed(cues))
