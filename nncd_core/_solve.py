"""`solve`: the pipeline from tracks to a reconstruction."""

from dataclasses import replace
from typing import Any, Literal

from . import _checks as checks
from ._backend import choose_backend
from ._errors import InputError
from ._learn import hints
from ._learn import solving as learned
from ._learn.model import Model
from ._mend import mend
from ._methods import auto, published
from ._prepare import input as arguments
from ._prepare import output, reduction
from ._prepare.start import checked_start, start_depths
from ._problem import Problem
from ._progress import Callback, Stages, reporter
from ._result import Reconstruction
from ._scene import Settings
from ._sheets.hypothesis import as_sheet
from ._tracks import Tracks
from .options import AdmmOptions, CameraOptions, RefineOptions, ShapeOptions
from .penalties import Penalty

_METHODS = {"auto": auto.auto, "paper": published.paper, "unified": published.unified}
_TAKEN_BY = {
    "camera": (CameraOptions, ("auto", "paper", "unified")),
    "shape": (ShapeOptions, ("auto", "paper")),
    "admm": (AdmmOptions, ("unified",)),
    "refine": (RefineOptions, ("auto",)),
    "penalty": (Penalty, ("paper", "unified")),
    "intrinsics": (object, ("auto",)),
    "start": (object, ("auto",)),
    "model": (Model, ("auto",)),
    "depth_hint": (object, ("auto",)),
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
    model: Model | None = None,
    depth_hint: Any = None,
    start: Any = None,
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
        model: from `learn`. It gives depth from a fixed camera, and from a single frame.
        depth_hint: (F, P) rough depths from elsewhere, in any unit and offset, NaN where there
            are none. None takes those of a `Tracks`.
        start: an earlier result, or (F, P, 3) or (P, 3) points in any frame and unit, to refine.
            NaN where unknown.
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
    given = {"penalty": penalty, "intrinsics": intrinsics, "model": model, "depth_hint": depth_hint}
    _check_options(method, seed, unknown, start=start, **given, **options)
    if model:
        learned.refuse(rank=rank, rotations=rotations, camera=camera, shape=shape, start=start)
    file = W if isinstance(W, Tracks) else Tracks(W)
    tracks = checks.as_array("W", file.tracks)
    be = choose_backend(backend, tracks)
    confidence = file.confidence if confidence is None else confidence
    depth_hint = file.depth_hint if depth_hint is None and method == "auto" else depth_hint
    if model:
        arrays = tracks, mask, confidence, depth_hint
        tracks, mask, confidence, depth_hint = learned.with_frame_axis(model, file.names, *arrays)
    source = arguments.open_source(
        tracks, mask, confidence, be, 1 if model else arguments.MIN_FRAMES
    )
    arguments.check_labels(file, *source.shape)
    if model:
        learned.check_skeleton(model, source, file.names)
    depth_hint = hints.checked_hint(depth_hint, source.shape)
    start = checked_start(start, source.shape)
    arguments.check_rank(rank, *source.shape)
    rotations = arguments.known_rotations(rotations, source.shape[0])
    intrinsics = arguments.camera_matrix(intrinsics)
    edges = arguments.skeleton(file.edges if edges is None else edges, source.shape[1])
    dtype = checks.float_type(be, tracks, dtype)

    kept = edges if (refine or RefineOptions()).rigid_pairs else ()
    held = len(model.mean_shape if model else {end for edge in edges for end in edge})
    spare = reduction.check_memory(source, method, dtype, held)

    with be.running(), reporter(progress) as callback:
        stages = Stages(be, callback)
        with stages("tracks"):
            source = source.on_device(spare)
            source, mending = mend(source, method == "auto", edges, one_object=model is not None)
            frames, sample, columns = be.fetch(
                learned.prepare(model, source, file, intrinsics)
                if model
                else reduction.for_auto(source, intrinsics, file.image_size, kept, seed)
                if method == "auto"
                else reduction.for_published(source, file.image_size, seed)
            )
        known, exact = (None, None) if rotations is None else frames.cameras(rotations)
        penalty = penalty and penalty.scaled(1 / (frames.unit * columns.scale))
        start = start_depths(start, frames, columns)
        settings = Settings(rank, exact, penalty, seed, dtype, **options, start=start)
        problem = Problem(source, frames, sample, settings, stages)
        hint = hints.read_hint(mending.of_hint(depth_hint), frames, columns)
        scene, settings, hint = be.send((columns.scene, settings, hint))
        fit = be.fetch(
            learned.fit_clip(model, scene, file.names, hint, settings, stages)
            if model
            else _METHODS[method](scene, settings, stages)
        )
        checks.check_finite(f"method {method!r}", fit.points)
        with stages("verdict"):
            judged = problem.judged(columns, fit)
        if hint and not model:
            with stages("hint") as report:
                fit = hints.with_hint(scene, settings, hint, be.send(judged), report)
                judged = problem.judged(columns, fit)
        if method == "auto" and not (model or edges):
            judged = as_sheet(problem, judged)
        with stages("points"):
            result = output.reconstruction(
                source, frames, sample, judged, known, dtype, method, stages.seconds
            )
    return replace(
        result,
        diagnostics=mending.reported(result.diagnostics),
        intrinsics=intrinsics,
        names=file.names or (model.names if model else None),
        edges=edges or (learned.edges_of(model, file.names) if model else ()),
        frames=file.frames,
        fps=file.fps,
        colours=file.colours,
    )
