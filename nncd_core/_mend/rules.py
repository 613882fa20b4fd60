"""What keypoints and dense tracks share: the rules for lost points, and the report."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of, to_host
from .._checks import computed
from .._linalg import double
from .._prepare.source import Block
from .._result import Diagnostics
from .lost import Frozen, Sentinels, Wild, absent_frames
from .made_up import Clamped
from .paths import hidden

type Rule = Callable[[np.ndarray], np.ndarray]  # from paths to their (F, n) faults
type Faults = dict[str, np.ndarray]  # (F, n) booleans for each kind


class Mending(NamedTuple):
    """What was done."""

    counts: dict[str, int]  # of observations, by the kind of mistake
    strays: tuple[int, ...]  # the points that were left out
    names: np.ndarray | None = None  # (F, P) columns of the keypoints; -1 where one was rejected

    def of_hint(self, depths: Array | None) -> Array | None:
        """A detector's (F, P) depths are wrong where its x and y are."""
        if depths is None or self.names is None:
            return depths
        renamed = np.take_along_axis(to_host(computed(depths)), self.names, axis=1)
        return np.where(self.names < 0, np.nan, renamed)

    def reported(self, diagnostics: Diagnostics) -> Diagnostics:
        return replace(diagnostics, mended=self.counts, stray_points=self.strays)


def _in_frames(frames: np.ndarray, paths: np.ndarray) -> np.ndarray:
    return frames & np.isfinite(paths)


def apply_rules(rules: dict[str, Rule], paths: np.ndarray) -> tuple[np.ndarray, Faults]:
    """The paths without what the rules mark, and what each marks."""
    faults = {}
    for kind, rule in rules.items():
        faults[kind] = rule(paths)
        paths = hidden(paths, faults[kind])
    return paths, faults


def learn_rules(
    paths: np.ndarray, weights: np.ndarray | None, fully: bool
) -> tuple[dict[str, Rule], np.ndarray, Faults]:
    """The rules for lost points, each learned on what the earlier ones leave; and their outcome."""
    learners: dict[str, Callable[[np.ndarray], Rule]] = {"sentinel": Sentinels.learn}
    if (absent := absent_frames(weights)).any():
        learners = {"absent": lambda _: partial(_in_frames, absent)} | learners
    if fully:
        learners |= {"clamped": Clamped.learn, "frozen": Frozen.learn, "wild": Wild.learn}
    rules, faults = {}, {}
    for kind, learn in learners.items():
        rules[kind] = learn(paths)
        faults[kind] = rules[kind](paths)
        paths = hidden(paths, faults[kind])
    return rules, paths, faults


def counted(faults: Faults) -> Counter[str]:
    return +Counter({kind: int(np.count_nonzero(marked)) for kind, marked in faults.items()})


def without(block: Block, rejected: np.ndarray) -> Block:
    be = backend_of(block.tracks)
    xp, tracks, mended = be.xp, block.tracks, be.asarray(rejected[..., None])
    tracks = tracks if xp.isdtype(tracks.dtype, "real floating") else double(tracks)
    return block._replace(tracks=xp.where(mended, math.nan, tracks), mended=mended)


def columns_of(block: Block, points: np.ndarray) -> Block:
    return block.each(lambda array: backend_of(array).take(array, points, 1))
