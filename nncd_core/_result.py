"""What `solve` returns."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nncd_kernels import Array

from ._backend import backend_of, to_host
from ._checks import is_lazy
from ._errors import InputError, require
from ._linalg import with_third_row
from ._mesh import FRAMES, triangulate

_ARRAYS = ("points", "rotations", "centroids", "observed", "outliers", "depth_std")


@dataclass(frozen=True)
class Diagnostics:
    """Why the result is what it is. Lengths are in the input's unit."""

    reason: str  # for `reliable`, in plain words
    method: str
    rank: int  # K of the camera stage; with a model, its number of Gaussians
    view_turn: float  # degrees: the width of an even sweep with the same spread of views
    noise: float  # the estimated standard deviation of a tracked coordinate
    reprojection_error: float  # RMS distance over the seen points that are not outliers
    depth_scale: float  # below 1 where doubtful depths were held back towards flat
    bones: tuple[tuple[int, int], ...]  # pairs found to be exactly rigid
    unsolved_frames: tuple[int, ...]  # too little data: NaN in the result
    unsolved_points: tuple[int, ...]
    seconds: dict[str, float]  # by stage
    objective: tuple[float, ...]  # of the last stage, step by step
    # The rest have defaults, which stand where a result saved in format version 1 has no value.
    expected_error: float | None = None  # the e3d that the verdict predicts
    focal_length: float | None = None  # estimated; None if given, or if no perspective shows
    principal_point: tuple[float, float] | None = None  # that goes with the estimate
    edges_used: int = 0  # how many of the given edges the solver held to their lengths
    evidence: dict[str, float] = field(default_factory=dict)  # what the verdict was given
    mended: dict[str, int] = field(default_factory=dict)  # observations, by the tracker's mistake
    stray_points: tuple[int, ...] = ()  # of the background or another object; they are unsolved
    strain: float | None = None  # if it was solved as a sheet: the median miss of its lengths


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Cameras and 3D points. Arrays are in the input's library.

    The axes are the image's x and y, and z along the view.
    """

    points: Array  # (F, P, 3), in the camera frame
    rotations: Array  # (F, 2, 3)
    centroids: Array  # (F, 3), in the camera frame
    observed: Array  # (F, P): seen in the input; the rest is filled in
    outliers: Array  # (F, P): seen, but rejected
    depth_std: Array | None  # (F, P): each depth's expected error; method="auto" only
    reliable: bool
    diagnostics: Diagnostics
    backend: str
    intrinsics: np.ndarray | None = None
    names: tuple[str, ...] | None = None
    edges: tuple[tuple[int, int], ...] = ()
    frames: np.ndarray | None = None  # frame numbers
    fps: float | None = None
    colours: np.ndarray | None = None  # (P, 3) red, green and blue, from 0 to 255

    def __repr__(self) -> str:
        return (
            f"<Reconstruction of {self.points.shape[0]} frames x {self.points.shape[1]} points, "
            f"reliable={self.reliable}: {self.diagnostics.reason}>"
        )

    @cached_property
    def shapes(self) -> Array:
        """(F, P, 3), centred, with the camera's motion removed."""
        return (self.points - self.centroids[:, None, :]) @ with_third_row(self.rotations)

    @cached_property
    def images(self) -> Array:
        """(F, P, 2): where the camera sees `points`, in the input's coordinates."""
        be, diagnostics = backend_of(self.rotations), self.diagnostics
        across, depths = self.points[..., :2], self.points[..., 2:]
        if self.intrinsics is not None:
            matrix = be.asarray(self.intrinsics[:2], self.rotations.dtype)
            return across / depths @ matrix[:, :2].T + matrix[:, 2]
        if diagnostics.focal_length is None:
            return across
        centre = be.asarray(diagnostics.principal_point, self.rotations.dtype)
        return centre + (across - centre) / (1 + depths / diagnostics.focal_length)

    @cached_property
    def triangles(self) -> np.ndarray | None:
        """(T, 3) point indices: the mesh of a sheet, or of a subject in a video. Else None."""
        if self.diagnostics.strain is None and self.colours is None:
            return None
        solved = np.flatnonzero(np.isfinite(to_host(self.centroids)[:, 0]))
        rows = solved[np.linspace(0, len(solved) - 1, min(len(solved), FRAMES)).astype(int)]
        few = self._in_frames(rows).on_host()
        return triangulate(few.points, few.images, few.observed)

    def _in_frames(self, rows: np.ndarray) -> Reconstruction:
        def taken(array: Array) -> Array:
            if array is None or is_lazy(array):
                return None if array is None else array[rows]
            be = backend_of(array)
            return be.xp.take(array, be.asarray(rows), axis=0)

        return replace(self, **{name: taken(getattr(self, name)) for name in _ARRAYS})

    @property
    def S(self) -> Array:
        """The papers' (3F, P) shape matrix."""
        shape = (-1, self.points.shape[1])
        if is_lazy(self.shapes):
            return self.shapes.transpose(0, 2, 1).reshape(shape)
        return backend_of(self.shapes).xp.reshape(self.shapes.mT, shape)

    @property
    def R(self) -> Array:
        """The papers' (2F, 3) camera matrix."""
        return backend_of(self.rotations).xp.reshape(self.rotations, (-1, 3))

    def mirrored(self) -> Reconstruction:
        """The other answer that has the same images: every depth negated."""
        if self.intrinsics is not None:
            raise InputError("a perspective result has no mirror image that fits the tracks")
        flip = backend_of(self.rotations).asarray([1.0, 1.0, -1.0], self.rotations.dtype)
        arrays = {name: getattr(self, name) * flip for name in ("points", "rotations", "centroids")}
        # A true perspective has no mirror image, so the other answer has it reversed.
        focal = self.diagnostics.focal_length
        diagnostics = replace(self.diagnostics, focal_length=focal and -focal)
        return replace(self, diagnostics=diagnostics, **arrays)

    def on_host(self) -> Reconstruction:
        """The same result in NumPy arrays. A lazy one is computed."""
        arrays = [getattr(self, name) for name in _ARRAYS]
        if is_lazy(self.points):
            arrays = require("dask", "dask").compute(*arrays)
        hosted: dict[str, Any] = {
            n: to_host(a) for n, a in zip(_ARRAYS, arrays, strict=True) if a is not None
        }
        return replace(self, **hosted)

    def to_zarr(self, store: Any) -> None:
        """Write the arrays to a new Zarr group. A lazy result is computed once, chunk by chunk."""
        require("zarr", "dask")
        require("dask.array", "dask")
        from ._zarr import write

        verdict = {"reliable": self.reliable, "diagnostics": asdict(self.diagnostics)}
        write(store, {name: getattr(self, name) for name in _ARRAYS}, verdict)


def check_result(result: Any) -> None:
    if not isinstance(result, Reconstruction):
        raise InputError(f"result must be a Reconstruction, not {type(result).__name__}")
