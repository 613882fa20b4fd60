"""From a method's fit to the caller's result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nncd_kernels import NEAREST, Array

from .._backend import backend_of
from .._linalg import centred, with_third_row
from .._result import Diagnostics, Reconstruction
from .._scene import Fit
from .._sheets.sheet import Sheet
from .._verdict.judge import RMS_OVER_TYPICAL, Verdict
from .census import Census, Fitted, take_census
from .compressed import Compressed
from .expansion import Expander, Expansion, Factored
from .frames import Frames, Sample
from .landmarks import Landmarks
from .source import Block, Output, Source

type Columns = Landmarks | Compressed | Sheet


class Judged(NamedTuple):
    """A fit, and the verdict on it."""

    columns: Columns
    fit: Fit
    expand: Expander
    evidence: dict[str, float]
    radius: float  # the tracks', in the solver's unit
    verdict: Verdict


def _mirror(judged: Judged) -> float:
    """Where no perspective shows, the sign that makes the depths' third moment positive."""
    expand, xp = judged.expand, backend_of(judged.fit.points).xp
    depths = centred(expand.at_sample.points[:, 2, :])
    return (
        -1.0
        if not judged.fit.inverse_focal and float(xp.sum(depths * depths * depths)) < 0
        else 1.0
    )


def _own_cameras(rotations: Array, mirror: float) -> Array:
    """In the first frame's axes."""
    rotations = rotations * backend_of(rotations).asarray([1.0, 1.0, mirror], rotations.dtype)
    return rotations @ with_third_row(rotations[:1, ...])[0, ...].T


@dataclass(frozen=True)
class Placement:
    """Takes (F, 3, n) images and depths, in the solver's coordinates, to the caller's points."""

    frames: Frames
    inverse_focal: float  # in the input's unit
    middles: Array  # (F, 1, 1): the centroids' depths, likewise
    distances: Array  # (F, 1, 1): of the centroids, in focal lengths
    depth_scale: float  # negative for the mirror image

    @property
    def scales(self) -> Array:
        """(F, 1, 1): the caller's unit of depth, in the solver's."""
        return self.frames.unit * self.distances / (1 + self.inverse_focal * self.middles)

    @cached_property
    def scaling(self) -> tuple[Array, Array]:
        """The (3,) gains and (F, 3, 1) offsets that lead to the caller's images and depths."""
        be, frames = backend_of(self.middles), self.frames
        signs = be.asarray([1.0, 1.0, self.depth_scale])
        offsets = be.xp.concat([frames.origins, -self.middles], axis=1)
        return frames.unit * signs, signs[:, None] * offsets

    def __call__(self, points: Array) -> Array:
        """The caller's (F, n, 3) points."""
        be, frames, k = backend_of(points), self.frames, self.inverse_focal
        xp, (gains, offsets) = be.xp, self.scaling
        if not k:
            return be.kernels.place_points(points, gains, offsets)
        points = gains[:, None] * points + offsets
        away = xp.maximum(1 + points[:, 2:, :] * (k / (1 + k * self.middles)), NEAREST / 2)
        centre = frames.lens.centre
        points[:, :2, :] = (points[:, :2, :] - centre) * away
        if frames.lens.focal:
            points[:, 2:, :] = away / k
            points *= self.distances
        else:
            points[:, :2, :] += centre
            points[:, 2:, :] = (away - 1) / k
        return be.kernels.place_points(points, xp.ones_like(gains), xp.zeros_like(offsets))


