"""The commands other than `solve` and `learn`."""

import platform
from argparse import Namespace
from importlib import metadata
from pathlib import Path

import numpy as np

from nncd_kernels.threads import core_count

from .. import __version__, _complete, _solve, datasets, io, metrics
from .._backend import gpu_problem
from .._errors import InputError
from .._learn import learning
from .._tracks import Tracks
from ..io._archive import saved_tracks
from ..io._drafts import clear_drafts
from ..io._matrix import MATRIX_SUFFIXES
from ..io._video.tracking import POINTS
from ._learning import describe
from ._outcome import Outcome, strictly
from ._writing import placing_options, require_extras, summary, write_outputs

_PACKAGES = {
    "core": ("numpy", "scipy", "numba", "array-api-compat"),
    "io": ("pandas", "h5py", "pymatreader", "ezc3d", "python-calamine"),
    "sleap": ("sleap-io",),
    "view": ("plotly",),
    "video": ("opencv-python-headless",),
    "dask": ("dask", "distributed", "zarr"),
}
_OTHER_FRAME = 0.25  # a truth whose x and y miss the result's by this share is not the camera's


def track(arguments: Namespace) -> Outcome:
    target = arguments.output or Path(f"{arguments.video.stem}.tracks.npz")
    io.check_target(target, arguments.force, [arguments.video], (".npz",))
    options = {name: getattr(arguments, name) for name in ("box", "mask", "progress")}
    tracks = io.track_video(arguments.video, points=arguments.points or POINTS, **options)
    io.save_tracks(tracks, target, force=arguments.force)
    frames, points, _ = tracks.tracks.shape
    record = {"outputs": [str(target)], "frames": frames, "points": points, "notes": tracks.notes}
    return Outcome(record, [f"{frames} frames, {points} tracks", *tracks.notes, f"wrote {target}"])


def view(arguments: Namespace) -> Outcome:
    target = arguments.output or arguments.result.with_suffix(".html")
    io.check_target(target, arguments.force, [arguments.result], (".html",))
    result = io.load(arguments.result)
    tracks, title = saved_tracks(arguments.result), arguments.result.name
    io.save(result, target, tracks=tracks, title=title, force=arguments.force)
    return Outcome({"outputs": [str(target)]}, [f"wrote {target}"])


def export(arguments: Namespace) -> Outcome:
    source, targets = arguments.result, arguments.output
    for target in targets:
        io.check_target(target, arguments.force, [source])
        clear_drafts(target.parent)
    require_extras(targets)
    placing, forces = placing_options(arguments, targets), dict.fromkeys(targets, arguments.force)
    outcome = write_outputs(io.load(source), saved_tracks(source), forces, placing, source.name)
    return strictly(outcome, str(source)) if arguments.strict else outcome


def evaluate(arguments: Namespace) -> Outcome:
    result, truth = io.load(arguments.result), io.read_points(arguments.truth, arguments.variable)
    if truth.shape != result.points.shape:
        sizes = (*truth.shape[:2], *result.points.shape[:2])
        raise InputError(
            "the truth has {} frames of {} points, and the result {} of {}".format(*sizes)
        )
    record = {"e3d": metrics.e3d(result.points, truth)}
    lines = [f"e3d                 {record['e3d']:.4f}"]
    # The other measures need the truth in the camera's frame, where it projects onto the tracks.
    flat = np.array([1, 1, 0])
    image = metrics.camera_error(result.points * flat, truth * flat, perspective=True)
    if image < _OTHER_FRAME:
        record["camera_error"] = min(
            metrics.camera_error(result.points * side, truth, perspective=True)
            for side in ([1, 1, 1], [1, 1, -1])[: 1 + (result.intrinsics is None)]
        )
        record["flat_e3d"] = metrics.flat_error(truth)
        lines.append(f"camera-frame error  {record['camera_error']:.4f}")
        lines.append(f"e3d with no depth   {record['flat_e3d']:.4f}")
    else:
        lines.append("the truth is not in the camera's frame, so only e3d applies")
    return Outcome(record, lines)


def complete(arguments: Namespace) -> Outcome:
    inputs = [path for path in (arguments.matrix, arguments.mask) if path]
    io.check_target(arguments.output, arguments.force, inputs, MATRIX_SUFFIXES)
    matrix = io.read_matrix(arguments.matrix, arguments.variable)
    mask = io.read_matrix(arguments.mask) if arguments.mask else None
    options = {
        name: getattr(arguments, name) for name in ("method", "rank", "backend", "seed", "progress")
    }
    done = _complete.complete(matrix, mask, **options)
    io.save_matrix(done.matrix, arguments.output, arguments.force)
    record = {
        name: getattr(done, name)
        for name in ("rank", "noise", "unseen_rows", "unseen_columns", "backend")
    }
    lines = [f"rank {done.rank}, noise {done.noise:.3g}", f"wrote {arguments.output}"]
    if done.unseen_rows or done.unseen_columns:
        lines.insert(
            1,
            f"{len(done.unseen_rows)} rows and {len(done.unseen_columns)} columns "
            "are never seen, and hold the mean",
        )
    return Outcome(record | {"outputs": [str(arguments.output)]}, lines)


def demo(arguments: Namespace) -> Outcome:
    io.check_target(arguments.output, True, suffixes=(".html",))
    options = {name: getattr(arguments, name) for name in ("backend", "seed", "progress")}
    truth, model, learned = datasets.figure().with_missing(0.05), None, []
    if arguments.learn:
        *clips, truth = (clip.with_noise(0.01, seed) for seed, clip in enumerate(datasets.herd()))
        model = learning.learn([clip.tracks for clip in clips], **options)
        learned = [f"from {len(clips)} clips of a fixed camera: {'; '.join(describe(model).lines)}"]
    tracks = Tracks(truth.tracks, names=truth.names, edges=truth.edges)
    result = _solve.solve(tracks, model=model, **options)
    record, lines, _ = summary(result)
    lines = learned + lines
    record |= {
        "e3d": metrics.e3d(result.points, truth.points),
        "flat_e3d": metrics.flat_error(truth.points),
    }
    lines.append(
        f"3D error (e3d) {record['e3d']:.4f}, against {record['flat_e3d']:.4f} with no depth"
    )
    try:
        io.save(result, arguments.output, tracks=tracks, title="nncd demo", force=arguments.force)
    except (InputError, OSError) as error:
        return Outcome(record | {"outputs": []}, [*lines, f"no viewer was written: {error}"])
    return Outcome(
        record | {"outputs": [str(arguments.output)]},
        [*lines, f"open {arguments.output} to see it"],
    )


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def info(arguments: Namespace) -> Outcome:
    packages = {
        group: {name: _version(name) for name in names} for group, names in _PACKAGES.items()
    }
    problem = gpu_problem()
    lines = [
        f"nncd {__version__} on Python {platform.python_version()}, {core_count()} threads",
        *(
            f"{group}: " + ", ".join(f"{n} {v or 'missing'}" for n, v in own.items())
            for group, own in packages.items()
        ),
        f"backends: numpy; not cupy, as {problem}" if problem else "backends: numpy, cupy",
    ]
    record = {"version": __version__, "python": platform.python_version(), "threads": core_count()}
    return Outcome(record | {"packages": packages, "gpu_problem": problem}, lines)
