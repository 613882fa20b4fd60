"""From the caller's points to a scene of a few of them, the landmarks.

Keypoints are all landmarks. Of many points, a well-spread few are, and the others lend them what
they know about each frame.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._lowrank.factors import Factors
from .._lowrank.landmarks import farthest_points
from .._scene import Edges, Fit, Scene
from .cleaning import KNOWN_MODES, Cleaned
from .expansion import Expander, check_depth
from .filler import Filler
from .frames import Frames, Sample
from .mixing import Mixer
from .noise import least_squared_jump, noise_edge
from .source import Source

LEAST_LANDMARKS = 56  # whatever the tracks' rank
MOST_LANDMARKS = KNOWN_MODES
MOST_JOINED = 192  # landmarks, when the caller's edges ask for more
_SPARE = 8  # landmarks beyond the tracks' rank
UNEXPLAINED = 1e-5  # modes that together hold less than this share of the tracks do not count
_LEAST_NOISE = 1e-16  # a variance; a difference of squares of order one resolves no less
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


def _spare_filler(cleaned: Cleaned, modes: _Modes) -> Filler:
    """For the tracks that need one although the sample did not."""
    xp, (frames, _, count) = backend_of(modes.basis).xp, cleaned.values.shape
    mean = xp.reshape(xp.mean(cleaned.values, axis=2), (-1, 1))
    rest = xp.linalg.vector_norm(cleaned.tracks) ** 2 - xp.sum(modes.spectrum**2)
    noise = max(modes.noise, float(rest) / (2 * frames * count), _LEAST_NOISE)
    model = Factors.certain(modes.basis * (modes.spectrum / math.sqrt(count)), mean, noise)
    return Filler(model, True, least_squared_jump(cleaned.tracks), None)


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
    has_unsampled: bool = False
    filler: Filler | None = None  # for those, if they could be usable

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
        filler = None if sample.whole else cleaned.filler or _spare_filler(cleaned, modes)
        return cls(
            scene,
            scale,
            origins,
            modes.noise,
            indices=be.asarray(sampled[chosen]),
            cleaned=replace(cleaned),  # lets its caches go
            sampled=sample.indices,
            has_unsampled=len(sampled) < count,
            filler=filler,
        )

    def among_points(self, edges: Edges) -> Edges:
        points = backend_of(self.indices).host(self.indices).tolist() if edges else []
        return tuple((points[i], points[j]) for i, j in edges)

    def expander(self, fit: Fit) -> Expander:
        return Mixer(self, fit)
