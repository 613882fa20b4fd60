"""Each frame's magnification, as the steadiest pairs tell it: posture does not change them."""

from typing import NamedTuple

import numpy as np

from .._backend import NUMPY
from .._linalg import spaced
from .lengths import SURVEYED, across, moments, steadiest

_FRAMES = 3 * SURVEYED  # in which a zoom is sought; only one that is believed is read in all
_PAIRS_A_POINT = 2  # about as many as a skeleton and its rigid parts have
_LEAST_ZOOM = 0.025  # a smaller spread of the frames' scales is left to the tolerances
_LEAST_GAIN = 0.45  # in the log of the pairs' steadiness, for a zoom to be believed
_ALONG_VIEW = 0.2  # the weight left to a pair whose length is mostly inferred
_REFITS, _RESELECTIONS = 2, 3  # both settle within these


class _Ruler(NamedTuple):
    """Some pairs' usual lengths, by which a frame's zoom is read."""

    edges: np.ndarray
    lengths: np.ndarray
    tolerances: np.ndarray

    def read(self, lengths: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(F,) logarithms of the zoom, from the pairs' (F, E) lengths and their weights."""
        shares = (weights + _ALONG_VIEW) * (self.lengths / self.tolerances) ** 2
        return np.vecdot(shares, np.log(lengths / self.lengths)) / shares.sum(axis=1)


def _measured(points: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    directions, lengths = NUMPY.kernels.measure_pairs(points, edges)
    return lengths, across(directions)


def _levelled(logs: np.ndarray) -> np.ndarray:
    return np.exp(logs - logs.mean())


def _fitted(points: np.ndarray, edges: np.ndarray, zoom: np.ndarray) -> tuple[np.ndarray, _Ruler]:
    lengths, weights = _measured(points, edges)
    for _ in range(_REFITS):
        ruler = _Ruler(edges, *moments(lengths / zoom[:, None], weights))
        zoom = _levelled(ruler.read(lengths, weights))
    return zoom, ruler


def find_zoom(points: np.ndarray, perspective: bool, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The (F,) zoom under which pairs are steadiest, if that beats none; and `most` such pairs.

    Under `perspective` the subject can come nearer, so even a slight zoom is examined.
    """
    frames, _, count = points.shape
    some, none = points[spaced(frames, _FRAMES, points)], np.ones(frames)
    zoom, few = np.ones(len(some)), _PAIRS_A_POINT * count
    edges, strays = steadiest(some, zoom, most)
    if not len(edges):
        return none, edges
    zoom, ruler = _fitted(some, edges[:few], zoom)
    if not perspective and zoom.std() < _LEAST_ZOOM:
        return none, edges
    for _ in range(_RESELECTIONS):
        zoom, ruler = _fitted(some, steadiest(some, zoom, few)[0], zoom)
    zoomed_edges, zoomed_strays = steadiest(some, zoom, most)
    if not np.mean(np.log(strays[:few] / zoomed_strays[:few])) > _LEAST_GAIN:
        return none, edges
    windows = NUMPY.slices(frames, 24 * few)
    logs = NUMPY.map(lambda own: ruler.read(*_measured(points[own], ruler.edges)), windows)
    return _levelled(np.concatenate(logs)), zoomed_edges
