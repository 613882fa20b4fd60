"""The two published methods, from a scene to a fit."""

import math

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._linalg import double, with_third_row
from .._lowrank.admm import Reprojection, minimise
from .._progress import Stages
from .._scene import Fit, Scene, Settings
from ..options import AdmmOptions
from ..shapes import estimate_shapes

_LEAST_TURN = 53.0  # degrees; the benchmarks turn 64 and more
WIDE_TURN = 100.0  # enough for an object that deforms freely


def parallax(relief: float, turn: float) -> float:
    """How far depths of this size move in the image as the view turns so many degrees."""
    return relief * max(math.sin(math.radians(turn) / math.sqrt(12)), 1e-9)


def narrow_view(turn: float) -> str:
    return (
        f"the view turns only {turn:.0f} degrees; move the camera around the subject, "
        "or have the subject turn, by 60 degrees or more"
    )


def _cameras(
    scene: Scene, settings: Settings, stages: Stages
) -> tuple[int, Array, Array, Array | None]:
    """K, then the cameras, tracks and weights in the working precision."""
    xp = backend_of(scene.tracks).xp
    with stages("cameras"):
        rank = settings.rank or cameras.choose_rank(cameras.factorise(scene.tracks)[0])
        rotations = settings.rotations
        if rotations is None:
            rotations = cameras.estimate_cameras(scene.tracks, rank, settings.camera, settings.seed)
    weights = None if scene.weights is None else xp.astype(scene.weights, settings.dtype)
    return (
        rank,
        xp.astype(rotations, settings.dtype),
        xp.astype(scene.tracks, settings.dtype),
        weights,
    )


def too_deformed(turn: float) -> str:
    return (
        f"the view seems to turn {turn:.0f} degrees at most, too little for a subject that "
        "deforms this much; move the camera further around it, to 120 degrees or more"
    )


def _fit(scene: Scene, shapes: Array, rotations: Array, rank: int, objective: Array) -> Fit:
    xp, rotations, shapes = backend_of(shapes).xp, double(rotations), double(shapes)
    points, turn = with_third_row(rotations) @ shapes, cameras.view_spread(rotations)
    if scene.pointwise:
        points[:, 2, :] -= xp.mean(points[:, 2, :], axis=1, keepdims=True)
    deformation, relief = (
        float(xp.linalg.vector_norm(a)) for a in (shapes - xp.mean(shapes, axis=0), points[:, 2, :])
    )
    doubt = scene.doubt
    if turn < _LEAST_TURN:
        doubt = narrow_view(turn)
    elif turn < WIDE_TURN and deformation > 0.5 * parallax(relief, turn):
        doubt = too_deformed(turn)
    return Fit(points, rotations, rank, objective, turn, doubt)


def paper(scene: Scene, settings: Settings, stages: Stages) -> Fit:
    """Factor-side cameras, then the spectral-proximal shape solver."""
    rank, rotations, tracks, weights = _cameras(scene, settings, stages)
    with stages("shapes") as report:
        shapes, objective = estimate_shapes(
            tracks, rotations, weights, settings.shape, settings.penalty, report
        )
    return _fit(scene, shapes, rotations, rank, objective)


def unified(scene: Scene, settings: Settings, stages: Stages) -> Fit:
    """Factor-side cameras, then ADMM with the unified penalty."""
    rank, rotations, tracks, weights = _cameras(scene, settings, stages)
    with stages("shapes") as report:
        data = Reprojection(tracks, rotations, weights, scene.noise)
        flat, _, objective = minimise(
            data, settings.penalty, settings.admm or AdmmOptions(), report
        )
    shapes = backend_of(flat).xp.reshape(flat, (tracks.shape[0], 3, -1))
    return _fit(scene, shapes, rotations, rank, objective)
