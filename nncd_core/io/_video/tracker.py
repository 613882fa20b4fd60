"""Tracks on a subject: started where it has none, ended where they fail, and kept as they go."""

from dataclasses import dataclass, field

import numpy as np

from .patches import REACH, Patches
from .subject import LEAST_SHIFT, common_move, discs, gap_for, moved

_SCENERY = 150  # points that are followed on the background
_RESEEDING = 3  # frames between searches for new points
_GROWTH = 2.0  # new points lie within so many gaps of one that is known to be on the subject
# Motion shows the subject if this share of the points leave the background; or, as in a loose box,
# if so many leave it by so many times what it takes.
_LEAST_MOVING_SHARE, _LEAST_FAR, _FAR = 0.25, 24, 3.0
_SCENERY_ERRORS = 3.0  # a point on the subject leaves the background by this many times its error
_MEMORY = 15  # frames for which the place of a lost point still counts as the subject's
_LEAST_LIFE = 5  # frames
_FAILING = 1  # frames at the end of a failed track, in which it was already slipping


@dataclass
class _Group:
    """Points that are being followed."""

    patches: Patches = field(default_factory=Patches.none)
    numbers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    expected: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # were they background
    started: int = 0

    def add(self, new: Patches) -> None:
        self.patches, self.expected = self.patches.joined(new), np.r_[self.expected, new.places]
        self.numbers = np.r_[self.numbers, self.started + np.arange(len(new.places))]
        self.started += len(new.places)

    def follow(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Returns (n,) booleans for the points that survive."""
        followed, good = self.patches.followed(before, after)
        self.patches = followed.only(good)
        self.numbers, self.expected = self.numbers[good], self.expected[good]
        return good

    def shifts(self, move: np.ndarray) -> np.ndarray:
        """How far each point has left the background, which has just made this move."""
        self.expected = moved(self.expected, move)
        return np.linalg.norm(self.patches.places - self.expected, axis=1)


class Tracker:
    """It holds one picture, and the places of the points."""

    def __init__(self, grey: np.ndarray, region: np.ndarray, points: int, exact: bool) -> None:
        """`region` is a mask of bytes. If it is `exact`, all of it is the subject."""
        self._grey, self._points = grey, points
        self._gap = gap_for(int(np.count_nonzero(region)), points)
        self._subject, self._scenery = _Group(), _Group()
        self._subject.add(Patches.at_corners(grey, region, points, self._gap))
        self._seed_scenery(region)
        self._given = self._subject.started if exact else 0
        # How far each point has ever left the background. Above 1, it has moved.
        self._departures = np.zeros(self._subject.started)
        self._lost: list[np.ndarray] = []  # where each of the last frames' lost points are now
        self.rows = [(self._subject.numbers, self._subject.patches.places)]

    @property
    def alive(self) -> int:
        return len(self._subject.numbers)

    @property
    def _moving(self) -> np.ndarray:
        return self._departures > 1

    def _show_the_subject(self, numbers: np.ndarray, weights: np.ndarray | None = None) -> bool:
        """Whether enough of these points have moved."""
        departures = self._departures[numbers]
        share = np.average(departures > 1, weights=weights)
        return bool(share >= _LEAST_MOVING_SHARE or np.sum(departures > _FAR) >= _LEAST_FAR)

    def _seed_scenery(self, subject: np.ndarray) -> None:
        grey, places = self._grey, self._scenery.patches.places
        gap = gap_for(grey.size, 2 * _SCENERY)
        free = ~(subject | discs(grey.shape, places, gap))
        self._scenery.add(Patches.at_corners(grey, free, _SCENERY - len(places), gap))

    def _seed(self, speed: float) -> None:
        """`speed` is the subject's against the background, in pixels a frame."""
        shape, gap, places = self._grey.shape, self._gap, self._subject.patches.places
        moving = self._moving[self._subject.numbers]
        # Until the subject shows itself by moving, its outline is held where it is.
        known = self._show_the_subject(self._subject.numbers)
        remembered = discs(shape, np.concatenate(self._lost), gap)
        # A turning subject shows new surface about as fast as its points move.
        reach = _GROWTH * gap + _RESEEDING * speed if known else 1.5 * gap
        near = discs(shape, places[moving] if known else places, reach)
        near = remembered | near & ~discs(shape, self._scenery.patches.places, 2 * gap)
        if len(self._scenery.numbers) < _SCENERY / 2:
            self._seed_scenery(
                discs(shape, np.concatenate([places, *self._lost]), reach + 4 * REACH)
            )
        free = near & ~discs(shape, places, gap)
        self._subject.add(Patches.at_corners(self._grey, free, self._points - len(places), gap))
        new = self._subject.started - len(self._departures)
        self._departures = np.pad(self._departures, (0, new))

    def push(self, grey: np.ndarray) -> None:
        numbers, before = self.rows[-1]
        good = self._subject.follow(self._grey, grey)
        move = common_move(before[good], self._subject.patches.places, LEAST_SHIFT)
        self._lost.append(before[~good & self._moving[numbers]])
        self._lost = [moved(places, move) for places in self._lost[-_MEMORY:]]
        scenery = self._scenery.patches.places
        scenery = scenery[self._scenery.follow(self._grey, grey)]
        move = common_move(scenery, self._scenery.patches.places)
        errors, self._grey = self._scenery.shifts(move), grey
        least = max(LEAST_SHIFT, _SCENERY_ERRORS * np.median(errors) if len(errors) else 0)
        np.maximum.at(self._departures, self._subject.numbers, self._subject.shifts(move) / least)
        if self.alive and len(self.rows) % _RESEEDING == 0:
            steps = self._subject.patches.places - moved(before[good], move)
            self._seed(float(np.median(np.linalg.norm(steps, axis=1))))
        self.rows.append((self._subject.numbers, self._subject.patches.places))

    def worth_keeping(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the tracks that last and are on the subject, and where they stop."""
        lives, stops = np.zeros((2, self._subject.started), int)
        for frame, (numbers, _) in enumerate(self.rows):
            lives[numbers] += 1
            stops[numbers] = frame + 1
        failing = _FAILING * (stops < len(self.rows))
        kept = lives - failing >= min(_LEAST_LIFE, len(self.rows))
        on_subject = self._moving | (np.arange(len(lives)) < self._given)
        if kept.any() and self._show_the_subject(np.arange(len(lives)), lives):
            kept &= on_subject
        return np.flatnonzero(kept), (stops - failing)[kept]
