"""Following small patches of a picture from frame to frame.

Pyramidal Lucas–Kanade flow proposes each move, and must lead back when it is run backwards. Its
errors would add up, so each patch is then aligned with its first appearance under an affine map
(Shi and Tomasi, 1994). A patch that slides along an outline stops matching, and ends there.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .frames import opencv

REACH = 8  # pixels from a patch's middle to its edge
_LEVELS = 4  # halvings of the picture, each of which doubles the move that can be followed
_GUIDES = 5  # neighbours whose median move is a second guess
_MOST_ROUND_TRIP = 1.0  # pixels by which the flow may fail to come back
_MOST_CORRECTION = 2.0  # pixels by which the alignment may differ from the flow
_LEAST_LIKENESS = 0.85  # the correlation with the first appearance
_MOST_SQUEEZE = 2.5  # the factor by which a patch may shrink or grow along any direction
_ALIGNMENTS = 3
_DAMPING = np.diag([1e-3, 1e-3, 0.03, 0.03, 0.03, 0.03])  # shares of the patch's own stiffness
_CORNER_QUALITY = 0.01  # of the best corner's
_LEAST_CONTRAST = 2.0  # grey levels, RMS: below this a patch shows only the codec's noise

_GRID = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1][::-1].reshape(2, -1).astype(np.float32)
_WINDOW = np.exp(-np.sum(_GRID**2, axis=0) / REACH**2)
_WINDOW /= _WINDOW.sum()


def _looks(grey: np.ndarray, places: np.ndarray, warps: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each patch's pixels, with a weighted mean of 0 and variance of 1; and its contrast."""
    cv2, where = opencv(), (warps @ _GRID + places[..., None]).astype(np.float32)
    pixels = cv2.remap(
        grey, where[:, 0], where[:, 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    pixels -= (pixels @ _WINDOW)[:, None]
    contrasts = np.sqrt(pixels**2 @ _WINDOW)
    return pixels / (contrasts[:, None] + 1e-3), contrasts


class Patches(NamedTuple):
    places: np.ndarray  # (n, 2)
    warps: np.ndarray  # (n, 2, 2): from the first appearance to the present one
    templates: np.ndarray  # (n, pixels): the first appearance
    solvers: np.ndarray  # (n, 6, pixels): from a difference in looks to a change of the map

    @classmethod
    def none(cls) -> Patches:
        shapes = (2,), (2, 2), _WINDOW.shape, (6, *_WINDOW.shape)
        return cls(*(np.empty((0, *shape), np.float32) for shape in shapes))

    @classmethod
    def at_corners(cls, grey: np.ndarray, allowed: np.ndarray, most: int, gap: float) -> Patches:
        """New ones, at least `gap` apart, where a mask of bytes allows them."""
        corners = opencv().goodFeaturesToTrack(
            grey, max(most, 1), _CORNER_QUALITY, gap, mask=allowed, blockSize=5
        )
        if corners is None or most < 1:
            return cls.none()
        places, side = corners.reshape(-1, 2), 2 * REACH + 1
        warps = np.tile(np.eye(2, dtype=np.float32), (len(places), 1, 1))
        templates, contrasts = _looks(grey.astype(np.float32), places, warps)
        slopes = np.gradient(templates.reshape(-1, side, side), axis=(2, 1))
        (x, y), (u, v) = (slope.reshape(templates.shape) for slope in slopes), _GRID / REACH
        moves = np.stack([x, y, x * u, x * v, y * u, y * v], axis=1)
        moves -= (moves @ _WINDOW)[..., None]
        normal = (moves * _WINDOW) @ moves.mT
        stiffness = (normal[:, :1, :1] + normal[:, 1:2, 1:2]) / 2 + 1e-9
        solvers = np.linalg.inv(normal + stiffness * _DAMPING).astype(np.float32) @ (
            moves * _WINDOW
        )
        found = cls(places, warps, templates, solvers)
        return found.only((contrasts > _LEAST_CONTRAST) & _inside(places, grey))

    def only(self, kept: np.ndarray) -> Patches:
        return Patches(*(array[kept] for array in self))

    def joined(self, other: Patches) -> Patches:
        return Patches(*map(np.concatenate, zip(self, other, strict=True)))

    def followed(self, before: np.ndarray, after: np.ndarray) -> tuple[Patches, np.ndarray]:
        """The patches in the next grey picture, and (n,) booleans for those that are still good.

        Near an outline, the pyramid's coarse levels show mostly background. So a patch that fails
        gets a second try, without them, from the move of its neighbours.
        """
        from scipy.spatial import KDTree

        if not len(self.places):
            return self, np.zeros(0, bool)
        found, good = self._moved(before, after, np.zeros_like(self.places), _LEVELS)
        if _GUIDES <= good.sum() < len(good):
            guides = KDTree(self.places[good]).query(self.places[~good], _GUIDES)[1]
            moves = np.median((found.places - self.places)[good][guides], axis=1)
            again, saved = self.only(~good)._moved(before, after, moves, 0)
            found.places[~good], found.warps[~good] = again.places, again.warps
            good[~good] = saved
        return found, good

    def _moved(
        self, before: np.ndarray, after: np.ndarray, guesses: np.ndarray, levels: int
    ) -> tuple[Patches, np.ndarray]:
        cv2, grey = opencv(), after.astype(np.float32)
        flow = partial(
            cv2.calcOpticalFlowPyrLK,
            winSize=(2 * REACH + 1,) * 2,
            maxLevel=levels,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        ahead, found, _ = flow(before, after, self.places, self.places + guesses)
        back, found_back, _ = flow(after, before, ahead, ahead - guesses)
        places, warps = ahead, self.warps
        for _ in range(_ALIGNMENTS):
            looks = _looks(grey, places, warps)[0]
            steps = (self.solvers @ (looks - self.templates)[..., None]).clip(-2, 2)
            places = places - (warps @ steps[:, :2])[..., 0]
            warps = warps - warps @ steps[:, 2:].reshape(-1, 2, 2) / REACH
        squeezes = np.abs(np.log(np.linalg.svdvals(warps) + 1e-9)).max(axis=1)
        good = (found & found_back)[:, 0].astype(bool) & _inside(places, after)
        good &= np.linalg.norm(back - self.places, axis=1) < _MOST_ROUND_TRIP
        good &= np.linalg.norm(places - ahead, axis=1) < _MOST_CORRECTION
        good &= (looks * self.templates) @ _WINDOW > _LEAST_LIKENESS
        return self._replace(places=places, warps=warps), good & (squeezes < np.log(_MOST_SQUEEZE))


def _inside(places: np.ndarray, picture: np.ndarray) -> np.ndarray:
    limits = np.array(picture.shape[1::-1]) - 1 - REACH / 2
    return np.all((places >= REACH / 2) & (places <= limits), axis=1)
