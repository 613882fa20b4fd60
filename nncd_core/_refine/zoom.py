"""Each frame's magnification, as the steadiest pairs tell it: posture does not change them."""

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import spaced
from .lengths import FRAMES, across, moments, steadiest

_PAIRS_A_POINT = 2  # about as many as a skeleton and its rigid parts have
_LEAST_ZOOM = 0.025  # a smaller spread of the frames' scales is left to the tolerances
_LEAST_GAIN = 0.45  # in the log of the pairs' steadiness, for a zoom to be believed
_ALONG_VIEW = 0.2  # the weight left to a pair whose length is mostly inferred
_REFITS, _RESELECTIONS = 2, 3  # both settle within these


def _fitted(points: Array, edges: np.ndarray, zoom: Array) -> Array:
    be, frames = backend_of(points), points.shape[0]
    xp, chosen = be.xp, spaced(frames, FRAMES, points)

    def measure(window: slice) -> tuple[Array, Array]:
        directions, lengths = be.kernels.measure_pairs(points[window, ...], be.asarray(edges))
        return lengths, across(directions)

    parts = be.map(measure, be.slices(frames, 24 * len(edges)))
    lengths, weights = (xp.concat(list(part)) for part in zip(*parts, strict=True))
    logs = xp.log(lengths)
    for _ in range(_REFITS):
        mean, tolerance = moments(
            *(xp.take(a, chosen, axis=0) for a in (lengths / zoom[:, None], weights))
        )
        shares = (weights + _ALONG_VIEW) * (mean / tolerance) ** 2
        ratios = xp.vecdot(shares, logs - xp.log(mean)) / xp.sum(shares, axis=1)
        zoom = xp.exp(ratios - xp.mean(ratios))
    return zoom


def find_zoom(points: Array, perspective: bool) -> tuple[Array, np.ndarray]:
    """The (F,) zoom under which pairs are steadiest, if that beats none; and `steadiest` pairs.

    Under `perspective` the subject can come nearer, so even a slight zoom is examined.
    """
    be, (frames, _, count) = backend_of(points), points.shape
    none, few = be.zeros(frames) + 1, _PAIRS_A_POINT * count
    edges, strays = steadiest(points, none)
    if not len(edges):
        return none, edges
    zoom = _fitted(points, edges[:few], none)
    if not perspective and float(be.xp.std(zoom)) < _LEAST_ZOOM:
        return none, edges
    for _ in range(_RESELECTIONS):
        zoom = _fitted(points, steadiest(points, zoom)[0][:few], zoom)
    zoomed_edges, zoomed_strays = steadiest(points, zoom)
    gain = np.mean(np.log(strays[:few] / zoomed_strays[:few]))
    return (zoom, zoomed_edges) if gain > _LEAST_GAIN else (none, edges)
