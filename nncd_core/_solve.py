"""`solve`: the pipeline from tracks to a reconstruction."""

from dataclasses import replace
from typing import Any, Literal

from . import _checks as checks
from . import _refine
from ._backend import choose_backend
from ._errors import InputError
from ._methods import published as _methods
from ._prepare import input as _input
from ._prepare.columns import Compressed, Keypoints
from ._prepare.frames import Frames, Sample, survey
from ._prepare.output import Restorer
from ._prepare.source import Source
from ._progress import Callback, Stages, reporter
from ._result import Reconstruction
from ._tracks import Tracks
from .options import AdmmOptions, CameraOptions, RefineOptions, ShapeOptions
from .penalties import Penalty

MOST_KEYPOINTS = 140  # the default method compresses more points than this
_SAMPLE = 1024  # points that stand for dense tracks

_METHODS = {"auto": _refine.auto, "paper": _methods.paper, "unified": _methods.unified}
_TAKEN_BY = {
    "camera": (CameraOptions, ("auto", "paper", "unified")),
    "shape": (ShapeOptions, ("auto", "paper")),
    "admm": (AdmmOptions, ("unified",)),
    "refine": (RefineOptions, ("auto",)),
    "penalty": (Penalty, ("paper", "unified")),
    "intrinsics": (object, ("auto",)),
}


def _check_options(method: str, seed: int, unknown: dict[str, Any], **given: Any) -> None:
    if unknown:
        raise InputError(
            f"unknown option {', '.join(map(repr, unknown))}; see help(nncd_core.solve)"
        )
    checks.check_choice("method", method, tuple(_METHODS))
    checks.check_integer("seed", seed, 0)
    for name, (kind, methods) in _TAKEN_BY.items():
        checks.check_type(name, given[name], kind)
        if given[name] is not None and method not in methods:
            raise InputError(
                f"{name}= needs method={' or '.join(map(repr, methods))}, not {method!r}"
            )


def _reduce(
    source: Source, method: str, intrinsics: Any, dtype: Any, seed: int
) -> tuple[Frames, Sample, Keypoints | Compressed]:
    """Read the tracks into a scene, once it is sure that the job fits in memory."""
    (length, points), exact = source.shape, method != "auto"
    # The published methods compress only when that loses nothing and saves something.
    whole = points <= (max(2 * length, MOST_KEYPOINTS) if exact else MOST_KEYPOINTS)
    width = points if whole else min(points, 2 * length) if exact else 0
    result = (18 if dtype == source.be.xp.float32 else 34) * source.held
    work = length * (260 * width + 100 * min(points, _SAMPLE))
    checks.check_memory(source.be, result + work, f"solving {length} frames of {points} points")
    # The published methods learn from the sample only if there are gaps to fill.
    frames, sample = survey(source, points if whole else _SAMPLE // (4 if exact else 1), intrinsics)
    if (
        exact
        and not whole
        and (sample.reading.weights is not None or frames.lost or points <= _SAMPLE)
    ):
        frames, sample = survey(source, _SAMPLE, intrinsics)
    if whole or (exact and points <= _SAMPLE and sample.reading.weights is not None):
        return frames, sample, Keypoints.build(frames, sample, points, not exact, seed)
    return frames, sample, Compressed.build(source, frames, sample, exact, seed)


def solve(
    W: Any,
    mask: Any = None,
    *,
    backend: Literal["numpy", "cupy"] | None = None,
    method: Literal["auto", "paper", "unified"] = "auto",
    rank: int | None = None,
    rotations: Any = None,
    confidence: Any = None,
    intrinsics: Any = None,
    edges: Any = None,
    penalty: Penalty | None = None,
    camera: CameraOptions | None = None,
    shape: ShapeOptions | None = None,
    admm: AdmmOptions | None = None,
    refine: RefineOptions | None = None,
    dtype: Any = None,
    seed: int = 0,
    progress: bool | Callback = False,
    **unknown: Any,
) -> Reconstruction:
    """Recover cameras and 3D shapes from the 2D tracks of a deforming object.

    Args:
        W: (F, P, 2), or (2F, P) with x and y rows interleaved, or a `Tracks`. Any units,
            uncentred, NaN where unseen. It is never modified.
        mask: (F, P) or (2F, P), true or 1 where seen.
        backend: "numpy", "cupy", or None to follow `W`. Without a usable GPU, "cupy" runs on
            the CPU with a `BackendFallbackWarning`.
        method: "auto" is the most accurate. "paper" is the two stages of "No Cones, No Duals".
            "unified" is its cameras, then ADMM with the unified penalty.
        rank: K, the number of basis shapes in the camera stage. None chooses it.
        rotations: known cameras, (F, 2, 3) or (2F, 3). They replace the camera stage.
        confidence: (F, P) detector scores, used as weights. Zero or NaN means unseen.
        intrinsics: a 3 x 3 camera matrix, which turns on the perspective model.
        edges: pairs of point indices that are known to keep their distance.
        penalty: one of `nncd_core.penalties`, in W's units, on the matrix with one shape a row.
        camera, shape, admm, refine: settings for each stage, from `nncd_core.options`.
        dtype: float32 or float64, for the result. None gives float32 only for float32 input.
        seed: the same input and seed give the same result.
        progress: True for a bar, or a function of the stage's name and its share done.

    Raises:
        InputError: an argument cannot be used.
        DegenerateInputError: the tracks hold no depth.
    """
    options: dict[str, Any] = {"camera": camera, "shape": shape, "admm": admm, "refine": refine}
    _check_options(method, seed, unknown, penalty=penalty, intrinsics=intrinsics, **options)
    file = W if isinstance(W, Tracks) else Tracks(W)
    tracks = checks.as_array("W", file.tracks)
    be = choose_backend(backend, tracks)
    source = _input.open_source(
        tracks, mask, file.confidence if confidence is None else confidence, be
    )
    _input.check_rank(rank, *source.shape)
    rotations = _input.known_rotations(rotations, source.shape[0])
    intrinsics = _input.camera_matrix(intrinsics)
    edges = _input.skeleton(file.edges if edges is None else edges, source.shape[1])
    dtype = checks.float_type(be, tracks, dtype)

    with be.running(), reporter(progress) as callback:
        stages = Stages(be, callback)
        with stages("tracks"):
            frames, sample, columns = _reduce(source, method, intrinsics, dtype, seed)
        known, turned = (None, None) if rotations is None else frames.cameras(rotations)
        penalty = penalty and penalty.scaled(1 / (frames.unit * columns.scale))
        settings = _methods.Settings(rank, turned, penalty, seed, dtype, **options)
        scene = replace(columns.scene, edges=columns.among_columns(edges))
        fit = _METHODS[method](scene, settings, stages)
        checks.check_finite(f"method {method!r}", fit.points)
        with stages("points"):
            restorer = Restorer(frames, columns, fit).oriented(known)
            result = restorer.reconstruction(source, sample, dtype, method, stages.seconds)
    return replace(
        result,
        intrinsics=intrinsics,
        names=file.names,
        edges=edges,
        frames=file.frames,
        fps=file.fps,
    )
