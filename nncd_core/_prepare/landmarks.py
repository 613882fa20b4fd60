"""From the caller's points to a scene of a few of them, the landmarks, and back.

Keypoints are all landmarks. Of many points, a well-spread few are, and the others lend them what
they know about each frame. Afterwards each other point is the mixture of landmarks that gives its
track, so that only one sum and one expansion touch all the points.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array, Mixtures

from .._backend import backend_of
from .._lowrank.landmarks import farthest_points, regression
from .._scene import Edges, Fit, Scene
from .cleaning import KNOWN_MODES, Cleaned
from .expansion import Expander, Expansion, Factored, check_depth, sum_points
from .frames import Frames, Reading, Sample
from .noise import noise_edge
from .source import Block, Source

LEAST_LANDMARKS = 56  # whatever the tracks' rank
MOST_LANDMARKS = KNOWN_MODES
MOST_JOINED = 192  # landmarks, when the caller's edges ask for more
_SPARE = 8  # landmarks beyond the tracks' rank
UNEXPLAINED = 1e-5  # modes that together hold less than this share of the tracks do not count
LENDING = 0.3  # further points, for each mode, that halve the weight of a point's own track


class _Modes(NamedTuple):
    """The leading modes of a sample's centred tracks, as far as they stand above the noise."""

    spectrum: Array
    basis: Array  # (2F, r)
    noise: float


def _modes(cleaned: Cleaned, rounding: float) -> _Modes:
    xp, (frames, _, count) = backend_of(cleaned.values).xp, cleaned.values.shape
    spectrum, basis = cleaned.modes
    check_depth(spectrum, rounding, cleaned.filler is not None)
    noise, energy = cleaned.noise(spectrum), xp.linalg.vector_norm(cleaned.tracks) ** 2
    above = spectrum > noise_edge(noise, 2 * frames, count)
    matter = xp.cumulative_sum(spectrum**2) - spectrum**2 < (1 - UNEXPLAINED) * energy
    rank = max(3, int(xp.count_nonzero(above & matter)))
    return _Modes(spectrum[:rank], basis[:, :rank], noise)


