"""The two published methods, from a scene to a fit."""

from nncd_kernels import Array

from .. import cameras
from .._backend import backend_of
from .._linalg import double, with_third_row
from .._lowrank.admm import Reprojection, minimise
from .._progress import Stages
from .._scene import Fit, Scene, Settings
from .._verdict.judge import calibration
from .._verdict.reasons import by_motion
from ..options import AdmmOptions
from ..shapes import estimate_shapes


def _rank_of(tracks: Array) -> int:
    return cameras.choose_rank(cameras.factorise(tracks)[0])


def _cameras(
    scene: Scene, settings: Settings, stages: Stages
) -> tuple[int, Array, Array, Array | None]:
    """K, then the cameras, tracks and weights in the working precision."""
    be = backend_of(scene.tracks)
    xp = be.xp
    with stages("cameras"):
        rank = settings.rank or be.on_host(_rank_of, scene.tracks)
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


def _fit(scene: Scene, shapes: Array, rotations: Array, rank: int, objective: Array) -> Fit:
    xp, rotations, shapes = backend_of(shapes).xp, double(rotations), double(shapes)
    points = with_third_row(rotations) @ shapes
    if scene.pointwise:
        points[:, 2, :] -= xp.mean(points[:, 2, :], axis=1, keepdims=True)
    return Fit(points, rotations, rank, objective, calibration("published", by_motion))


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
