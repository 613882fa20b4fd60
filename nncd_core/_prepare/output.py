"""From a method's fit to the caller's result."""

import math
from dataclasses import dataclass
from typing import Any

from nncd_kernels import Array

from .._backend import backend_of
from .._camera import NEAREST
from .._linalg import with_third_row
from .._result import Diagnostics, Reconstruction
from .._scene import Fit
from .compressed import Compressed
from .expansion import Expander, Expansion
from .frames import Frames, Sample, read
from .landmarks import Landmarks
from .source import Block, Output, Source


def oriented(columns: Landmarks | Compressed, fit: Fit, known: Array | None) -> Fit:
    """With the caller's cameras; or else with the mirror and the object's axes chosen by rule.

    Where no perspective shows, the mirror makes the depths' third moment positive. The axes are
    the first frame's.
    """
    be = backend_of(fit.points)
    if known is not None:
        return fit._replace(rotations=known)
    if not fit.inverse_focal:
        expander = columns.expander(fit)
        depths = expander.at_sample.points[:, 2, :] - expander.centroids[:, 2, :]
        if float(be.xp.sum(depths * depths * depths)) < 0:
            flip = be.asarray([1.0, 1.0, -1.0], be.xp.float64)
            fit = fit._replace(points=fit.points * flip[:, None], rotations=fit.rotations * flip)
    first = with_third_row(fit.rotations[:1, ...])[0, ...]
    return fit._replace(rotations=fit.rotations @ first.T)


@dataclass(frozen=True)
class Placement:
    """Takes (F, 3, n) images and depths, in the solver's coordinates, to the caller's points."""

    frames: Frames
    inverse_focal: float  # in the input's unit
    middles: Array  # (F, 1, 1): the centroids' depths, likewise
    distances: Array  # (F, 1, 1): of the centroids, in focal lengths

    @property
    def scales(self) -> Array:
        """(F, 1, 1): the caller's unit of depth, in the solver's."""
        return self.frames.unit * self.distances / (1 + self.inverse_focal * self.middles)

    def __call__(self, points: Array) -> Array:
        """It takes over the memory of `points`."""
        xp, frames, k = backend_of(points).xp, self.frames, self.inverse_focal
        points *= frames.unit
        points[:, :2, :] += frames.origins
        points[:, 2:, :] -= self.middles
        if not k:
            return points
        away = xp.maximum(1 + points[:, 2:, :] * (k / (1 + k * self.middles)), NEAREST / 2)
        centre = frames.lens.centre
        points[:, :2, :] = (points[:, :2, :] - centre) * away
        if frames.lens.focal:
            points[:, 2:, :] = away / k
            points *= self.distances
        else:
            points[:, :2, :] += centre
            points[:, 2:, :] = (away - 1) / k
        return points


@dataclass(frozen=True)
class Restorer:
    """Evaluates a fit at blocks of the caller's points, in the caller's coordinates."""

    frames: Frames
    expand: Expander
    place: Placement

    @classmethod
    def of(cls, frames: Frames, columns: Landmarks | Compressed, fit: Fit) -> "Restorer":
        xp, expand = backend_of(fit.points).xp, columns.expander(fit)
        k = fit.inverse_focal / (columns.scale * frames.unit)
        middles = frames.unit * expand.centroids[:, 2:, :]
        distances = xp.ones_like(middles)
        if frames.lens.focal and fit.distances is not None:
            distances = fit.distances[:, None, None] * (1 + k * middles)
            distances = distances / xp.mean(distances)
        return cls(frames, expand, Placement(frames, k, middles, distances))

    def centroids(self) -> Array:
        """(F, 3), of the caller's points."""
        xp, place = backend_of(self.frames.origins).xp, self.place
        centroids = place(xp.asarray(self.expand.centroids, copy=True))
        if (
            place.inverse_focal
        ):  # points are then not linear in their images; the sample says how far
            sample = self.expand.at_sample.points
            centroids += xp.mean(place(xp.asarray(sample, copy=True)), axis=2, keepdims=True)
            centroids -= place(xp.mean(sample, axis=2, keepdims=True))
        return self.frames.among_all(centroids[..., 0], math.nan)

    def __call__(self, block: Block, start: int) -> list[Array]:
        xp, frames, reading = backend_of(block.tracks).xp, self.frames, read(block)
        observed = True if reading.weights is None else reading.weights > 0
        points, variances, outliers, usable = self.expand(frames.normalise(reading), start)
        numbers = [self.place(points)]
        if variances is not None:
            numbers.append(xp.sqrt(variances))
            numbers[1] *= self.place.scales[:, 0, :]
        if usable is not None:
            numbers = [xp.where(usable, array, math.nan) for array in numbers]
            outliers = None if outliers is None else outliers & usable
        points, *deviations = (frames.among_all(array, math.nan) for array in numbers)
        outliers = False if outliers is None else frames.among_all(outliers, False)
        return [points, observed, outliers, *deviations]


