"""From the caller's source to a mended one, and the report of what was done."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._backend import backend_of, to_host
from .._linalg import double
from .._prepare.source import Block, Mender, Source, drawn
from .._result import Diagnostics
from .._scene import Edges
from .dense import Subject
from .lost import Frozen, Sentinels, Wild, absent_frames
from .objects import other_objects
from .paths import LEAST_SHARED, as_rows, evenly, hidden, paths_of, steady
from .swaps import true_names

Rule: TypeAlias = Callable[[np.ndarray], np.ndarray]  # from paths to their (F, n) faults
Faults: TypeAlias = dict[str, np.ndarray]  # (F, n) booleans for each kind

_SAMPLE = 1024
_MOST_KEYPOINTS = 160  # more points are dense tracks, which have no names to trade
_GROUPED_FRAMES, _DENSE_FRAMES = 96, 24  # frames that are enough to tell how a point moves


class Mending(NamedTuple):
    """What was done."""

    counts: dict[str, int]  # of observations, by the kind of mistake
    strays: tuple[int, ...]  # the points that were left out

    def reported(self, diagnostics: Diagnostics) -> Diagnostics:
        return replace(diagnostics, mended=self.counts, stray_points=self.strays)


def _in_frames(frames: np.ndarray, paths: np.ndarray) -> np.ndarray:
    return frames & np.isfinite(paths)


def _apply(rules: dict[str, Rule], paths: np.ndarray) -> tuple[np.ndarray, Faults]:
    """The paths without what the rules mark, and what each marks."""
    faults = {}
    for kind, rule in rules.items():
        faults[kind] = rule(paths)
        paths = hidden(paths, faults[kind])
    return paths, faults


def _learn(
    paths: np.ndarray, weights: np.ndarray | None, fully: bool
) -> tuple[dict[str, Rule], np.ndarray, Faults]:
    """The rules for lost points, each learned on what the earlier ones leave; and their outcome."""
    learners: dict[str, Callable[[np.ndarray], Rule]] = {"sentinel": Sentinels.learn}
    if (absent := absent_frames(weights)).any():
        learners = {"absent": lambda _: partial(_in_frames, absent)} | learners
    if fully:
        learners |= {"frozen": Frozen.learn, "wild": Wild.learn}
    rules, faults = {}, {}
    for kind, learn in learners.items():
        rules[kind] = learn(paths)
        faults[kind] = rules[kind](paths)
        paths = hidden(paths, faults[kind])
    return rules, paths, faults


def _counted(faults: Faults) -> Counter[str]:
    return +Counter({kind: int(np.count_nonzero(marked)) for kind, marked in faults.items()})


def _without(block: Block, rejected: np.ndarray) -> Block:
    be = backend_of(block.tracks)
    xp, tracks, mended = be.xp, block.tracks, be.asarray(rejected[..., None])
    tracks = tracks if xp.isdtype(tracks.dtype, "real floating") else double(tracks)
    return block._replace(tracks=xp.where(mended, math.nan, tracks), mended=mended)


def _columns(block: Block, points: np.ndarray) -> Block:
    be = backend_of(block.tracks)
    return block.each(lambda array: be.xp.take(array, be.asarray(points), axis=1))


def _looked_up(table: Block, block: Block, points: np.ndarray) -> Block:
    return _columns(table, points).each(backend_of(block.tracks).asarray)


def _mend_keypoints(block: Block, fully: bool, edges: Edges) -> tuple[Mender | None, Mending]:
    """Few points are mended once, and looked up after that."""
    given, weights = paths_of(block)
    _, paths, faults = _learn(given, weights, fully)
    names = own = np.broadcast_to(np.arange(given.shape[1]), given.shape)
    apart, frames = np.zeros(given.shape[1], bool), np.arange(len(given))[:, None]
    if fully:
        names = true_names(paths)
        shown = np.flatnonzero(np.isfinite(paths).any(axis=1))
        some = shown[evenly(len(shown), _GROUPED_FRAMES)]
        apart = other_objects(steady(paths[frames, names], some), True, edges)
    if apart.any():  # they have had a say in the rules
        _, paths, faults = _learn(hidden(given, np.take(apart, np.argsort(names))), weights, fully)
    faults = {kind: marked & ~apart for kind, marked in faults.items()}
    rejected = np.any([np.isfinite(given) & apart, *faults.values()], axis=0)
    swapped = (names != own) & np.isfinite(paths) & ~apart
    mending = Mending(
        dict(_counted(faults | {"swapped": swapped})), (*np.flatnonzero(apart).tolist(),)
    )
    if not mending.counts and not mending.strays:
        return None, mending
    table = _without(block.each(to_host), rejected).each(lambda array: array[frames, names])
    table = _without(table, np.isfinite(paths[frames, names]) & apart)
    return partial(
        _looked_up, table._replace(mended=(rejected | swapped | table.mended[..., 0])[..., None])
    ), mending


def _faults(rules: dict[str, Rule], paths: np.ndarray, spans: np.ndarray) -> Faults:
    """Those of the paths that are on the subject for some span of frames."""
    frames = np.arange(len(paths))[:, None]
    rest, faults = _apply(rules, hidden(paths, ~spans.any(axis=1)))
    beyond = (frames < spans[:, 0]) | (frames >= spans[:, 1])
    return faults | {"drifted": beyond & np.isfinite(rest)}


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
            paths, spans = paths_of(_columns(block, own))[0], self.spans[places[own]]
            strays = np.isfinite(paths) & ~spans.any(axis=1)
            rejected[:, own] = np.any([strays, *_faults(self.rules, paths, spans).values()], axis=0)
        return _without(block, rejected)


@dataclass(frozen=True)
class _Inspector:
    """Finds the faults of dense tracks. Only the points that fail a quick look get a full one."""

    rules: dict[str, Rule]
    flagged: np.ndarray  # the sample's points that the rules mark
    bounds: tuple[float, float]  # of the sample's good coordinates
    subject: Subject | None
    frames: np.ndarray  # that the subject was learned from

    def _suspects(self, block: Block, start: int) -> np.ndarray:
        be, (low, high) = backend_of(block.tracks), self.bounds
        xp, x, y = be.xp, block.tracks[..., 0], block.tracks[..., 1]
        odd = xp.any(x == y, axis=0)
        if "frozen" in self.rules:
            odd |= xp.any(x[1:, :] == x[:-1, :], axis=0)
            tracks = block.tracks if xp.isdtype(x.dtype, "real floating") else double(block.tracks)
            if not low <= float(xp.min(tracks)) <= float(xp.max(tracks)) <= high:
                odd |= xp.any(xp.any((tracks < low) | (tracks > high), axis=0), axis=1)
        points = start + np.arange(x.shape[1])
        return be.host(odd) | np.isin(points, self.flagged) | ("absent" in self.rules)

    def _spans(self, paths: np.ndarray, count: int) -> np.ndarray:
        """Over all `count` frames, from the paths in the subject's."""
        if self.subject is None:
            return np.tile([0, count], (paths.shape[1], 1))
        first, stop = self.subject.spans(paths).T
        starts, stops = np.r_[0, self.frames[1:]], np.r_[0, self.frames[:-1] + 1, count]
        return np.c_[starts[first], stops[stop]]

    @np.errstate(all="ignore")
    def __call__(self, block: Block, start: int) -> list[Any]:
        """The counts, and in a list the faulty points beside their spans."""
        be, count = backend_of(block.tracks), block.tracks.shape[0]
        suspects = self._suspects(block, start)
        if self.subject is not None:
            some = block.each(lambda array: be.xp.take(array, be.asarray(self.frames), axis=0))
            suspects |= self.subject.doubts(paths_of(some)[0])
        if not len(points := np.flatnonzero(suspects)):
            return [Counter(), []]
        paths = paths_of(_columns(block, points))[0]
        spans = self._spans(steady(_apply(self.rules, paths)[0], self.frames), count)
        faults = _faults(self.rules, paths, spans)
        faulty = ~spans.any(axis=1) | np.any([*faults.values()], axis=(0, 1))
        return [_counted(faults), [np.c_[start + points, spans][faulty]]]


