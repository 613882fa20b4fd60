"""What the names of a person's joints tell: stature, the body's axis, and left from right."""

import re
from dataclasses import dataclass

import numpy as np

# Heights above the floor as shares of stature, after Drillis and Contini (1966).
_SHOULDER_HEIGHT, _ANKLE_HEIGHT = 0.818, 0.039

_JOINTS = ("ankle", "knee", "hip", "shoulder")
_SIDES = (("l", "left"), ("r", "right"))
_ANIMAL = re.compile("tail|paw|hoof|snout|withers", re.IGNORECASE)  # they have knees too


@dataclass(frozen=True)
class Person:
    """Methods take (F, P, 3) points."""

    joints: np.ndarray  # (2, 4) point indices: left and right, from ankle to shoulder

    @staticmethod
    def among(names: list[str], solved: np.ndarray) -> Person | None:
        """From names such as LKnee, left_knee or knee.L, if all eight joints are there."""
        if any(map(_ANIMAL.search, names)):
            return None
        index = {re.sub(r"[\W_]", "", names[i]).casefold(): i for i in np.flatnonzero(solved)}
        found = [
            [index[name] for s in side for name in (s + joint, joint + s) if name in index]
            for side in _SIDES
            for joint in _JOINTS
        ]
        return Person(np.reshape(found, (2, 4))) if all(len(f) == 1 for f in found) else None

    def segments(self, points: np.ndarray) -> np.ndarray:
        """(F, 2, 3, 3): each side's shank, thigh and trunk, pointing up the body."""
        return np.diff(points[:, self.joints], axis=2)

    def stature(self, points: np.ndarray) -> np.ndarray:
        """(F,) from the segments' lengths, which do not depend on the posture."""
        segments = self.segments(points)
        legs = np.linalg.norm(segments[:, :, :2], axis=3).sum(axis=2).mean(axis=1)
        trunk = np.linalg.norm(segments[:, :, 2].mean(axis=1), axis=1)
        return (legs + trunk) / (_SHOULDER_HEIGHT - _ANKLE_HEIGHT)

    def axis(self, points: np.ndarray) -> np.ndarray:
        """(F, 3): from the ankles to the shoulders."""
        return self.segments(points).sum(axis=2).mean(axis=1)

    def ankle_height(self, upright: np.ndarray, touching: np.ndarray) -> float:
        """How far above the floor the lowest of these points stands: 0, unless it is an ankle."""
        lowest = touching[upright[:, touching, 1].argmin(axis=1)]
        on_ankles = np.isin(lowest, self.joints[:, 0]).mean() > 0.5
        return _ANKLE_HEIGHT * float(np.median(self.stature(upright))) if on_ankles else 0.0

    def rightward(self, points: np.ndarray) -> np.ndarray:
        """(F, 3): across the hips and shoulders."""
        left, right = self.joints[:, 2:]
        return (points[:, right] - points[:, left]).sum(axis=1)

    def knee_bend(self, points: np.ndarray) -> float:
        """The mean sine of the knees' flexion. They bend one way: in a mirror it is negative."""
        shanks, thighs, _ = np.moveaxis(unit(self.segments(points)), 2, 0)
        return float(
            np.vecdot(np.cross(thighs, shanks), -unit(self.rightward(points))[:, None]).mean()
        )


def unit(vectors: np.ndarray) -> np.ndarray:
    """Of length one along the last axis. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)
