"""From a method's fit to the caller's result."""

import math
from dataclasses import dataclass, replace
from typing import Any

from nncd_kernels import Array

from ._backend import backend_of
from ._columns import Compressed, Keypoints
from ._frames import Frames, Sample, read
from ._linalg import with_third_row
from ._scene import Fit
from ._source import Block, Output, Source


@dataclass(frozen=True)
class Restorer:
    """Evaluates a fit at blocks of the caller's points, in the caller's coordinates."""

    frames: Frames
    columns: Keypoints | Compressed
    fit: Fit

    @property
    def _xp(self) -> Any:
        return backend_of(self.fit.points).xp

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

    def reprojection_error(self, sample: Sample) -> float:
        """The RMS miss over the sample's seen points that are not outliers."""
        xp, (values, weights) = self._xp, sample.reading
        if isinstance(self.columns, Compressed):
            points, _, outliers, _ = self.columns.expand(self.fit, sample.reading, 0)
        else:
            points, outliers = self.columns.at_sample(self.fit), self.columns.outliers(self.fit)
        misses = (points[:, 0, :] - values[:, 0, :]) ** 2 + (points[:, 1, :] - values[:, 1, :]) ** 2
        counted = xp.ones_like(misses) if weights is None else xp.sign(weights)
        if outliers is not None:
            counted = xp.where(outliers, 0.0, counted)
        return self.pixel * math.sqrt(
            float(xp.sum(counted * misses)) / max(float(xp.sum(counted)), 1)
        )

    def assemble(self, source: Source, dtype: Any) -> list[Array]:
        """points, observed, outliers and, where the method gives it, depth_std."""
        outputs = [Output(True, dtype), Output(False, self._xp.bool), Output(False, self._xp.bool)]
        return source.assemble(
            self, outputs + [Output(False, dtype)] * (self.fit.depth_variances is not None)
        )

    def __call__(self, block: Block, start: int) -> list[Array]:
        xp, frames, distances, reading = self._xp, self.frames, self.distances, read(block)
        observed = True if reading.weights is None else reading.weights > 0
        points, variances, outliers, usable = self.columns.expand(
            self.fit, frames.normalise(reading), start
        )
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