def _inspector(block: Block, sample: np.ndarray, fully: bool, edges: Edges) -> _Inspector:
    given, weights = paths_of(block)
    rules, paths, faults = _learn(given, weights, fully)
    shown, subject = np.flatnonzero(np.isfinite(paths).any(axis=1)), None
    frames = shown[evenly(len(shown), _DENSE_FRAMES)]
    some = steady(paths, frames) if fully else paths[:0]
    judged = np.isfinite(some).sum(axis=0) >= LEAST_SHARED
    if judged.sum() >= _MOST_KEYPOINTS // 2:
        subject = Subject.learn(some[:, judged])
        if subject.others:  # they have had a say in the rules
            strays = ~subject.spans(paths[frames]).any(axis=1)
            rules, paths, faults = _learn(hidden(given, strays), weights, fully)
    coordinates = as_rows(paths[frames])
    low, high = (
        np.fmin.reduce(coordinates, None, initial=0),
        np.fmax.reduce(coordinates, None, initial=0),
    )
    bounds = float(2 * low - high), float(2 * high - low)
    return _Inspector(
        rules, sample[np.any([*faults.values()], axis=(0, 1))], bounds, subject, frames
    )


def mend(source: Source, fully: bool, edges: Edges = ()) -> tuple[Source, Mending]:
    """Unless `fully`, only sentinels and absent frames are mended, which takes no model."""
    points, joined = source.shape[1], [end for edge in edges for end in edge]
    sample = drawn(points, _SAMPLE if fully else _SAMPLE // 4, joined if fully else ())
    block = source.take(sample)
    source = replace(source, taken=(sample, block))
    with np.errstate(all="ignore"):
        if points <= _MOST_KEYPOINTS:
            mender, mending = _mend_keypoints(block, fully, edges)
            return replace(source, mender=mender), mending
        inspector = _inspector(block, sample, fully, edges)
    counts, found = source.total(inspector)
    found = np.concatenate([np.empty((0, 3), int), *found])
    strays = found[found[:, 2] == 0, 0]
    mender = _Cuts(inspector.rules, found[:, 0], found[:, 1:]) if len(found) else None
    return replace(source, mender=mender), Mending(dict(counts), (*strays.tolist(),))
