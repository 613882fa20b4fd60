"""Which of a few hundred paths follow the subject, and which the background or something else.

Points that keep together form groups. A group belongs to the subject if some mixture of the
subject's other points follows it, as knees and hips point to planted feet. So it does not matter
whether the camera moves, and to be still is no fault.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._prepare.input import MIN_POINTS
from .._scene import Edges
from .paths import evenly, middles, usual

LEAST_SHARED = 6  # frames; fewer say nothing about how points move
_RIDGE = 0.02  # radii: the error allowed to each point of a mixture, which keeps mixtures short
_PREDICTORS = 64
_CANDIDATES = 3  # groups tried of each sort, in a round
_ROUNDS = 12
_TIGHT = 0.25  # the background's own points slip by less than this share of its slip on the subject
_FILL_ROUNDS = 16
# The limits on `Split`, which bench/mending.py measures.
_LEAST_TEAR, _LEAST_CONTRAST = 0.2, 2.5
_LOOSE_MISS, _LOOSE_CONTRAST = 0.5, 5.0
_LONGEST_LINK = 0.5  # radii: a longer way to the subject excuses no more


def steady(paths: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """These frames, less the observations that stick out from the frames on either side."""
    before, own, after = (paths[(frames + lag).clip(0, len(paths) - 1)] for lag in (-1, 0, 1))
    before[frames == 0], after[frames == len(paths) - 1] = np.nan, np.nan
    spikes = np.fmin(np.abs(own - before), np.abs(own - after))
    return np.where(spikes > 5 * np.fmax(usual(spikes, 0, 0.75), usual(spikes, 1)[:, None]), np.nan, own)


def as_rows(paths: np.ndarray) -> np.ndarray:
    """(2F, n) real numbers."""
    return np.concatenate([paths.real, paths.imag + 0 * paths.real])


def slips(paths: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(n, m): the standard deviation of the offset between two points; infinite if unknown."""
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


def filled(paths: np.ndarray) -> np.ndarray:
    """Roughly complete paths: the gaps take the values of ever more of the leading modes."""
    seen, rows = np.isfinite(as_rows(paths)), as_rows(paths)
    if seen.all():
        return paths
    rows = np.where(seen, rows, np.nan_to_num(usual(rows, 1))[:, None])
    for share in np.geomspace(0.3, 1e-4, _FILL_ROUNDS):
        for _ in range(2):
            middle = rows.mean(axis=1, keepdims=True)
            own = rows - middle if len(rows) < rows.shape[1] else (rows - middle).T
            gram = own @ own.T
            ridge = share * gram.trace() + 1e-300
            own = own - ridge * np.linalg.solve(gram + ridge * np.eye(len(gram)), own)
            rows = np.where(seen, rows, middle + (own if len(rows) < rows.shape[1] else own.T))
    return rows[: len(paths)] + 1j * rows[len(paths) :]


def radius_of(paths: np.ndarray) -> float:
    """The usual distance from a frame's middle."""
    return float(usual(np.abs(paths - middles(paths)), share=0.6))


def _groups(slip: np.ndarray, movements: np.ndarray) -> Iterator[np.ndarray]:
    """Groups that might be apart: the loosest, the tightest, and the points that are still."""
    from scipy.cluster.hierarchy import linkage

    count = len(slip)
    unknown = 2 * np.max(slip, where=np.isfinite(slip), initial=1.0)
    tree = linkage(np.minimum(slip, unknown)[np.triu_indices(count, 1)], "single")
    members, outer = np.eye(2 * count - 1, count, dtype=bool), np.zeros(2 * count - 1)
    for node, (a, b) in enumerate(tree[:, :2].astype(int).tolist()):
        members[count + node], outer[[a, b]] = members[a] | members[b], tree[node, 2]
    outer[outer == unknown] = 0
    loose = np.argsort(-outer)[: 2 * _CANDIDATES]
    tight = count + np.argsort(-outer[count:] / (tree[:, 2] + 0.02 * usual(tree[:, 2]) + 1e-300))
    yield from members[[*loose, *tight[:_CANDIDATES]]]
    yield movements < _TIGHT * usual(movements, share=0.9)
    yield movements < 2 * usual(movements, share=0.0)


def _deformation(paths: np.ndarray) -> float:
    """The RMS of what no rigid body explains in complete paths."""
    rows = as_rows(paths - paths.mean(axis=1, keepdims=True))
    spectrum = np.linalg.svd(rows, compute_uv=False)
    return float(np.sqrt(np.sum(spectrum[3:] ** 2) / (len(paths) * max(paths.shape[1] - 4, 1))))


class Split(NamedTuple):
    """The evidence that a group is no part of the subject."""

    group: np.ndarray  # (n,) booleans
    miss: float  # by which the subject's mixtures fail to follow it, in the subject's radii
    tear: float  # that miss over the distance to the subject: the turn of a bone that joined them
    contrast: float  # that miss over those of the subject's own points
    is_scenery: bool  # whether it is still, or wide and moves as one

    @property
    def strength(self) -> float:
        """Above 1 if the group is apart."""
        loose = min(self.miss / _LOOSE_MISS, self.contrast / _LOOSE_CONTRAST)
        torn = min(self.tear / _LEAST_TEAR, self.contrast / _LEAST_CONTRAST)
        return max(loose, torn * self.is_scenery)


