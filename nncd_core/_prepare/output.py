"""From a method's fit to the caller's result."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import with_third_row
from .._result import Diagnostics, Reconstruction
from .._scene import Fit
from .columns import Compressed, Expander, Keypoints
from .frames import Frames, Sample, read
from .source import Block, Output, Source


@dataclass(frozen=True)
class Restorer:
    """Evaluates a fit at blocks of the caller's points, in the caller's coordinates."""

    frames: Frames
    columns: Keypoints | Compressed
    fit: Fit

    @property
    def _xp(self) -> Any:
        return backend_of(self.fit.points).xp

    @cached_property
    def _expand(self) -> Expander:
        return self.columns.expander(self.fit)

    def oriented(self, known: Array | None) -> "Restorer":
        """With the caller's cameras; or else with the mirror and the object's axes chosen by rule.

        The mirror makes the depths' third moment positive, and the axes are the first frame's.
        """
        fit, pinhole, be = self.fit, self.frames.pinhole, backend_of(self.fit.points)
        if known is not None:
            return replace(self, fit=fit._replace(rotations=known))
        if pinhole:
            fit = fit._replace(
                rotations=(pinhole.turns.mT @ with_third_row(fit.rotations))[:, :2, :]
            )
        else:
            depths = self.columns.at_sample(fit)[:, 2, :]
            if float(be.xp.sum(depths * depths * depths)) < 0:
                flip = be.asarray([1.0, 1.0, -1.0], be.xp.float64)
                fit = fit._replace(
                    points=fit.points * flip[:, None], rotations=fit.rotations * flip
                )
        first = with_third_row(fit.rotations[:1, ...])[0, ...]
        return replace(self, fit=fit._replace(rotations=fit.rotations @ first.T))

    @property
    def distances(self) -> Array:
        zoom = self.fit.zoom
        return self.frames.distances(
            self._xp.ones_like(self.fit.points[:, 0, 0]) if zoom is None else zoom
        )

    @property
    def pixel(self) -> float:
        """The solver's unit, in the input's."""
        pinhole = self.frames.pinhole
        return self.frames.unit * (float(pinhole.matrix[0, 0]) if pinhole else 1.0)

    def centroids(self) -> Array:
        xp, columns = self._xp, self.columns
        if isinstance(columns, Compressed) and not self.frames.pinhole:
            image = xp.reshape(columns.centroids, (-1, 2, 1))
            points = xp.concat([image, xp.zeros_like(image[:, :1, :])], axis=1)
        else:
            points = columns.at_sample(self.fit)
        points = self.frames.restore(points, self.distances)
        return self.frames.spread(xp.sum(points / points.shape[2], axis=2), math.nan)

    def misfit(self, sample: Sample) -> tuple[float, str | None]:
        """The RMS miss over the sample's accepted points, and a doubt if the fit is no fit."""
        xp, (values, weights) = self._xp, sample.reading
        if isinstance(self.columns, Compressed):
            points, _, outliers, _ = self._expand(sample.reading, 0)
        else:
            points, outliers = self.columns.at_sample(self.fit), self.columns.outliers(self.fit)
        misses = (points[:, 0, :] - values[:, 0, :]) ** 2 + (points[:, 1, :] - values[:, 1, :]) ** 2
        counted = xp.ones_like(misses) if weights is None else xp.sign(weights)
        seen = float(xp.sum(counted))
        if outliers is not None:
            counted = xp.where(outliers, 0.0, counted)
        accepted = float(xp.sum(counted))
        miss = math.sqrt(float(xp.sum(counted * misses)) / max(accepted, 1))
        radius, doubt = math.sqrt(float(xp.sum(values**2)) / seen), None
        if accepted < 0.7 * seen or not miss < 0.25 * radius:
            doubt = (
                f"the result misses the tracks by {miss / radius:.0%} of the subject's size and "
                f"rejects {1 - accepted / seen:.0%} of them; check that they follow one object, "
                "and any penalty or rotations given"
            )
        return self.pixel * miss, doubt

    def reconstruction(
        self, source: Source, sample: Sample, dtype: Any, method: str, seconds: dict[str, float]
    ) -> Reconstruction:
        xp, fit, columns = self._xp, self.fit, self.columns
        outputs = [Output(True, dtype), Output(False, xp.bool), Output(False, xp.bool)]
        outputs += [Output(False, dtype)] * (fit.depth_variances is not None)
        points, observed, outliers, *depth_std = map(source.deliver, source.assemble(self, outputs))
        small = self.frames.spread(fit.rotations, math.nan), self.centroids()
        rotations, centroids = (source.deliver(xp.astype(array, dtype)) for array in small)
        miss, doubt = self.misfit(sample)
        doubt = doubt or fit.doubt
        assurance = (
            "which shows the depth" if method == "auto" else "and this method checks little else"
        )
        diagnostics = Diagnostics(
            reason=doubt or f"the view turns {fit.view_turn:.0f} degrees, {assurance}",
            method=method,
            rank=fit.rank,
            view_turn=fit.view_turn,
            noise=math.sqrt(columns.scene.noise) * columns.scale * self.pixel,
            reprojection_error=miss,
            depth_scale=fit.depth_scale,
            bones=columns.among_points(fit.bones),
            unsolved_frames=self.frames.lost,
            unsolved_points=columns.lost,
            seconds=seconds,
            objective=tuple(source.be.host(fit.objective).tolist()),
        )
        arrays = (
            points,
            rotations,
            centroids,
            observed,
            outliers,
            depth_std[0] if depth_std else None,
        )
        return Reconstruction(*arrays, doubt is None, diagnostics, source.be.name)

    def __call__(self, block: Block, start: int) -> list[Array]:
        xp, frames, distances, reading = self._xp, self.frames, self.distances, read(block)
        observed = True if reading.weights is None else reading.weights > 0
        points, variances, outliers, usable = self._expand(frames.normalise(reading), start)
        numbers = [frames.restore(points, distances)]
        if variances is not None:
            numbers.append(xp.sqrt(variances))
            numbers[1] *= frames.unit * distances[:, None]
        if usable is not None:
            numbers = [xp.where(usable, array, math.nan) for array in numbers]
            outliers = None if outliers is None else outliers & usable
        points, *deviations = (frames.spread(array, math.nan) for array in numbers)
        return [
            points,
            observed,
            False if outliers is None else frames.spread(outliers, False),
            *deviations,
        ]
