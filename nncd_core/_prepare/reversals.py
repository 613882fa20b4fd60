"""Finding where a chain of cameras has slipped into its mirror image.

Over a few frames, a shallow subject that turns one way looks like its mirror image turning the
other. Short-lived tracks leave only a few points to object when the two are joined, and no descent
leads from such a join to the right one. So at one frame after another, all that follows is
mirrored, and the frames around the cut are adjusted to see whether they then fit better.

This is small work that branches, so it runs on the host. A pose is a 4 x 4 matrix from the world to
a camera whose depths are about zero at the subject. Values are (F, 2, n), and weights are (F, n).
"""

from typing import NamedTuple

import numpy as np

from .._backend import NUMPY
from .._linalg import spaced, with_third_row

_KEYS_IN_A_LIFE = 6  # of a typical track; more keyframes than these show nothing new
_REACH, _STRIDE = 9, 3  # in keyframes: to either side of a cut, and between two cuts
_LEAST_VIEWS, _MOST_POINTS = 3, 160  # of a point that a cut is tried on, and of such points
# A cut gets a few steps, and more if its cost is then below this many times the uncut one.
_FIRST_STEPS, _MORE_STEPS, _PROMISING = 2, 3, 1.1
_LEAST_GAIN = 0.02  # of the cost; a smaller one may be only the gain of adjusting
_DAMPING, _TRIES = 1e-4, 3  # of a step: for each point that a frame shows, and with ever more of it
RIDGE = 1e-3  # holds a point whose few views leave its depth open
_MIRROR = np.diag([1.0, 1.0, -1.0, 1.0])


class _Bundle(NamedTuple):
    """Poses, and the points that fit the tracks best under them."""

    poses: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    seen: np.ndarray  # (F, 3, n): the points in each camera's frame
    whitened: np.ndarray  # (F, 2, 3, n): the cameras, times the root of each point's covariance
    cost: float

    @classmethod
    def of(cls, poses: np.ndarray, values: np.ndarray, weights: np.ndarray) -> _Bundle:
        cameras, count = poses[:, :2, :3], values.shape[2]
        grams = weights.T @ (cameras.mT @ cameras).reshape(-1, 9)
        roots = np.linalg.inv(np.linalg.cholesky(grams.reshape(-1, 3, 3) + RIDGE * np.eye(3)))
        rows = ((values - poses[:, :2, 3:]) * weights[:, None]).reshape(-1, count)
        points = np.vecmat(np.matvec(roots, rows.T @ cameras.reshape(-1, 3)), roots).T
        seen = poses[:, :3, :3] @ points + poses[:, :3, 3:]
        cost = np.sum(weights[:, None] * (values - seen[:, :2]) ** 2) + RIDGE * np.sum(points**2)
        whitened = (cameras.reshape(-1, 3) @ roots.T.reshape(3, -1)).reshape(-1, 2, 3, count)
        return cls(poses, values, weights, seen, whitened, float(cost))

    def _system(self) -> tuple[np.ndarray, np.ndarray]:
        """Gauss–Newton's, for each frame's turn and shift, with the points eliminated."""
        frames, root = np.arange(len(self.poses)), np.sqrt(self.weights)[:, None]
        (x, y, z), one, zero = (root * self.seen).swapaxes(0, 1), root[:, 0], 0 * self.weights
        slopes = np.array([[zero, z, -y, one, zero], [-z, zero, x, zero, one]])
        slopes = slopes.transpose(2, 0, 1, 3)
        coupling = np.einsum("fakn,faxn->fkxn", slopes, root[:, None] * self.whitened)
        coupling = coupling.reshape(5 * len(frames), -1)
        matrix = -(coupling @ coupling.T)
        matrix.reshape(len(frames), 5, -1, 5)[frames, :, frames] += (slopes @ slopes.mT).sum(axis=1)
        misses = root * (self.values - self.seen[:, :2])
        return matrix, np.matvec(slopes, misses).sum(axis=1).ravel()

    def _stepped(self) -> _Bundle:
        matrix, pull = self._system()
        damping = _DAMPING * max(self.weights.sum(axis=1).mean(), 1) * np.eye(len(pull))
        for attempt in range(_TRIES):
            steps = np.linalg.solve(matrix + 10**attempt * damping, pull).reshape(-1, 5)
            half = np.cross(np.eye(3), steps[:, None, :3]) / 2
            turns = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)  # Cayley's transform
            moved = _poses(turns, steps[:, 3:]) @ self.poses
            if (trial := self.of(moved, self.values, self.weights)).cost < self.cost:
                return trial
        return self

    def adjusted(self, steps: int) -> _Bundle:
        return self._stepped().adjusted(steps - 1) if steps else self


