"""`solve`: the pipeline from tracks to a reconstruction."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from . import _checks as checks
from ._backend import choose_backend
from ._errors import InputError
from ._methods import auto, published
from ._prepare import audit, output
from ._prepare import input as arguments
from ._prepare.compressed import Compressed
from ._prepare.frames import Frames, Sample, survey
from ._prepare.landmarks import Landmarks
from ._prepare.source import Source
from ._progress import Callback, Stages, reporter
from ._result import Reconstruction
from ._scene import Edges, Fit, Settings
from ._sheets.hypothesis import as_sheet
from ._sheets.sheet import Sheet
from ._tracks import Tracks
from ._verdict.evidence import examine
from ._verdict.judge import judge
from .options import AdmmOptions, CameraOptions, RefineOptions, ShapeOptions
from .penalties import Penalty

_LEAST_COMPRESSED = 140  # points; with fewer, compression saves the published methods nothing
_SAMPLE = 1024  # points that stand for dense tracks

_METHODS = {"auto": auto.auto, "paper": published.paper, "unified": published.unified}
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


def _check_memory(source: Source, method: str, dtype: Any) -> None:
    frames, points = source.shape
    width = min(points, 140 if method == "auto" else max(2 * frames, _LEAST_COMPRESSED))
    result = (18 if dtype == source.be.xp.float32 else 34) * source.held
    work = frames * (260 * width + 100 * min(points, _SAMPLE))
    checks.check_memory(source.be, result + work, f"solving {frames} frames of {points} points")


def _for_published(source: Source, seed: int) -> tuple[Frames, Sample, Landmarks | Compressed]:
    """They compress only where that loses nothing and saves something."""
    length, points = source.shape
    whole = points <= max(2 * length, _LEAST_COMPRESSED)
    # They learn from the sample only if there are gaps to fill.
    frames, sample = survey(source, points if whole else _SAMPLE // 4)
    if not whole and (sample.reading.weights is not None or frames.lost or points <= _SAMPLE):
        frames, sample = survey(source, _SAMPLE)
    if whole or (points <= _SAMPLE and sample.reading.weights is not None):
        return frames, sample, Landmarks.build(source, frames, sample, (), seed, all_points=True)
    return frames, sample, Compressed.build(source, frames, sample, seed)


def _for_auto(
    source: Source, intrinsics: Any, image_size: Any, edges: Edges, seed: int
) -> tuple[Frames, Sample, Landmarks | Compressed]:
    joined = [end for edge in edges for end in edge]
    frames, sample = survey(source, _SAMPLE, intrinsics, image_size, joined)
    return frames, sample, Landmarks.build(source, frames, sample, edges, seed)


def _judged(
    frames: Frames, sample: Sample, settings: Settings, columns: output.Columns, fit: Fit
) -> output.Judged:
    expand = columns.expander(fit)
    evidence, radius = audit.fit_of_tracks(expand.at_sample, sample, columns.noise)
    evidence |= audit.slips(frames, sample)
    if not isinstance(columns, Sheet):
        evidence["anchor_misfit"] = float(bool(columns.scene.doubt))
    if settings.rotations is not None:
        evidence |= audit.against_rotations(fit.rotations, settings.rotations)
    points, cameras = fit.faced or (expand.at_sample.points, fit.rotations)
    evidence |= examine(points, cameras, fit.calibration.factors, settings.seed) | dict(
        fit.evidence
    )
    verdict = judge(evidence, fit.calibration)
    verdict = verdict if fit.hold_back else verdict._replace(depth_scale=1.0)
    return output.Judged(fit, expand, evidence, radius, verdict)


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
    source = arguments.open_source(
        tracks, mask, file.confidence if confidence is None else confidence, be
    )
    arguments.check_rank(rank, *source.shape)
    rotations = arguments.known_rotations(rotations, source.shape[0])
    intrinsics = arguments.camera_matrix(intrinsics)
    edges = arguments.skeleton(file.edges if edges is None else edges, source.shape[1])
    dtype = checks.float_type(be, tracks, dtype)

    _check_memory(source, method, dtype)

    with be.running(), reporter(progress) as callback:
        stages = Stages(be, callback)
        with stages("tracks"):
            frames, sample, columns = (
                _for_auto(source, intrinsics, file.image_size, edges, seed)
                if method == "auto"
                else _for_published(source, seed)
            )
        known, exact = (None, None) if rotations is None else frames.cameras(rotations)
        penalty = penalty and penalty.scaled(1 / (frames.unit * columns.scale))
        settings = Settings(rank, exact, penalty, seed, dtype, **options)
        fit = _METHODS[method](columns.scene, settings, stages)
        checks.check_finite(f"method {method!r}", fit.points)
        weigh = partial(_judged, frames, sample, settings)
        with stages("verdict"):
            judged = weigh(columns, fit)
        answer: tuple[output.Columns, output.Judged] = columns, judged
        if method == "auto" and not edges:
            answer = as_sheet(source, frames, sample, settings, stages, judged.verdict, weigh) or answer
        with stages("points"):
            result = output.reconstruction(
                source, frames, *answer, known, dtype, method, stages.seconds
            )
    return replace(
        result,
        intrinsics=intrinsics,
        names=file.names,
        edges=edges,
        frames=file.frames,
        fps=file.fps,
        colours=file.colours,
    )