class _Points(NamedTuple):
    paths: np.ndarray
    complete: np.ndarray
    slip: np.ndarray
    movements: np.ndarray  # (n,): each point's slip on the image

    def only(self, kept: np.ndarray) -> "_Points":
        slip = self.slip[np.ix_(kept, kept)]
        return _Points(self.paths[:, kept], self.complete[:, kept], slip, self.movements[kept])

    def lesser(self, group: np.ndarray) -> np.ndarray:
        """The group or the rest: the fewer points, unless the others are a wide, rigid scene."""
        few = group if 2 * group.sum() <= len(group) else ~group
        if few.sum() < max(MIN_POINTS, len(few) // 40):
            return few
        own, others = self.complete[:, few], self.complete[:, ~few]
        still = usual(self.movements[~few]) < _TIGHT * usual(self.movements[few])
        if still or radius_of(others) > 1.2 * radius_of(own):
            return ~few if _deformation(others) < (1.5 if still else 0.7) * _deformation(own) else few
        return few

    def split(self, group: np.ndarray) -> Split:
        rest = np.flatnonzero(~group)
        links = self.slip[np.ix_(group, rest)]
        nearest = np.argsort(links.min(axis=0))[: _PREDICTORS // 4]
        chosen = rest[np.union1d(nearest, evenly(len(rest), _PREDICTORS))]
        body = self.complete[:, chosen]
        middle, radius = body.mean(axis=1, keepdims=True), radius_of(body) + 1e-300
        rows, targets = as_rows(body - middle), self.complete[:, group] - middle
        gram = rows.T @ rows / (len(body) * radius**2)
        inverse = np.linalg.inv(gram + _RIDGE**2 * np.eye(len(gram)))
        mixtures = inverse @ (rows.T @ as_rows(targets)) / (len(body) * radius**2)
        unseen = 0 * np.abs(self.paths)
        misses = usual(np.abs(targets - (body - middle) @ mixtures) + unseen[:, group], 0, 0.7)
        misses = np.minimum(misses, links.min(axis=1))
        # The same for each of the subject's points, from its others.
        inverse -= np.outer(*[inverse.sum(axis=0)] * 2) / inverse.sum()
        own = np.abs((body - middle) @ (inverse / inverse.diagonal())) + unseen[:, chosen]
        frames, some = evenly(len(body), 16), evenly(len(misses), 32)
        members = self.complete[frames][:, group][:, some]
        gaps = usual(np.abs(members[:, :, None] - self.complete[frames][:, None, rest]).min(2), 0)
        miss, link = float(usual(misses, share=0.2)), links.min()
        inner = self.slip[np.ix_(group, group)]
        is_wide = group.sum() > 1 and np.abs(members - members[:, :1]).mean() > 0.25 * radius
        moves_as_one = is_wide and usual(usual(inner + np.diag(np.nan * misses), 0, 0.0)) < _TIGHT * link
        is_rigid = is_wide and group.sum() >= 8 and _deformation(members) < _TIGHT * miss
        return Split(
            group,
            miss / radius,
            miss / (min(float(usual(gaps, share=0.2)), _LONGEST_LINK * radius) + 1e-300),
            miss / (float(usual(usual(own, 0, 0.7), share=0.75)) + 1e-3 * radius),
            bool(moves_as_one or is_rigid or usual(self.movements[group]) < _TIGHT * link),
        )

    def splits(self, edges: np.ndarray) -> list[Split]:
        """Of the likely groups that no edge joins to the rest."""
        sides = {(g ^ g[0]).tobytes(): g for g in _groups(self.slip, self.movements)}
        groups = [
            self.lesser(group)
            for group in sides.values()
            if 0 < group.sum() < len(group) and np.all(group[edges[:, 0]] == group[edges[:, 1]])
        ]
        return [self.split(group) for group in groups if np.sum(~group) >= MIN_POINTS]


def other_objects(paths: np.ndarray, edges: Edges = ()) -> np.ndarray:
    """(n,) booleans: the paths that are not the subject's. Edges join points of one object."""
    judged = np.isfinite(paths).sum(axis=0) >= LEAST_SHARED
    apart = np.zeros(len(judged), bool)
    if judged.sum() <= MIN_POINTS:
        return apart
    own = paths[:, judged]
    own = own[np.isfinite(own).any(axis=1)]
    own = own - own[np.isfinite(own)].mean()
    own /= np.nanmax(np.abs(own)) or 1
    movements = slips(own, np.zeros((len(own), 1)))[:, 0]
    points = _Points(own, filled(own), slips(own, own), movements)
    for _ in range(_ROUNDS):
        left = np.flatnonzero(judged & ~apart)
        pairs = np.array(edges, int).reshape(-1, 2)
        pairs = np.searchsorted(left, pairs[np.isin(pairs, left).all(axis=1)])
        best = max(points.splits(pairs), key=lambda split: split.strength, default=None)
        if best is None or not best.strength > 1:
            break
        apart[left[best.group]], points = True, points.only(~best.group)
    return apart