def _poses(rotations: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(rotations), 1, 1))
    poses[:, :3, :3], poses[:, :2, 3] = rotations, shifts
    return poses


def _mirrored(poses: np.ndarray, cut: int) -> np.ndarray:
    """From the cut on, they show the world's mirror image in that frame's image plane."""
    world = np.linalg.solve(poses[cut], _MIRROR @ poses[cut])
    return np.concat([poses[:cut], _MIRROR @ poses[cut:] @ world])


class _Trial(NamedTuple):
    gain: float  # the share of the cost around the cut that mirroring saves
    first: int  # the frame at which
    poses: np.ndarray  # these begin


def _tried(poses: np.ndarray, values: np.ndarray, weights: np.ndarray, cut: int) -> _Trial:
    first = max(cut - _REACH, 0)
    near = slice(first, cut + _REACH + 1)
    shown = np.flatnonzero(np.count_nonzero(weights[near], axis=0) >= _LEAST_VIEWS)
    if not len(shown):
        return _Trial(0.0, first, poses[near])
    shown = shown[spaced(len(shown), _MOST_POINTS, shown)]
    tracks = values[near][..., shown], weights[near][:, shown]
    kept = _Bundle.of(poses[near], *tracks).adjusted(_FIRST_STEPS - 1)
    other = _Bundle.of(_mirrored(poses[near], cut - first), *tracks).adjusted(_FIRST_STEPS)
    if other.cost < _PROMISING * kept.cost:
        kept, other = kept.adjusted(_MORE_STEPS), other.adjusted(_MORE_STEPS)
    return _Trial(1 - other.cost / kept.cost if kept.cost else 0.0, first, other.poses)


def _spliced(poses: np.ndarray, cut: int, trial: _Trial) -> np.ndarray:
    """The frames before and after the trial's keep their places relative to its ends."""
    poses, first, last = _mirrored(poses, cut), trial.first, trial.first + len(trial.poses) - 1
    before = poses[:first] @ np.linalg.solve(poses[first], trial.poses[0])
    after = poses[last + 1 :] @ np.linalg.solve(poses[last], trial.poses[-1])
    return np.concat([before, trial.poses, after])


def keyframes(seen: np.ndarray) -> np.ndarray:
    """Evenly spread frames, the first and last among them."""
    stride = max(int(np.median(seen.sum(axis=0))) // _KEYS_IN_A_LIFE, 1)
    return np.append(np.arange(0, len(seen) - 1, stride), len(seen) - 1)


def unreversed(
    views: np.ndarray, values: np.ndarray, weights: np.ndarray, keys: np.ndarray
) -> np.ndarray | None:
    """All frames' (F, 2, 3) cameras, from the keyframes' (K, 2, 4) views and their tracks.

    None if no cut gains.
    """
    poses = _poses(with_third_row(views[..., :3]), views[..., 3])
    poses[:, 2, 3] = -np.average(_Bundle.of(poses, values, weights).seen[:, 2], 1, weights)
    cuts, given = range(1, len(keys) - 1, _STRIDE), poses
    gains = {cut: _tried(poses, values, weights, cut).gain for cut in cuts}
    for _ in cuts:
        if gains[best := max(cuts, key=gains.__getitem__)] < _LEAST_GAIN:
            break
        poses = _spliced(poses, best, _tried(poses, values, weights, best))
        near = (cut for cut in cuts if abs(cut - best) <= _REACH)
        gains |= {cut: _tried(poses, values, weights, cut).gain for cut in near}
    if poses is given:
        return None
    entries = poses[:, :2, :3].reshape(-1, 6).T
    between = np.transpose([np.interp(np.arange(keys[-1] + 1), keys, entry) for entry in entries])
    return NUMPY.kernels.project_rows(np.ascontiguousarray(between).reshape(-1, 2, 3))