def misfit(fitted: Expansion, sample: Sample) -> tuple[float, str | None]:
    """The RMS miss over the sample's accepted points, and a doubt if the fit is no fit."""
    xp, (values, weights), points = backend_of(fitted.points).xp, sample.reading, fitted.points
    misses = (points[:, 0, :] - values[:, 0, :]) ** 2 + (points[:, 1, :] - values[:, 1, :]) ** 2
    counted = xp.ones_like(misses) if weights is None else xp.sign(weights)
    seen = float(xp.sum(counted))
    if fitted.outliers is not None:
        counted = xp.where(fitted.outliers, 0.0, counted)
    accepted = float(xp.sum(counted))
    miss = math.sqrt(float(xp.sum(counted * misses)) / max(accepted, 1))
    radius, doubt = math.sqrt(float(xp.sum(values**2)) / seen), None
    if accepted < 0.7 * seen or not miss < 0.25 * radius:
        doubt = (
            f"the result misses the tracks by {miss / radius:.0%} of the subject's size and "
            f"rejects {1 - accepted / seen:.0%} of them; check that they follow one object, "
            "and any penalty or rotations given"
        )
    return miss, doubt


def reconstruction(
    source: Source,
    frames: Frames,
    sample: Sample,
    columns: Landmarks | Compressed,
    fit: Fit,
    dtype: Any,
    method: str,
    seconds: dict[str, float],
) -> Reconstruction:
    xp, restorer = source.be.xp, Restorer.of(frames, columns, fit)
    miss, doubt = misfit(restorer.expand.at_sample, sample)
    outputs = [Output(True, dtype), Output(False, xp.bool), Output(False, xp.bool)]
    outputs += [Output(False, dtype)] * (fit.depth_variances is not None)
    points, observed, outliers, *depth_std = map(source.deliver, source.assemble(restorer, outputs))
    small = frames.among_all(fit.rotations, math.nan), restorer.centroids()
    rotations, centroids = (source.deliver(xp.astype(array, dtype)) for array in small)
    doubt = doubt or fit.doubt
    assurance = (
        "which shows the depth" if method == "auto" else "and this method checks little else"
    )
    estimated = bool(fit.inverse_focal) and not frames.lens.focal
    x, y = source.be.host(frames.lens.centre)[:, 0].tolist()
    diagnostics = Diagnostics(
        reason=doubt or f"the view turns {fit.view_turn:.0f} degrees, {assurance}",
        method=method,
        rank=fit.rank,
        view_turn=fit.view_turn,
        noise=math.sqrt(columns.noise) * frames.unit,
        reprojection_error=miss * frames.unit,
        depth_scale=fit.depth_scale,
        bones=columns.among_points(fit.bones),
        unsolved_frames=frames.lost,
        unsolved_points=columns.lost,
        seconds=seconds,
        objective=tuple(source.be.host(fit.objective).tolist()),
        focal_length=1 / restorer.place.inverse_focal if estimated else None,
        principal_point=(x, y) if estimated else None,
    )
    arrays = points, rotations, centroids, observed, outliers, depth_std[0] if depth_std else None
    return Reconstruction(*arrays, doubt is None, diagnostics, source.be.name)
