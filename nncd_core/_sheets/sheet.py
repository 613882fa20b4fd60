"""A solved sheet, as the output stage needs it: its points, their centroids, and its rotations."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nncd_kernels import Array

from .._backend import backend_of
from .._linalg import centred, quantile
from .._prepare.expansion import Expansion
from .._prepare.frames import Reading
from .._refine.procrustes import nearest_rotations
from .._scene import Edges, Fit
from .attachment import Attachment
from .descent import TAUT, Estimate
from .screening import LEAST_MISS

_OUTLYING = 8.0  # an outlier misses the sheet by this many times the median
_SWEEPS = 2  # the first aligns the frames with the first frame, and the second with their mean


def rotations_of(points: np.ndarray) -> np.ndarray:
    """(F, 3, 3): those that best take a mean shape to each of (F, 3, L) shapes."""
    shapes = centred(points)
    mean = shapes[0, ...]
    for _ in range(_SWEEPS):
        rotations = nearest_rotations(shapes @ mean.T)
        mean = np.mean(rotations.mT @ shapes, axis=0)
    return rotations


def attachment_of(estimate: Estimate, offsets: Array, radii: Array) -> Attachment:
    """For frames whose origins are at these (F, 2, 1) offsets, and with these (F,) radii."""
    term, be, ranges = estimate.term, backend_of(radii), estimate.ranges
    xp, points, net = be.xp, term.points(ranges), term.net
    nearness = xp.mean(points[:, 2:, :], axis=2, keepdims=True) / points[:, 2:, :]
    systems = term.linearise(ranges, estimate.lengths, TAUT)[1:]
    strains = xp.sum(term.weights * estimate.excess**2, axis=1) / xp.sum(term.weights, axis=1)
    variances = be.kernels.solve_frames(*systems).point_blocks[:, 0, 0, :]
    return Attachment(
        landmarks=xp.concat([net.images - offsets, nearness], axis=1),
        trust=net.trust,
        # Where the sheet faces the camera, an error in slope goes as the root of the strain.
        variances=variances * xp.sqrt(strains + 1e-12)[:, None],
        views=xp.abs(xp.sum(term.normals(points) * term.rays, axis=1)),
        inverse_focal=term.inverse_focal,
        tolerances=(LEAST_MISS * radii[:, None]) ** 2,
    )


@dataclass(frozen=True)
class Sheet:
    """It stands where `Landmarks` does for other subjects, and is its own `Expander`."""

    attach: Attachment
    at_sample: Expansion
    noise: float  # the variance of a tracked coordinate, in the solver's unit
    scale: float = 1.0

    @classmethod
    def of(cls, attach: Attachment, sample: Reading, trusted: Array, miss: float) -> Sheet:
        """`miss` is the median distance of a track from where its neighbours put it.

        Under Gaussian noise, its square is log 4 times the variance of a coordinate.
        """
        usual = quantile(attach.place(sample.values, trusted)[1][trusted], 0.5)
        attach = replace(attach, tolerances=attach.tolerances + _OUTLYING**2 * usual)
        return cls(attach, attach(sample), miss**2 / math.log(4))

    def among_points(self, edges: Edges) -> Edges:
        return edges

    def expander(self, fit: Fit) -> Sheet:
        return self

    def __call__(self, reading: Reading, start: int) -> Expansion:
        return self.attach(reading)
