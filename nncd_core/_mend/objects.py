"""Which of a few hundred paths follow the subject, and which the background or something else.

Points that keep together form groups. A group belongs to the subject if some mixture of the
subject's other points follows it, as knees and hips point to planted feet. So it does not matter
whether the camera moves, and to be still is no fault.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._backend import loops
from .._graphs import spanning_tree
from .._linalg import centred, evenly, singular_values
from .._prepare.input import MIN_POINTS
from .._scene import Edges
from .paths import (
    LEAST_SHARED,
    as_rows,
    filled,
    keep_together,
    middles,
    radius_of,
    rms_distances,
    slips,
    usual,
)

_RIDGE = 0.02  # radii: the error allowed to each point of a mixture, which keeps mixtures short
_PREDICTORS = 64  # of dense tracks, that a mixture may use. Of keypoints, it may use all.
_FOLLOWING = 16  # with fewer, a subject's mixtures may well miss its own limbs
_CANDIDATES = 3  # groups tried of each sort, in a round
_ROUNDS = 12  # each leaves out one group
_TIGHT = 0.25  # the background's own points slip by less than this share of its slip on the subject
_UNKNOWN = 9.0  # beyond any slip of paths within the unit circle
_SPREAD = 0.4  # radii: three quarters of a scattered group's pairs are further apart
_SPACING, _MANY = 0.25, 16  # and so are half its neighbours, unless it has this many points
_LEAST_RIGID = 10  # points; fewer fit a rigid body whatever they do
_RIGID = 0.1  # of their distance: how far the scenery's points may slip on each other
_SIMILAR = 0.02  # and how far they may be from where a pan, roll and zoom put them
_WIDER = 1.2  # times the subject's radius: that of a scenery which shows parallax
_ROUND = 1.7  # of a scenery's radii: a picture's corner is nearer than this to its middle
_FLAT = 2.0  # no singular value of noise is so many times their median
_BENT = 0.002  # of the largest singular value: a mode that small bends nothing
_LONGEST_BONE = 1.5  # radii
_STRETCH, _SWING = 0.1, 0.3  # a bone's length varies by less than these shares of it and its slip
_GAP = 1.5  # times the slip between neighbours: dense tracks with less are of one piece
_LIMB_BONES = 3  # from a knee to a toe
_RESTLESS = 2.0  # times the slip between the scenery's points
# For each kind of group, the misses and contrasts that together set it apart; see bench/mending.py.
_LIMITS = {
    "scenery": ((0.03, 10.0), (0.06, 5.0), (0.2, 3.0)),
    "still part": ((0.12, 12.0), (0.4, 4.0)),
    "surface": ((0.05, 10.0), (0.2, 5.0), (0.6, 3.0)),
    "detached": ((0.3, 45.0),),  # two patches of one subject are detached too
    "body": ((0.3, 20.0), (0.6, 4.0)),
    "part": ((1.0, 15.0), (1.5, 4.0)),
}


def _tree(slip: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (n − 1, 2) edges that slip least, in order, and their slips, at most `_UNKNOWN`."""
    order, parents = spanning_tree(slip := np.minimum(slip, _UNKNOWN))
    ends = np.column_stack([order[1:], parents[order[1:]]])
    ends = ends[np.argsort(slip[*ends.T], kind="stable")]
    return ends, slip[*ends.T]


