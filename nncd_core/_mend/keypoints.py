"""Mending a few named points. It is done once, and looked up after that."""

from functools import partial

import numpy as np

from .._backend import backend_of, to_host
from .._linalg import evenly
from .._prepare.source import Block, Mender
from .._scene import Edges
from .lost import faint
from .made_up import interpolated
from .objects import other_objects
from .paths import hidden, paths_of, steady
from .rules import Faults, Mending, columns_of, counted, learn_rules, without
from .swaps import true_names

_FRAMES = 96  # enough to tell how a point moves


def _looked_up(table: Block, block: Block, points: np.ndarray) -> Block:
    return columns_of(table, points).each(backend_of(block.tracks).asarray)


def _without_lost(
    given: np.ndarray, weights: np.ndarray | None, fully: bool
) -> tuple[np.ndarray, Faults]:
    """After the rules that dense tracks have too, those for a detector's keypoints."""
    _, paths, faults = learn_rules(given, weights, fully)
    if fully:
        faults["interpolated"] = interpolated(paths)
        paths = hidden(paths, faults["interpolated"])
    if fully and weights is not None:
        faults["faint"] = faint(weights) & np.isfinite(paths)
        paths = hidden(paths, faults["faint"])
    return paths, faults


def mend_keypoints(
    block: Block, fully: bool, edges: Edges, one_object: bool
) -> tuple[Mender | None, Mending]:
    """From the block of all points."""
    given, weights = paths_of(block)
    paths, faults = _without_lost(given, weights, fully)
    names = own = np.broadcast_to(np.arange(given.shape[1]), given.shape)
    apart, frames = np.zeros(given.shape[1], bool), np.arange(len(given))[:, None]
    if fully:
        names = true_names(paths)
    if fully and not one_object:
        shown = np.flatnonzero(np.isfinite(paths).any(axis=1))
        some = steady(paths[frames, names], shown[evenly(len(shown), _FRAMES)])
        apart = other_objects(some, True, edges)
    strays = np.isfinite(given) & apart[np.argsort(names)]  # under the names that they were given
    if apart.any():  # they have had a say in the rules
        paths, faults = _without_lost(hidden(given, strays), weights, fully)
    swapped = (names != own) & np.isfinite(paths[frames, names])
    counts = dict(counted(faults | {"swapped": swapped}))
    mending = Mending(counts, tuple(np.flatnonzero(apart).tolist()))
    if not counts and not mending.strays:
        return None, mending
    rejected = np.any([strays, *faults.values()], axis=0)
    table = without(block.each(to_host), rejected).each(lambda array: array[frames, names])
    table = table._replace(mended=(rejected[frames, names] | swapped)[..., None])
    return partial(_looked_up, table), mending._replace(
        names=np.where(rejected[frames, names], -1, names)
    )
