"""On the host: tracks that disagree with their neighbours, and where lost tracks went.

Images are (F, n, 2), and zero where unseen.
"""

from typing import NamedTuple

import numpy as np

from .._backend import NUMPY
from .warps import TINY, Patches, blamed

_NEIGHBOURS = 18  # three times a quadratic's coefficients, so that half of them may be unseen
_FEWEST = 4  # with fewer seen, neighbours say nothing
_FEWEST_CARRYING = 3  # they give an affine map, and every frame that is solved has so many
_PASSES = 4  # an outlier spoils its neighbours' predictions, and may be a reference
_OUTLYING = 7.0  # an outlier misses by this many times what is usual around it
LEAST_MISS = 0.02  # and by this share of the subject's radius
_SLIPPING = 4.0  # a patch's misfit is more than noise beyond this many times the median
_MOST_LEVERAGE = 9.0  # a point that is extrapolated further only follows its neighbours' mean
_VAST = 1e6  # keeps the variance of a long-lost point finite


def nearest(places: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """For each place, the rows of the `count` nearest `among`. Where they run out, -1."""
    from scipy.spatial import KDTree

    rows = KDTree(among, balanced_tree=False).query(places, count)[1]
    return np.where(rows < len(among), rows, -1)


def radii(images: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(F,): the RMS distance of each frame's seen points from their mean."""
    shares = seen / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    offsets = images - shares[:, None] @ images
    return np.sqrt(np.sum(shares * (offsets[..., 0] ** 2 + offsets[..., 1] ** 2), axis=1)) + TINY


def median_of(values: np.ndarray, counted: np.ndarray, axis: int) -> np.ndarray:
    """The median of the counted values along an axis; zero where there are none."""
    count = counted.sum(axis=axis, keepdims=True)
    ordered = np.sort(np.where(counted, values, np.inf), axis=axis)
    return np.where(count, np.take_along_axis(ordered, count // 2, axis), 0).squeeze(axis)


class Misses(NamedTuple):
    """By how much each observation misses what its neighbours predict."""

    sizes: np.ndarray  # (F, n), less where the prediction is an extrapolation
    pulls: np.ndarray  # (F, n, 2): from each observation to the best guess that it is a part of
    judged: np.ndarray  # (F, n): seen with enough neighbours, and not the reference
    references: np.ndarray  # (n,) frames
    neighbours: np.ndarray  # (n, k)
    reach: np.ndarray  # (n,): the median distance to them

    @classmethod
    def of(
        cls, images: np.ndarray, seen: np.ndarray, trusted: np.ndarray, banned: np.ndarray
    ) -> Misses:
        """Predictions come from `trusted` observations. A `banned` one is no reference."""
        frames, count = seen.shape
        lives, points = np.cumsum(seen & ~banned, axis=0), np.arange(count)
        references = np.argmax(2 * lives > lives[-1], axis=0)
        neighbours = np.empty((count, _NEIGHBOURS + 1), int)
        for frame in np.unique(references):
            shown, own = np.flatnonzero(trusted[frame]), references == frame
            rows = nearest(images[frame, own], images[frame, shown], _NEIGHBOURS + 1)
            neighbours[own] = np.r_[shown, -1][rows]
        neighbours = np.where(neighbours < 0, points[:, None], neighbours)
        offsets = images[references[:, None], neighbours] - images[references, points][:, None]
        by_point, usable = np.ascontiguousarray(images.T), np.ascontiguousarray(trusted.T)
        sizes, judged = np.zeros((count, frames)), np.zeros((count, frames), bool)
        pulls, by_reference = np.zeros((count, frames, 2)), np.argsort(references, kind="stable")
        for part in (by_reference[some] for some in NUMPY.slices(count, 300 * frames)):
            alive = np.flatnonzero(seen[:, part].any(axis=1))
            span = slice(alive[0], alive[-1] + 1) if len(alive) else slice(1)
            patches, near = Patches.of(offsets[part, :, 0], offsets[part, :, 1]), neighbours[part]
            shown = usable[near, span].mT & (near != part[:, None])[:, None]
            mixtures = patches.mixtures(shown * patches.nearness[:, None])
            misses = np.stack(
                [np.vecdot(mixtures, a[near, span].mT) - a[part, span] for a in by_point], axis=2
            )
            spread, enough = 1 + np.vecdot(mixtures, mixtures), shown.sum(axis=2) >= _FEWEST
            sizes[part, span] = np.sqrt(np.vecdot(misses, misses) / spread)
            judged[part, span], pulls[part, span] = enough, misses * (enough / spread)[..., None]
        judged[points, references] = False
        reach = np.median(np.linalg.norm(offsets, axis=2), axis=1)
        return cls(sizes.T, pulls.swapaxes(0, 1), judged.T & seen, references, neighbours, reach)

    @property
    def roughness(self) -> float:
        """The misses' lower quartile, as a share of a neighbourhood. On a surface it is small.

        A few mismatches spoil most neighbourhoods, and so the median.
        """
        shares = (self.sizes / (self.reach + TINY))[self.judged]
        return float(np.quantile(shares, 0.25)) if shares.size else np.inf

    def outlying(self, least: np.ndarray) -> np.ndarray:
        """(F, n): the misses that are above the (F,) `least`, and far beyond their neighbours'."""
        found = self.judged & (self.sizes > least[:, None])
        frames, points = np.nonzero(found)
        around = frames[:, None], self.neighbours[points]
        usual = np.sqrt(
            median_of(self.sizes[around], self.judged[around], 1)
            * median_of(self.sizes, self.judged, 1)[frames]
        )
        found[frames, points] = self.sizes[frames, points] > _OUTLYING * usual
        return found


def screen(images: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, Misses]:
    """The (F, n) observations to trust, and their misses."""
    trusted, banned, least = seen, np.zeros_like(seen), LEAST_MISS * radii(images, seen)
    for _ in range(_PASSES):
        misses = Misses.of(images, seen, trusted, banned)
        rejected, wrong = blamed(misses.outlying(least), seen, misses.references)
        banned |= rejected & wrong
        before, trusted = trusted, seen & ~rejected & ~(banned & wrong)
        if not wrong.any() and np.array_equal(before, trusted):
            break
    return trusted & ~wrong, misses


def _moved(offsets: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, ...]:
    """From neighbours' (n, k, 2) offsets and moves: each point's move, and that move's variance;
    the (n, 2, 2) derivative of the map; and the variance that this leaves of the neighbours' moves.
    """
    patches = Patches.of(offsets[..., 0], offsets[..., 1])
    odd = moves - np.median(moves, axis=1, keepdims=True)
    odd = np.vecdot(odd, odd)
    odd = odd / (_OUTLYING**2 * np.median(odd, axis=1, keepdims=True) + TINY)
    weights = (patches.nearness / (1 + odd**2) ** 2)[:, None]  # a mismatch may have got this far
    shares = weights / weights.sum(axis=2, keepdims=True)
    mixtures = patches.mixtures(weights)
    leverages = np.vecdot(mixtures, mixtures)
    mixtures = np.where(leverages[..., None] > _MOST_LEVERAGE, shares, mixtures)
    spread, rest = offsets - shares @ offsets, moves - shares @ moves
    normal = (spread.mT * shares) @ spread
    normal += (1e-6 * np.linalg.trace(normal) + TINY)[:, None, None] * np.eye(2)
    slopes = np.linalg.solve(normal, (spread.mT * shares) @ rest)
    rest = rest - spread @ slopes
    misfits = np.vecdot(shares[:, 0], np.vecdot(rest, rest))
    return (mixtures @ moves)[:, 0], leverages[:, 0] * misfits, np.eye(2) + slopes.mT, misfits


def _carried(
    images: np.ndarray, seen: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Some points, each moved from frame to frame with the tracks around it while it is lost.

    Errors grow as the patch does, so a point that has been seen edge-on stays uncertain.
    """
    places, variances = images[:, chosen], np.where(seen[:, chosen], 0.0, np.inf)
    covariances, slips, last = np.zeros((len(chosen), 2, 2)), np.zeros(len(chosen)), 0
    for frame in range(1, len(images)):
        lost = np.flatnonzero(~seen[frame, chosen] & np.isfinite(variances[last]))
        shared = np.flatnonzero(seen[last] & seen[frame])
        covariances[seen[last, chosen]], slips[seen[last, chosen]] = 0, 0
        if len(lost) and len(shared) >= _FEWEST_CARRYING:
            before, after, start = images[last, shared], images[frame, shared], places[last, lost]
            rows = nearest(start, before, min(_NEIGHBOURS, len(shared)))
            move, variance, maps, misfits = _moved(
                before[rows] - start[:, None], (after - before)[rows]
            )
            grown = maps @ covariances[lost] @ maps.mT + variance[:, None, None] * np.eye(2) / 2
            # Noise adds up in variance. What is beyond it keeps its direction, and adds up in size.
            slips[lost] += np.sqrt(np.maximum(misfits - _SLIPPING * np.median(misfits), 0))
            covariances[lost], places[frame, lost] = grown.clip(-_VAST, _VAST), start + move
            variances[frame, lost] = (
                np.abs(np.linalg.trace(covariances[lost])) + slips[lost] ** 2 + TINY
            )
        if len(shared) >= _FEWEST_CARRYING or seen[frame].sum() >= seen[last].sum() / 2:
            last = frame  # else the next frame steps over this nearly empty one
    return places, variances


def carry(
    images: np.ndarray, seen: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chosen points in every frame, and (F, n) variances: zero where seen, inf if unknown."""
    own = seen[:, chosen]
    if own.all():
        return images[:, chosen], np.zeros(own.shape)
    ahead, ahead_variances = _carried(images, seen, chosen)
    back, back_variances = (a[::-1] for a in _carried(images[::-1], seen[::-1], chosen))
    first, second = 1 / (ahead_variances + TINY), 1 / (back_variances + TINY)
    total = first + second
    places = (first[..., None] * ahead + second[..., None] * back) / (total + TINY)[..., None]
    variances = np.divide(1, total, out=np.full_like(total, np.inf), where=total > 0)
    return places, np.where(own, 0, variances)