def _between(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The part of an (n, n) matrix that two sets of booleans pick."""
    return matrix.compress(rows, axis=0).compress(columns, axis=1)


def _among(matrix: np.ndarray, group: np.ndarray) -> np.ndarray:
    """A symmetric matrix's entry for each pair in a group."""
    return _between(matrix, group, group)[np.tri(np.count_nonzero(group), k=-1, dtype=bool)]


def _groups(slip: np.ndarray, movements: np.ndarray) -> Iterator[np.ndarray]:
    """Groups that might be apart: the loosest, the tightest, and the points that are still."""
    count, (ends, inner) = len(slip), _tree(slip)
    members, joined = np.eye(2 * count - 1, count, dtype=bool), np.full(2 * count - 1, -1)
    loops().merge_groups(ends, members, joined)
    outer = np.append(inner, 0.0)[joined]  # the slip at which each group joins another
    outer[outer == _UNKNOWN] = 0
    loose = np.argsort(-outer)[: 2 * _CANDIDATES]
    tight = count + np.argsort(-outer[count:] / (inner + 0.02 * usual(inner) + 1e-300))
    yield from members[[*loose, *tight[:_CANDIDATES]]]
    yield movements < _TIGHT * usual(movements, share=0.9)
    yield movements < 2 * usual(movements, share=0.0)


def _spectrum(paths: np.ndarray) -> np.ndarray:
    return singular_values(as_rows(centred(paths)))[:-1]


def _is_rigid(paths: np.ndarray) -> bool:
    """Whether complete paths have three modes, one more for perspective, and only noise besides."""
    spectrum = _spectrum(paths)
    limit = _FLAT * np.median(spectrum[3:]), _BENT * spectrum[0]
    return bool(spectrum[3 + (paths.shape[1] >= _MANY)] < max(limit))


def _distortion(paths: np.ndarray) -> float:
    """The RMS of what no pan, roll and zoom explain in complete paths."""
    own = paths - paths.mean(axis=1, keepdims=True)
    gram = own @ own.conj().T if len(own) < own.shape[1] else own.conj().T @ own
    # Where the rest is small enough to matter, the norm is the first eigenvalue.
    rest = max(gram.trace().real - np.linalg.norm(gram), 0.0)
    return math.sqrt(rest / (len(paths) * (paths.shape[1] - 2)))


def _deformation(paths: np.ndarray) -> float:
    """The RMS of what no rigid body explains in complete paths."""
    spectrum = _spectrum(paths)
    return float(np.sqrt(np.sum(spectrum[3:] ** 2) / (len(paths) * max(paths.shape[1] - 4, 1))))


class Split(NamedTuple):
    """The evidence that a group is no part of the subject."""

    group: np.ndarray  # (n,) booleans
    miss: float  # by which the subject's mixtures fail to follow it, in the subject's radii
    contrast: float  # that miss over those of the subject's own points
    kind: str  # a key of `_LIMITS`

    @property
    def strength(self) -> float:
        """Above 1 if the group is apart."""
        pairs = _LIMITS[self.kind]
        strength = max(min(self.miss / miss, self.contrast / contrast) for miss, contrast in pairs)
        return strength * min(np.count_nonzero(~self.group) / _FOLLOWING, 1)


class _Scatter(NamedTuple):
    spread: float  # how far apart most of a group's points are
    radius: float  # that of the other points


class _Points(NamedTuple):
    paths: np.ndarray
    complete: np.ndarray
    slip: np.ndarray
    distances: np.ndarray  # (n, n): RMS, between the complete paths
    movements: np.ndarray  # (n,): each point's slip on the image

    @classmethod
    def of(cls, paths: np.ndarray) -> _Points:
        paths = paths - paths[np.isfinite(paths)].mean()
        paths /= np.nanmax(np.abs(paths)) or 1
        complete, movements = filled(paths), slips(paths, np.zeros((len(paths), 1)))[:, 0]
        distances = rms_distances(complete, complete)
        return cls(paths, complete, slips(paths, paths), distances, movements)

    def only(self, kept: np.ndarray) -> _Points:
        slip, distances = (_between(array, kept, kept) for array in (self.slip, self.distances))
        return _Points(
            self.paths[:, kept], self.complete[:, kept], slip, distances, self.movements[kept]
        )

    def radius(self, group: np.ndarray) -> float:
        return radius_of(self.complete.compress(group, axis=1))

    def _is_still(self, group: np.ndarray, link: float) -> bool:
        return bool(usual(self.movements[group], share=0.8) < _TIGHT * link)

    def _scatter(self, group: np.ndarray) -> _Scatter | None:
        """None for a group that is close together, as a hand's points are."""
        spread, radius = (
            float(usual(_among(self.distances, group), share=0.25)),
            self.radius(~group),
        )
        return _Scatter(spread, radius) if spread > _SPREAD * radius else None

    def _link(self, group: np.ndarray) -> float:
        """Its least slip on the rest."""
        return float(_between(self.slip, group, ~group).min())

    def _is_scenery(self, group: np.ndarray, scatter: _Scatter, link: float) -> bool:
        """Whether a scattered group is evenly so, and still or rigid."""
        count, (spread, radius) = group.sum(), scatter
        if count < _MANY:
            nearest = np.sort(_between(self.distances, group, group))[:, 1]
            if not usual(nearest) > _SPACING * radius:
                return False
        own, slip = self.complete[:, group], usual(_among(self.slip, group), share=0.8)
        if slip < min((1 if self._is_still(group, link) else _TIGHT) * link, _RIGID * spread):
            return True
        if count > 2 and _distortion(own) < min(_RIGID * link, _SIMILAR * spread):
            return True
        if count < _LEAST_RIGID or not self.radius(group) > _WIDER * radius:
            return False
        return _deformation(own) < min(_TIGHT * link, _RIGID / 2 * spread) and _is_rigid(own)

    def kind(self, group: np.ndarray) -> str:
        """A key of `_LIMITS`."""
        count, link = group.sum(), self._link(group)
        if scatter := self._scatter(group):
            if self._is_scenery(group, scatter, link):
                return "scenery"
            # Hands and feet are no body: they keep with the trunk better than with each other.
            if count >= MIN_POINTS and _tree(_between(self.slip, group, group))[1][-1] < link:
                return "surface" if count >= 2 * _MANY else "body"
        return "still part" if self._is_still(group, link) else "part"

    def lesser(self, group: np.ndarray) -> np.ndarray:
        """The group or the rest: the fewer points, unless the others are the scenery round them."""
        few = group if 2 * group.sum() <= len(group) else ~group
        scatter = self._scatter(~few) if few.sum() >= MIN_POINTS else None
        if not (scatter and self._is_scenery(~few, scatter, self._link(few))):
            return few
        own, others = self.complete[:, few], self.complete[:, ~few]
        if not keep_together(own, others):
            return few
        still = usual(self.movements[~few]) < _TIGHT * usual(self.movements[few])
        aside = usual(np.abs(middles(own) - middles(others))) > _ROUND * self.radius(~few)
        if aside and not still:  # as the rigid haunches and tail of a resting animal are
            return few
        if self.radius(~few) > (0.8 if still else _WIDER) * self.radius(few):
            return (
                ~few if _deformation(others) < (1.5 if still else 0.7) * _deformation(own) else few
            )
        return few

    def split(self, group: np.ndarray, keypoints: bool, kind: str | None = None) -> Split:
        rest = np.flatnonzero(~group)
        links = _between(self.slip, group, ~group)
        nearest = np.argsort(links.min(axis=0))[: _PREDICTORS // 4]
        chosen = rest if keypoints else rest[np.union1d(nearest, evenly(len(rest), _PREDICTORS))]
        body, kind = self.complete[:, chosen], kind or self.kind(group)
        if kind != "part":  # it must not have a say in the subject's gaps
            body = filled(self.paths[:, chosen])
        middle = body.mean(axis=1, keepdims=True)
        body, targets = body - middle, self.complete[:, group] - middle
        rows, radius = as_rows(body), math.sqrt(np.mean(np.abs(body) ** 2)) + 1e-12
        # Filling in can be far off. A point that keeps with one beside it is never further off.
        beyond = (_between(self.distances, group, ~group) - _LONGEST_BONE * radius).clip(0)
        bounds = (links + beyond).min(axis=1)
        if usual(bounds) < radius * min(_LIMITS[kind])[0]:  # whatever the mixtures do
            return Split(group, 0.0, 0.0, kind)
        ridge = len(body) * (_RIDGE * radius) ** 2
        inverse = np.linalg.inv(rows.T @ rows + ridge * np.eye(len(chosen)))
        unseen = 0 * self.paths.real
        misses = np.abs(targets - body @ (inverse @ (rows.T @ as_rows(targets))))
        misses = np.minimum(usual(misses + unseen[:, group], 0, 0.7), bounds)
        # The same for each of the subject's points, from its others.
        inverse -= np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
        own = np.abs(body @ (inverse / inverse.diagonal())) + unseen[:, chosen]
        own_miss = float(usual(usual(own, 0, 0.7), share=0.75))
        # One joint holds a limb. Of the scenery, some point may lie where the subject pivots.
        miss = float(usual(misses, share=0.25 * (kind == "scenery")))
        if kind != "scenery" and group.sum() >= MIN_POINTS:  # the rest may be just a hand
            radius = max(radius, self.radius(group))
        # A mixture may follow by chance, but no limb slips so far.
        miss = max(miss, float(links.min()) - radius)
        return Split(group, miss / radius, miss / (own_miss + 1e-3 * radius), kind)

    def limbs(self, group: np.ndarray) -> np.ndarray:
        """(n,) booleans: the group's points that hang on the rest, by bones that swing."""
        radius, limbs = self.radius(~group), ~group
        # A planted foot is not quite as still as the scenery.
        unrest = usual(np.where(group, self.slip, np.nan), 1, 0.3)
        restless = (unrest > _RESTLESS * usual(unrest[group])) & (group.sum() > 2)
        for _ in range(_LIMB_BONES):
            free = np.flatnonzero(~limbs)
            near = self.distances[np.ix_(free, limbs)] < _LONGEST_BONE * radius
            links = self.slip[np.ix_(free, limbs)]
            near &= links <= 1.5 * links.min(axis=1, keepdims=True)
            ends, others = free[near.nonzero()[0]], np.flatnonzero(limbs)[near.nonzero()[1]]
            lengths = np.abs(self.paths[:, ends] - self.paths[:, others])
            length = usual(lengths, 0)
            stretch = usual(np.abs(lengths - length), 0, 0.8)
            swings = stretch < np.minimum(_STRETCH * length, _SWING * self.slip[ends, others])
            tips = group[others] & (length < _SPACING * radius)  # toes, fingers
            limbs[ends[swings | tips | restless[ends]]] = True
        return limbs & group

    def strays(self, split: Split) -> np.ndarray:
        """Of keypoints that seem apart, those that are."""
        limbs = self.limbs(split.group)
        rest = split.group & ~limbs
        if not limbs.any() or not rest.any():
            return rest
        return rest & (self.only(~limbs).split(rest[~limbs], True).strength > 1)

    def has_gap(self, group: np.ndarray) -> bool:
        """Whether several points stand off from the rest by more than one side's points do."""
        if not 3 <= group.sum() <= len(group) - 3:
            return False
        own, other = np.empty((2, len(group)))
        loops().side_costs(self.slip, group, own, other)
        if not other.min() > _GAP * min(usual(own[side], share=0.9) for side in (group, ~group)):
            return False
        # The sides of a turning subject are seldom seen together, and that is no gap.
        return bool(usual(_between(self.slip, group, ~group)) < _UNKNOWN)

    def detached(self) -> np.ndarray | None:
        """Many dense tracks that lie further from the rest than either part's radius.

        Two subjects that stay in place slip on each other no more than each does on itself.
        """
        order, parents = spanning_tree(self.distances)
        # Prim's tree takes all of its first part before it crosses the longest edge.
        lengths = self.distances[order, parents[order]]
        cut, group = int(lengths.argmax()), np.zeros(len(order), bool)
        group[order[:cut] if 2 * cut < len(order) else order[cut:]] = True
        if group.sum() < _MANY or lengths[cut] < max(self.radius(group), self.radius(~group)):
            return None
        return group

    def splits(self, skeletons: np.ndarray, keypoints: bool) -> list[Split]:
        """Of the likely groups, less the points that share a skeleton's label with the rest."""
        sides = {(g ^ g[0]).tobytes(): g for g in _groups(self.slip, self.movements)}
        likely = [group for group in sides.values() if 0 < group.sum() < len(group)]
        groups = map(self.lesser, likely if keypoints else filter(self.has_gap, likely))
        free = (group & ~np.isin(skeletons, skeletons[~group]) for group in groups)
        tried = (group for group in free if group.any() and np.sum(~group) >= MIN_POINTS)
        splits = [self.split(group, keypoints) for group in tried]
        if not keypoints and (group := self.detached()) is not None:
            splits.append(self.split(group, keypoints, "detached"))
        return splits


def other_objects(paths: np.ndarray, keypoints: bool, edges: Edges = ()) -> np.ndarray:
    """(n,) booleans: the paths that are not the subject's. Edges join points of one object."""
    judged = np.isfinite(paths).sum(axis=0) >= LEAST_SHARED
    apart = np.zeros(len(judged), bool)
    if judged.sum() <= MIN_POINTS:
        return apart
    own = paths[:, judged]
    points = _Points.of(own[np.isfinite(own).any(axis=1)])
    skeletons = np.arange(len(judged))
    for i, j in edges:
        skeletons[skeletons == skeletons[j]] = skeletons[i]
    for _ in range(_ROUNDS):
        left = np.flatnonzero(judged & ~apart)
        # Of sceneries the smallest: a larger may be the same one, with a limb of the subject.
        splits = sorted(
            points.splits(skeletons[left], keypoints),
            key=lambda s: s.group.sum() if s.kind == "scenery" else -s.strength,
        )
        groups = (points.strays(s) if keypoints else s.group for s in splits if s.strength > 1)
        if (group := next(filter(np.any, groups), None)) is None:
            break
        apart[left[group]], points = True, points.only(~group)
    return apart
