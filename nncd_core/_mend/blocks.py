"""Mending dense tracks, a block of points at a time. One pass over them finds the faults."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backend import backend_of
from .._linalg import double, evenly
from .._prepare.source import Block, Mender, Source
from .paths import LEAST_SHARED, as_rows, hidden, middles, paths_of, steady, usual
from .rules import Faults, Mending, Rule, apply_rules, columns_of, counted, learn_rules, without
from .subject import Subject

_FRAMES = 24  # enough to tell how a point moves
_ENOUGH = 512  # paths of the subject, from which its motion is learned
_LEAST_JUDGED = 40  # sampled paths that last long enough to show the subject's motion


def _faults(rules: dict[str, Rule], paths: np.ndarray, spans: np.ndarray) -> Faults:
    """Those of the paths that are on the subject for some span of frames."""
    frames = np.arange(len(paths))[:, None]
    rest, faults = apply_rules(rules, hidden(paths, spans[:, 1] == 0))
    beyond = (frames < spans[:, 0]) | (frames >= spans[:, 1])
    return faults | {"drifted": beyond & np.isfinite(rest)}


def _to_judge(rules: dict[str, Rule], paths: np.ndarray) -> np.ndarray:
    """The paths without their faults. One that is mostly wild may be a stray, and stays."""
    rest, faults = apply_rules(rules, paths)
    wild = faults.get("wild", np.zeros(paths.shape, bool))
    return np.where(wild & (wild.sum(axis=0) > np.isfinite(rest).sum(axis=0)), paths, rest)


@dataclass(frozen=True)
class _Cuts:
    """Mends dense tracks anew at each visit, so that nothing of their size is kept."""

    rules: dict[str, Rule]
    points: np.ndarray  # sorted: those that have a fault
    spans: np.ndarray  # (len(points), 2): the range of frames in which each is on the subject

    @np.errstate(all="ignore")
    def __call__(self, block: Block, points: np.ndarray) -> Block:
        rejected = np.zeros(block.tracks.shape[:2], bool)
        places = np.searchsorted(self.points, points).clip(max=len(self.points) - 1)
        if len(own := np.flatnonzero(self.points[places] == points)):
            paths, spans = paths_of(columns_of(block, own))[0], self.spans[places[own]]
            strays = np.isfinite(paths) & ~spans.any(axis=1)
            rejected[:, own] = np.any([strays, *_faults(self.rules, paths, spans).values()], axis=0)
        return without(block, rejected)


@dataclass(frozen=True)
class _Inspector:
    """Finds the faults of dense tracks. Only the points that fail a quick look get a full one."""

    rules: dict[str, Rule]
    flagged: np.ndarray  # the sample's points that the rules mark
    bounds: tuple[float, float]  # of the sample's good coordinates
    subject: Subject | None
    frames: np.ndarray  # that the subject was learned from
    unit: float  # of its paths, which keeps their squares finite
    joined: Sequence[int]  # points that the caller's edges say are the subject's

    def _suspects(self, block: Block, start: int) -> np.ndarray:
        be, flagged = backend_of(block.tracks), self.flagged - start
        sentinels, others = be.host(be.kernels.signs_of_loss(double(block.tracks), *self.bounds))
        suspects = sentinels | (others & ("frozen" in self.rules))
        suspects |= "absent" in self.rules or bool(self.rules.get("clamped"))
        suspects[flagged[(flagged >= 0) & (flagged < len(suspects))]] = True
        return suspects

    def _spans(self, paths: np.ndarray, count: int) -> np.ndarray:
        """Over all `count` frames, from the paths in the subject's."""
        if self.subject is None:
            return np.tile([0, count], (paths.shape[1], 1))
        first, stop = self.subject.spans(paths / self.unit).T
        starts, stops = np.r_[0, self.frames[1:]], np.r_[0, self.frames[:-1] + 1, count]
        return np.c_[starts[first], stops[stop]]

    @np.errstate(all="ignore")
    def __call__(self, block: Block, start: int) -> list[Any]:
        """The counts, and in a list the faulty points beside their spans."""
        be, count = backend_of(block.tracks), block.tracks.shape[0]
        suspects = self._suspects(block, start)
        if self.subject is not None:
            some = block.each(lambda array: be.take(array, self.frames, 0))
            suspects |= self.subject.doubts(some, self.unit)
        if not len(points := np.flatnonzero(suspects)):
            return [Counter(), []]
        paths = paths_of(columns_of(block, points))[0]
        spans = self._spans(steady(_to_judge(self.rules, paths), self.frames), count)
        spans[np.isin(start + points, self.joined)] = 0, count
        faults = _faults(self.rules, paths, spans)
        faulty = ~spans.any(axis=1) | np.any([*faults.values()], axis=(0, 1))
        return [counted(faults), [np.c_[start + points, spans][faulty]]]


def _inspector(block: Block, sample: np.ndarray, fully: bool, joined: Sequence[int]) -> _Inspector:
    given, weights = paths_of(block)
    rules, paths, faults = learn_rules(given, weights, fully)
    shown, subject = np.flatnonzero(np.isfinite(paths).any(axis=1)), None
    frames = shown[evenly(len(shown), _FRAMES)]
    some = steady(paths, frames) if fully else paths[:0]
    judged = np.isfinite(some).sum(axis=0) >= LEAST_SHARED
    unit = float(usual(np.abs(some - middles(some)), share=0.9))
    if unit > 0 and judged.sum() >= _LEAST_JUDGED:
        some = some[:, judged] / unit
        subject = Subject.learn(some[:, evenly(some.shape[1], _ENOUGH)])
        if subject.others:  # they have taken some of those paths, and had a say in the rules
            subject = Subject.learn(some) if some.shape[1] > _ENOUGH else subject
            strays = subject.spans(paths[frames] / unit)[:, 1] == 0
            rules, paths, faults = learn_rules(hidden(given, strays), weights, fully)
    coordinates = as_rows(paths[frames])
    low, high = (
        np.fmin.reduce(coordinates, None, initial=0),
        np.fmax.reduce(coordinates, None, initial=0),
    )
    bounds = float(2 * low - high), float(2 * high - low)
    return _Inspector(
        rules,
        sample[np.any([*faults.values()], axis=(0, 1))],
        bounds,
        subject,
        frames,
        unit,
        joined,
    )


def mend_dense(
    source: Source, block: Block, sample: np.ndarray, fully: bool, joined: Sequence[int]
) -> tuple[Mender | None, Mending]:
    """`block` holds the points of the `sample`."""
    inspector = _inspector(block, sample, fully, joined)
    counts, parts = source.total(inspector)
    found = np.concatenate([np.empty((0, 3), int), *parts])
    points, spans = found[:, 0], found[:, 1:]
    mending = Mending(dict(counts), tuple(points[spans[:, 1] == 0].tolist()))
    return _Cuts(inspector.rules, points, spans) if len(points) else None, mending