def affordable(edges: Edges) -> Edges:
    """All the edges if they join few enough points; else as many as do, evenly spread."""
    if len({end for edge in edges for end in edge}) <= MOST_JOINED:
        return edges
    ends = {end for edge in edges[:: -(-2 * len(edges) // MOST_JOINED)] for end in edge}
    return tuple(edge for edge in edges if ends.issuperset(edge))


def _choose(cleaned: Cleaned, modes: _Modes, joined: list[int]) -> np.ndarray:
    """The landmarks' columns in the sample. They include those that edges join."""
    be, count = backend_of(cleaned.values), cleaned.values.shape[2]
    wanted = max(
        LEAST_LANDMARKS, min(modes.spectrum.shape[0] + _SPARE, MOST_LANDMARKS), len(joined)
    )
    if wanted >= count:
        return np.arange(count)
    # Half-whitened, points lie apart if they are far apart or if they move differently.
    coefficients = modes.basis.T @ be.xp.reshape(cleaned.tracks, (-1, count))
    places = coefficients / be.xp.sqrt(modes.spectrum)[:, None]
    merits = (
        be.zeros(count) + 1 if cleaned.trust is None else be.xp.mean(cleaned.trust, axis=0) ** 2
    )
    return farthest_points(places, merits, wanted, joined)


def _scene(
    frames: Frames, cleaned: Cleaned, modes: _Modes, chosen: Array, lend: bool
) -> tuple[Scene, float, Array]:
    """The scene of the chosen columns; its unit; and its origins."""
    xp, (length, _, count) = backend_of(chosen).xp, cleaned.values.shape

    def pick(array: Array) -> Array:
        return (
            array if array is None or chosen.shape[0] == count else xp.take(array, chosen, axis=-1)
        )

    values, weights, outliers = pick(cleaned.values), pick(cleaned.weights), pick(cleaned.outliers)
    jumps = 0.0 if cleaned.filler is None else pick(cleaned.jumps)
    own_share = 1 / (1 + max(count - LEAST_LANDMARKS, 0) / (LENDING * modes.spectrum.shape[0]))
    if own_share < 1 and lend:
        middle = xp.mean(cleaned.values, axis=2, keepdims=True)
        rows = xp.reshape(values - middle, (2 * length, -1))
        rest = xp.reshape(rows - modes.basis @ (modes.basis.T @ rows), values.shape)
        # Only as much of the rest is taken away as could be noise.
        noisy = min(1.0, modes.noise / max(float(xp.mean(rest * rest)), 1e-300))
        values = values - (1 - own_share) * noisy * rest
        if cleaned.filler is not None:
            jumps = own_share * jumps
    origins = xp.mean(values, axis=2, keepdims=True)
    tracks = values - origins
    scale = float(xp.linalg.vector_norm(tracks)) / math.sqrt(length)
    scene = Scene(
        tracks / scale,
        (own_share if lend else 1) * modes.noise / scale**2,
        frames.camera(origins, scale),
        weights=weights,
        outliers=outliers,
        jumps=jumps / scale,
        own_share=own_share,
    )
    return scene, scale, origins


@dataclass(frozen=True)
class Landmarks:
    scene: Scene
    scale: float  # the scene's unit in the solver's coordinates
    origins: Array  # (F, 2, 1): the scene's, likewise
    noise: float  # the variance of a tracked coordinate, likewise
    indices: Array  # of the landmarks among all points
    cleaned: Cleaned  # the sample
    sampled: Array  # the indices of its points
    centroids: Array  # (F, 2, 1): of all usable points' tracks
    lost: tuple[int, ...]
    is_surveyed: bool = True  # until it is, those two are only the sample's

    @classmethod
    def build(
        cls,
        source: Source,
        frames: Frames,
        sample: Sample,
        edges: Edges,
        seed: int,
        all_points: bool = False,
    ) -> Landmarks:
        """With `all_points`, as the published methods need, none is left out or rejected."""
        be, count = backend_of(frames.origins), source.shape[1]
        cleaned = Cleaned.of(sample.reading, not all_points, not sample.whole, seed)
        modes, sampled = _modes(cleaned, frames.rounding), be.host(sample.indices)
        column = {point: index for index, point in enumerate(sampled.tolist())} if edges else {}
        edges = tuple((column[i], column[j]) for i, j in edges if i in column and j in column)
        joined = sorted({end for edge in edges for end in edge})
        chosen = np.arange(len(sampled)) if all_points else _choose(cleaned, modes, joined)
        scene, scale, origins = _scene(frames, cleaned, modes, be.asarray(chosen), not all_points)
        scene = replace(scene, edges=tuple(map(tuple, np.searchsorted(chosen, edges).tolist())))
        lost = np.setdiff1d(np.arange(count), sampled).tolist() if sample.whole else ()
        centroids = be.xp.mean(cleaned.values, axis=2, keepdims=True)
        cleaned = cleaned if sample.whole else cleaned.with_guard(modes.basis, modes.noise)
        indices, cleaned = be.asarray(sampled[chosen]), replace(cleaned)  # lets its caches go
        rest = indices, cleaned, sample.indices, centroids, tuple(lost), sample.whole
        own = cls(scene, scale, origins, modes.noise, *rest)
        # Filling every point takes long, and the result can often show the same afterwards.
        return own if sample.whole or cleaned.filler else own.surveyed(source, frames)

    def surveyed(self, source: Source, frames: Frames) -> Landmarks:
        """After a pass over all the points."""
        sums = sum_points(source, frames, self.cleaned, False)
        return replace(
            self,
            cleaned=self.cleaned if sums.filled else replace(self.cleaned, guard=None),
            centroids=backend_of(sums.total).xp.reshape(sums.total / sums.points, (-1, 2, 1)),
            lost=sums.lost,
            is_surveyed=True,
        )

    def among_points(self, edges: Edges) -> Edges:
        points = backend_of(self.indices).host(self.indices).tolist() if edges else []
        return tuple((points[i], points[j]) for i, j in edges)

    def expander(self, fit: Fit) -> Expander:
        return Mixer(self, fit)


def _places(indices: Array, start: int, count: int) -> tuple[Array, Array]:
    """For a block's points: each one's place among sorted indices, and whether it is there."""
    be = backend_of(indices)
    xp, points = be.xp, be.arange(start, start + count)
    places = xp.minimum(xp.searchsorted(indices, points), indices.shape[0] - 1)
    return places, xp.take(indices, places) == points


class _Maps(NamedTuple):
    """From a track to its r coefficients, and from those to its point."""

    unmixing: Array  # (r, 2F)
    origin: Array  # (r, 1): the coefficients of the landmarks' centroid, which are taken away
    mixing: Array  # (F, 3, r + 1), with that centroid last; depths alone if tracks stay as they are
    variances: Array  # (F, r + 1): of the depths, for each squared coefficient

    @property
    def keeps_images(self) -> bool:
        return self.mixing.shape[1] == 1

    def mixtures(self, products: Array, images: Array | None) -> Mixtures:
        """From `unmixing` times some tracks."""
        xp = backend_of(products).xp
        extended = xp.concat([products - self.origin, xp.ones_like(products[:1, :])])
        return Mixtures(extended, self.mixing, self.variances, images)


@dataclass(frozen=True)
class Mixer:
    """A fit of the landmarks, extended to any point."""

    landmarks: Landmarks
    fit: Fit

    @cached_property
    def _own(self) -> Expansion:
        """At the landmarks."""
        own, fit = self.landmarks, self.fit
        points = own.scale * fit.points
        points[:, :2, :] += own.origins
        variances = None if fit.depth_variances is None else own.scale**2 * fit.depth_variances
        return Expansion(
            points, variances, own.scene.outliers if fit.outliers is None else fit.outliers, None
        )

    @cached_property
    def _maps(self) -> _Maps:
        own, xp, points = self.landmarks, backend_of(self.fit.points).xp, self._own.points
        (frames, _, count), middle = points.shape, xp.mean(points, axis=2, keepdims=True)
        images = xp.reshape(points[:, :2, :] - middle[:, :2, :], (-1, count))
        tracks = xp.reshape(own.cleaned.values - middle[:, :2, :], (2 * frames, -1))
        weights, unmixing, energy, rest = regression(images, tracks, own.noise)
        # They are as large on average as at the landmarks.
        variances = self._own.depth_variances @ weights**2 / energy
        variances = xp.concat([variances, xp.zeros_like(middle[:, 0, :])], axis=1)
        mixing = xp.concat([(points - middle) @ weights, middle], axis=2)
        if rest > 2 * own.noise + 1e-14:  # it is motion, not noise
            mixing = xp.asarray(mixing[:, 2:, :], copy=True)
        return _Maps(unmixing, unmixing @ xp.reshape(middle[:, :2, :], (-1, 1)), mixing, variances)

    def _attached(self, values: Array, outliers: Array | None) -> Factored:
        xp, maps = backend_of(values).xp, self._maps
        products = maps.unmixing @ xp.reshape(values, (-1, values.shape[2]))
        return Factored(maps.mixtures(products, values if maps.keeps_images else None), outliers)

    def directly(self, frames: Frames, block: Block) -> Factored | None:
        """At a block that is not read first, if all tracks are clean and none stays as it is."""
        cleaned = self.landmarks.cleaned
        if cleaned.is_whole or cleaned.filler or cleaned.guard or self._maps.keeps_images:
            return None
        own = frames.projected(block, self._maps.unmixing)
        return own and Factored(self._maps.mixtures(own.products, None))

    @property
    def _is_whole(self) -> bool:
        """Whether every usable point is a landmark."""
        return self.landmarks.indices.shape == self.landmarks.sampled.shape

    def _with_landmarks(self, rest: Expansion, places: Array, present: Array) -> Expansion:
        xp = backend_of(places).xp

        def merged(own: Array | None, other: Array | None) -> Array | None:
            if own is None:
                return other
            own = xp.take(own, places, axis=-1)
            return xp.where(present, own, xp.zeros_like(own) if other is None else other)

        return Expansion(*map(merged, self._own[:3], rest[:3], strict=True))

    @cached_property
    def at_sample(self) -> Expansion:
        own, xp = self.landmarks, backend_of(self.fit.points).xp
        if self._is_whole:
            return self._own
        rest = self._attached(own.cleaned.values, own.cleaned.outliers).expanded()
        if not own.cleaned.is_whole:  # among thousands of points, landmarks are like any other
            return rest
        places = xp.minimum(xp.searchsorted(own.indices, own.sampled), own.indices.shape[0] - 1)
        return self._with_landmarks(rest, places, xp.take(own.indices, places) == own.sampled)

    @cached_property
    def centroids(self) -> Array:
        if self.landmarks.cleaned.is_whole:
            return backend_of(self.fit.points).xp.mean(self.at_sample.points, axis=2, keepdims=True)
        return self._attached(self.landmarks.centroids, None).expanded().points

    def __call__(self, reading: Reading, start: int) -> Expansion | Factored:
        own, xp = self.landmarks, backend_of(self.fit.points).xp
        if not own.cleaned.is_whole:
            fitted = self._attached(*own.cleaned.fill(reading))
            if reading.weights is None or xp.all(usable := reading.usable):
                return fitted
            return fitted._replace(usable=usable)
        places, present = _places(own.sampled, start, reading.values.shape[2])
        arrays = (None if a is None else xp.take(a, places, axis=-1) for a in self.at_sample[:3])
        return Expansion(*arrays)._replace(usable=present if own.lost else None)