@dataclass(frozen=True)
class Restorer:
    """Evaluates a fit at blocks of the caller's points, in the caller's coordinates."""

    frames: Frames
    expand: Expander
    census: Census
    place: Placement
    spread: float  # the factor that gives the depths' deviations their size

    @classmethod
    def of(cls, frames: Frames, judged: Judged, census: Census, mirror: float) -> Restorer:
        columns, fit, expand, _, _, verdict = judged
        xp, (points, variances, _, _) = backend_of(fit.points).xp, expand.at_sample
        k = fit.inverse_focal / (columns.scale * frames.unit)
        middles = frames.unit * census.centroids[:, 2:, :]
        distances = xp.ones_like(middles)
        if frames.lens.focal and fit.distances is not None:
            distances = fit.distances[:, None, None] * (1 + k * middles)
            distances = distances / xp.mean(distances)
        spread = 0.0
        if variances is not None:
            squares = xp.mean(xp.var(points, axis=2), axis=0)
            size = squares[0] + squares[1] + verdict.depth_scale**2 * squares[2]
            spread = math.sqrt(float(size / xp.mean(variances)))
            spread *= RMS_OVER_TYPICAL * verdict.expected_error
        place = Placement(frames, k, middles, distances, mirror * verdict.depth_scale)
        return cls(frames, expand, census, place, spread)

    def centroids(self) -> Array:
        """(F, 3), of the caller's points."""
        xp, place = backend_of(self.frames.origins).xp, self.place
        centroids, sample = place(self.census.centroids), self.expand.at_sample.points
        if place.inverse_focal:  # points are not linear in their images; the sample says how far
            centroids += xp.mean(place(sample), axis=1, keepdims=True)
            centroids -= place(xp.mean(sample, axis=2, keepdims=True))
        return self.frames.among_all(centroids[:, 0, :], math.nan)

    def _numbers(self, fitted: Expansion | Factored, room: Sequence[Array]) -> list[Array]:
        """The caller's points in the kept frames, and any deviations of their depths."""
        be, frames, place = backend_of(self.frames.origins), self.frames, self.place
        scales = self.spread * place.scales[:, 0, :]
        if isinstance(fitted, Factored) and not place.inverse_focal:
            is_final = fitted.usable is None and frames.kept.shape[0] == frames.count
            own = (room[0], room[-1]) if is_final else None
            return [*be.kernels.place_mixtures(fitted.mixtures, *place.scaling, scales, own)]
        points, variances, *_ = fitted.expanded() if isinstance(fitted, Factored) else fitted
        deviations = [] if variances is None else [scales * be.xp.sqrt(variances)]
        return [place(points), *deviations]

    def __call__(self, block: Block, start: int, room: Sequence[Array]) -> list[Array]:
        xp, frames, kept = backend_of(block.tracks).xp, self.frames, self.census.kept
        fitted, observed = (
            kept.pop(start) if start in kept else Fitted.at(frames, self.expand, block, start)
        )
        numbers, outliers, usable = self._numbers(fitted, room), fitted.outliers, fitted.usable
        if usable is not None:
            masks = usable[:, None], usable
            numbers = [xp.where(*own, math.nan) for own in zip(masks, numbers, strict=False)]
            outliers = None if outliers is None else outliers & usable
        points, *deviations = (frames.among_all(array, math.nan) for array in numbers)
        outliers = False if outliers is None else frames.among_all(outliers, False)
        if block.mended is not None:
            observed, outliers = block.mended[..., 0] | observed, block.mended[..., 0] | outliers
        return [points, observed, outliers, *deviations]


def reconstruction(
    source: Source,
    frames: Frames,
    sample: Sample,
    judged: Judged,
    known: Array | None,
    dtype: Any,
    method: str,
    seconds: dict[str, float],
) -> Reconstruction:
    """`known` are the caller's cameras, which settle the mirror and the object's axes."""
    xp, (columns, fit, _, evidence, radius, verdict) = source.be.xp, judged
    known = fit.rotations if known is None and fit.posed else known
    other_hand = known is not None and bool(evidence.get("other_hand")) and not frames.lens.focal
    if known is not None and other_hand:
        known = known * np.array([1, 1, -1])
    mirror = _mirror(judged) if known is None else 1.0
    census = take_census(source, frames, sample, judged.expand)
    restorer = Restorer.of(frames, judged, census, mirror)
    outputs = [Output(True, dtype), Output(False, xp.bool), Output(False, xp.bool)]
    outputs += [Output(False, dtype)] * (fit.depth_variances is not None)
    assembled = source.assemble(source.be.send(restorer), outputs)
    points, observed, outliers, *depth_std = map(source.deliver, assembled)
    cameras = _own_cameras(fit.rotations, mirror) if known is None else known
    small = frames.among_all(cameras, math.nan), restorer.centroids()
    kind = np.float32 if dtype == xp.float32 else np.float64
    rotations, centroids = (source.deliver(array.astype(kind)) for array in small)
    estimated = bool(fit.inverse_focal) and not frames.lens.focal
    x, y = frames.lens.centre[:, 0].tolist()
    diagnostics = Diagnostics(
        reason=verdict.reason,
        method=method,
        rank=fit.rank,
        view_turn=evidence["turn"],
        noise=math.sqrt(columns.noise) * frames.unit,
        reprojection_error=evidence["miss"] * radius * frames.unit,
        depth_scale=verdict.depth_scale,
        bones=columns.among_points(fit.bones),
        unsolved_frames=frames.lost,
        unsolved_points=census.lost,
        seconds=seconds,
        objective=tuple(fit.objective.tolist()),
        expected_error=verdict.expected_error,
        focal_length=1 / restorer.place.inverse_focal if estimated else None,
        principal_point=(x, y) if estimated else None,
        edges_used=0 if isinstance(columns, Sheet) else len(columns.scene.edges),
        evidence=evidence,
        strain=evidence.get("strain"),
    )
    arrays = points, rotations, centroids, observed, outliers, depth_std[0] if depth_std else None
    result = Reconstruction(*arrays, verdict.reliable, diagnostics, source.be.name)
    return result.mirrored() if other_hand else result
