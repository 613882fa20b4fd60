"""What a method is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from nncd_kernels import Array

from ._backend import backend_of
from ._camera import Camera
from ._linalg import with_third_row
from ._verdict.judge import Calibration
from .options import AdmmOptions, CameraOptions, RefineOptions, ShapeOptions
from .penalties import Penalty

type Edges = tuple[tuple[int, int], ...]

OUTLIER_JUMP = 0.1  # an outlier misses by at least this share of the points' RMS radius
OUTLIER_SCORE = 50.0  # and its squared miss is at least this many variances


@dataclass(frozen=True)
class Scene:
    """Complete, centred tracks whose frames have a mean squared norm of 1."""

    tracks: Array  # (F, 2, P), estimated where unseen
    noise: float  # the variance of one coordinate
    camera: Camera
    pointwise: bool = True  # whether the columns are points. Only the published methods mix them.
    weights: Array | None = None  # (F, P) within [0, 1], zero where unseen; None if all are 1
    outliers: Array | None = None  # (F, P): seen, but estimated in `tracks`
    jumps: Array | float = 0.0  # (F, 2, P): from `tracks` to what was seen, where they differ
    own_share: float = 1.0  # of what is known about each track, the part not lent by other points
    edges: Edges = ()  # pairs known to keep their distance

    @property
    def confidence(self) -> Array:
        """`weights`, always as an array."""
        if self.weights is not None:
            return self.weights
        be, (frames, _, count) = backend_of(self.tracks), self.tracks.shape
        return be.xp.broadcast_to(be.zeros(1) + 1, (frames, count))

    @cached_property
    def is_spoiled(self) -> bool:
        """Whether some observations are missing, doubtful or outliers."""
        xp = backend_of(self.tracks).xp
        return self.weights is not None or (
            self.outliers is not None and bool(xp.any(self.outliers))
        )

    @cached_property
    def seen(self) -> Array:
        """(F, P) booleans: seen, and not an outlier."""
        given = self.confidence > 0
        return given if self.outliers is None else given & ~self.outliers


@dataclass(frozen=True)
class Settings:
    """The caller's choices, in the scene's terms."""

    rank: int | None = None
    rotations: Array | None = None  # of the scene's frames
    penalty: Penalty | None = None
    seed: int = 0
    dtype: Any = None
    camera: CameraOptions | None = None
    shape: ShapeOptions | None = None
    admm: AdmmOptions | None = None
    refine: RefineOptions | None = None
    start: Array | None = None  # (F, P) depths to refine, in place of the race's


class Fit(NamedTuple):
    """A method's answer, over the scene's columns and in its unit."""

    points: Array  # (F, 3, P): x and y as in the tracks, and depth along the optical axis
    rotations: Array  # (F, 2, 3), of the real camera
    rank: int
    objective: Array
    calibration: Calibration  # by which it is judged
    evidence: Mapping[str, float] = MappingProxyType({})  # what only this method can measure
    hold_back: bool = False  # whether doubtful depths are to be shrunk towards flat
    faced: tuple[Array, Array] | None = None  # true points and cameras, if `points` are not
    depth_variances: Array | None = None  # (F, P); the verdict sets their overall size
    outliers: Array | None = None  # (F, P), where the method has judged them afresh
    inverse_focal: float = 0.0
    distances: Array | None = None  # (F,): of the subject along the optical axis, in any unit
    bones: Edges = ()
    posed: bool = False  # whether a model or a hint has settled the mirror and the object's axes
    examined: bool = False  # whether `evidence` has all that is to be measured of the points

    def unmirrored(self) -> Fit:
        """In the first frame's axes, and never to be swapped for its mirror image."""
        first = with_third_row(self.rotations[:1, ...])[0, ...]
        return self._replace(rotations=self.rotations @ first.T, posed=True)
